"""Clients that stall, against the real server with its limits on time cut short."""

import json
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from samples import payments

pytestmark = pytest.mark.xdist_group("stalling")
SERVER = """
import sys, threading
from offbeat import cli, stream
from offbeat.serve import receiving, server

receiving.PATIENCE = server.PATIENCE = 1.5
server.CHECK_SECONDS, server.GRACE = 0.1, 0.5
results = stream.Stream.results

def endless_for_three_rows(self, cells):
    if cells.table.frame.height == 3:
        print("Busy", file=sys.stderr, flush=True)
        threading.Event().wait()
    return results(self, cells)

stream.Stream.results = endless_for_three_rows
cli.main()
"""
ROW = payments(1).write_json().encode()
MANY = payments(1).sample(20_000, with_replacement=True).write_csv().encode()


def head(body, kind=b"application/json", connection=b"close"):
    lines = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nConnection: %s\r\nContent-Type: %s\r\nContent-Length: %d"
    return lines % (connection, kind, len(body)) + b"\r\n\r\n"


def connect(port):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
    client.settimeout(30)
    client.connect(("127.0.0.1", port))
    return client


def exchange(port, parts, *, before_reading=0.0, between_reads=0.0):
    """Send a part every 0.1 s, and return all that comes back before the server ends the connection."""
    answer = b""
    with connect(port) as client:
        with suppress(ConnectionError):
            for part in parts:
                client.sendall(part)
                time.sleep(0.1)
        if before_reading:
            client.recv(1, socket.MSG_PEEK)
            time.sleep(before_reading)
        with suppress(ConnectionError):
            while part := client.recv(64 << 10):
                answer += part
                time.sleep(between_reads)
    return answer


def pieces(content, size):
    return [content[start : start + size] for start in range(0, len(content), size)]


def check_stalled_clients(port):
    padded = ROW.ljust(6000)
    with ThreadPoolExecutor(12) as pool:

        def start(*parts, **options):
            return pool.submit(exchange, port, parts, **options)

        silent = start()
        in_headers = start(head(ROW)[:30])
        trickled_headers = start(*pieces(head(ROW) + ROW, 1))
        endless_headers = start(head(ROW)[:-2] + b"Padding: " + b"x" * (2 << 20), b"\r\n\r\n" + ROW)
        in_second_headers = start(head(ROW, connection=b"keep-alive") + ROW, *[b""] * 5, b"POST /det")
        in_body = start(head(ROW) + ROW[:9])
        trickled_body = start(head(ROW), *pieces(ROW, 1))
        not_reading = start(head(MANY, b"text/csv") + MANY, before_reading=4)
        slow_writer = start(head(padded), *pieces(padded, 200))
        slow_reader = start(head(MANY, b"text/csv") + MANY, between_reads=0.06)
    assert silent.result() == in_headers.result() == trickled_headers.result() == b""
    assert not endless_headers.result().startswith(b"HTTP/1.1 200")
    assert in_second_headers.result().count(b"HTTP/1.1 200") == 1
    assert in_body.result().startswith(b"HTTP/1.1 408")
    assert not trickled_body.result().startswith(b"HTTP/1.1 200")
    assert not_reading.result().count(b"p_value") < 10_000
    assert len(json.loads(slow_writer.result().partition(b"\r\n\r\n")[2])) == 1
    assert slow_reader.result().count(b"p_value") == 20_000


def test_stalled_clients_are_cut_off_and_nothing_delays_the_end(model, tmp_path):
    model.save(tmp_path / "m")
    command = [sys.executable, "-c", SERVER, "serve", tmp_path / "m", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(int(re.search(r"1:(\d+)", line)[1]) for line in process.stderr if "Serving" in line)
            exchange(port, [head(ROW) + ROW])
            check_stalled_clients(port)

            three_rows = payments(3).write_json().encode()
            with connect(port) as busy, connect(port) as stalled, connect(port) as not_reading:
                not_reading.sendall(head(MANY, b"text/csv") + MANY)
                not_reading.recv(1)
                stalled.sendall(head(ROW))
                busy.sendall(head(three_rows) + three_rows)
                assert "Busy\n" in process.stderr
                process.terminate()
                assert process.wait(30) == 143
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
