"""Single-row requests from 32 loopback clients, beside FastAPI with a scikit-learn pipeline. One worker each."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, show

import offbeat

CLIENTS = 32
PEER = """
import sys
import pandas as pd
import uvicorn
from fastapi import FastAPI
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

rows, app = pd.read_csv(sys.argv[1]), FastAPI()
numbers = list(rows.select_dtypes("number"))
words = [name for name in rows if name not in numbers]
steps = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), words))
model = make_pipeline(steps, IsolationForest(contamination=0.01)).fit(rows)

@app.post("/detect")
async def detect(records: list[dict]):
    return [{"anomaly_score": -s, "is_anomaly": s < 0} for s in model.decision_function(pd.DataFrame(records)).tolist()]

uvicorn.run(app, port=int(sys.argv[2]), log_level="warning")
"""


async def load(port, bodies, count):
    """Each request's seconds, and how many failed."""
    numbers, waits, errors = iter(range(count)), [], 0

    async def client():
        nonlocal errors
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            body, start = bodies[number % len(bodies)], time.perf_counter()
            lines = ["POST /detect HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
            writer.write("\r\n".join([*lines, f"Content-Length: {len(body)}", "", body]).encode())
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            waits.append(time.perf_counter() - start)
            errors += not head.startswith(b"HTTP/1.1 200")
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return np.array(waits), errors


def measure(command, bodies, count):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as server:

        def megabytes():
            return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1024

        try:
            while server.poll() is None:
                try:
                    asyncio.run(load(port, bodies, count // 10))
                    break
                except ConnectionRefusedError:
                    time.sleep(0.3)
            before, start = megabytes(), time.perf_counter()
            waits, errors = asyncio.run(load(port, bodies, count))
            figures = {"requests": count, "a second": count / (time.perf_counter() - start), "errors": errors}
            figures |= {"p50, ms": np.median(waits) * 1e3, "p99, ms": np.quantile(waits, 0.99) * 1e3}
            return figures | {"MB before": before, "MB after": megabytes()}
        finally:
            server.terminate()


if __name__ == "__main__":
    folder = parser(__doc__).parse_args().data / "tables/machines"
    train = pd.read_csv(folder / "normal.csv").drop(columns=["UDI", "Product ID"])
    bodies = [json.dumps([one]) for one in pd.read_csv(folder / "test.csv")[train.columns].to_dict("records")]
    with tempfile.TemporaryDirectory() as name:
        train.to_csv(f"{name}/normal.csv", index=False)
        results = {"peer": measure([sys.executable, "-c", PEER, f"{name}/normal.csv"], bodies, 2000)}
        for detector in ("isolation-forest", "auto"):
            offbeat.fit(train, detector).save(f"{name}/m")
            command = [sys.executable, "-m", "offbeat", "serve", f"{name}/m", "--port"]
            results[detector] = measure(command, bodies, 100_000)
    show("Requests", results)
