"""A forked worker gives results or a clear error. Each parent is a fresh process, whose pools are known."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="fork is the default only there")
FIXTURES = Path(__file__).parent / "fixtures" / "format1"
START = """
import os, signal, numpy as np, offbeat

def forked(work):
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            print(work(), flush=True)
        except offbeat.OffbeatError as error:
            print("spawn" in str(error) and "refused", flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

model = offbeat.load("tables-auto.offbeat")
"""


def outcomes(script):
    own = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", START + script], cwd=FIXTURES, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_loaded_model_works_until_the_parent_uses_polars():
    script = """
forked(lambda: len(model.detect("new.csv")))
import polars as pl
pl.read_csv("new.csv").select(pl.col("fee") * 2)
forked(lambda: model.detect("new.csv"))
"""
    assert outcomes(script) == ["12", "refused"]


def test_after_use_numbers_are_still_scored_and_all_else_is_refused():
    script = """
import pandas as pd
x = np.random.default_rng(0).normal(size=(200_000, 3))
own = offbeat.fit(x[:300], "knn")
scores = own.score(x)
model.detect("new.csv")
forked(lambda: np.array_equal(own.score(x), scores) and np.array_equal(own.score(pd.DataFrame(x)), scores))
methods = model.score, model.detect, model.batches, model.stream().detect, model.calibrate
for call in (*methods, offbeat.fit, offbeat.scan):
    forked(lambda: call("new.csv"))
forked(lambda: offbeat.compare("new.csv", "new.csv", label="online"))
"""
    assert outcomes(script) == ["True", *["refused"] * 8]


def test_a_network_scores_after_pytorch_has_used_its_threads():
    script = """
import torch
(torch.rand(900, 900) @ torch.rand(900, 900)).exp()
forked(lambda: len(offbeat.load("pictures-dcae.offbeat").score(np.load("new.npy").repeat(200, axis=0))))
"""
    assert outcomes(script) == ["1200"]
