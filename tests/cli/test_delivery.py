"""Where the rows go, and what a terminal is shown."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import click
import numpy as np
import polars as pl
import pytest
from samples import cloud

import offbeat
from offbeat.cli import deliver, terminal
from offbeat.cli.commands import app
from offbeat.encoders.timeline import LateRowError
from offbeat.io.write import write_table

STEERING = "\x1b[2J\x1b]0;title\x07\x9b1m\u202e\r\x08"
SPELT = r"\x1b[2J\x1b]0;title\x07\x9b1m\u202e\r\x08"
OPTIONS = {"false_alarm_rate": None, "fdr": None}


def everything_from(descriptor):
    data = b""
    with suppress(OSError):  # a terminal that has been closed
        while more := os.read(descriptor, 65_536):
            data += more
    os.close(descriptor)
    return data.decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delivery")
    offbeat.fit(cloud(200, 2), "gaussian").save(folder / "m.offbeat")
    cloud(3, 2).write_csv(folder / "new.csv")
    return folder


def command(*arguments):
    return [sys.executable, "-m", "offbeat", "detect", "m.offbeat", *arguments]


@pytest.fixture(scope="module")
def late_series(tmp_path_factory):
    """A model, and two files of which the later comes first."""
    folder = tmp_path_factory.mktemp("series")
    rows = cloud(500, 2).with_columns(t=np.arange(500))
    rows[450:].write_csv(folder / "a.csv")
    rows[400:450].write_csv(folder / "b.csv")
    return offbeat.fit(rows[:400], "gaussian", time="t"), [folder / "a.csv", folder / "b.csv"]


@pytest.mark.parametrize("kind", ["pipe", "fifo", "terminal"])
def test_a_series_out_of_order_never_sends_a_row_twice(late_series, tmp_path, kind):
    if kind == "fifo":
        os.mkfifo(target := tmp_path / "fifo")
        reader = os.open(target, os.O_RDONLY | os.O_NONBLOCK)
        writer = os.open(target, os.O_WRONLY)
    else:
        reader, writer = os.pipe() if kind == "pipe" else pty.openpty()
        (target := tmp_path / "link").symlink_to(f"/dev/fd/{writer}")
    with pytest.raises(LateRowError):
        deliver.batches(*late_series, target, OPTIONS)
    os.close(writer)
    assert pl.read_csv(everything_from(reader).encode())["t"].to_list() == list(range(450, 500))


@pytest.mark.parametrize("name", ["out.csv", os.devnull])
def test_a_series_out_of_order_is_sorted_where_no_row_has_gone_out(late_series, tmp_path, capsys, name):
    deliver.batches(*late_series, tmp_path / name, OPTIONS)
    assert "of 100 rows" in capsys.readouterr().out


def test_standard_output_under_another_name_gets_just_the_rows(folder, tmp_path):
    (tmp_path / "log").write_text("old\n")
    with (tmp_path / "log").open("ab") as log:
        done = subprocess.run(command("new.csv", "-o", "/dev/stdout"), cwd=folder, stdout=log, stderr=subprocess.PIPE)
    old, rows = (tmp_path / "log").read_bytes().split(b"\n", 1)
    assert (old, pl.read_csv(rows).shape) == (b"old", (3, 6))
    assert b"of 3 rows" in done.stderr


def test_a_live_pipe_goes_on_past_a_new_field_and_names_it_once(folder):
    usual = {"x0": 0, "x1": 0}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command("-"), cwd=folder, text=True, **pipes) as live:
        print(json.dumps(usual), file=live.stdin, flush=True)
        headings, row = live.stdout.readline(), live.stdout.readline()
        for _ in range(2):
            print(json.dumps(usual | {"trace": {"id": "x"}}), file=live.stdin, flush=True)
            assert live.stdout.readline() == row
        assert '"trace"' in live.stderr.readline()  # while the pipe is open
        _, said = live.communicate()
    assert (live.returncode, "trace" in headings + said) == (0, False)


@pytest.mark.parametrize("name", ["out", "out.tsv", "out.jsonl", "out.json"])
def test_a_terminal_gets_no_escape_codes_in_any_format(tmp_path, name):
    ours, theirs = pty.openpty()
    (tmp_path / name).symlink_to(os.ttyname(theirs))
    write_table([(pl.DataFrame({f"h{STEERING}": [f"北京{STEERING}"]}), [])], tmp_path / name)
    os.close(theirs)
    shown = everything_from(ours).replace("\r\n", "")
    assert shown.isprintable()
    assert (shown.count(r"\x9b1m\u202e"), shown.count("北京")) == (2, 1)


def test_a_pipe_keeps_the_bytes():
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        deliver.write_frames([(pl.DataFrame({"a": [STEERING]}), [])], pipe, ".csv")
    assert everything_from(reader) == f'a\n"{STEERING}"\n'


@pytest.mark.parametrize("name", ["out.parquet", "out.csv.gz"])
def test_a_terminal_gets_no_binary_format(tmp_path, name):
    ours, theirs = pty.openpty()
    (tmp_path / name).symlink_to(os.ttyname(theirs))
    with pytest.raises(offbeat.OffbeatError, match="is a terminal"):
        write_table([(pl.DataFrame({"a": [1]}), [])], tmp_path / name)
    os.close(theirs)
    assert everything_from(ours) == ""


def test_a_progress_bar_shows_a_name_as_plain_text(monkeypatch):
    ours, theirs = pty.openpty()
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    with os.fdopen(theirs, "w", encoding="utf-8") as screen, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", screen)
        with terminal.progress() as watch:
            watch(f"[/x] [link=y]:smile: {STEERING}", 1, 2)
    assert f"[/x] [link=y]:smile: {SPELT}" in everything_from(ours)


def test_a_long_cell_or_message_is_cut(capsys):
    terminal.say(f"Error: {'x' * 10**6} is wrong.")
    said = capsys.readouterr().err
    assert len(said) <= terminal.LINE_CHARACTERS + 1
    assert said.endswith("x is wrong.\n")
    assert len(terminal.columns([("x" * 10**6, "last")])[0]) < terminal.CELL_CHARACTERS + 10


def test_an_error_about_an_argument_has_no_escape_codes():
    with pytest.raises(click.UsageError) as raised:
        app(["info", "m.offbeat", STEERING], standalone_mode=False)
    assert SPELT in raised.value.format_message()
