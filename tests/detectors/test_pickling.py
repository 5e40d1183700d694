"""Models and bare detectors survive pickle, joblib and copying, before and after scoring."""

import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from fixtures.add import NEW

import offbeat

FIXTURES = Path(__file__).parent.parent / "fixtures"


def through_joblib(value):
    joblib.dump(value, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def copies(value):
    return [pickle.loads(pickle.dumps(value)), copy.deepcopy(value), through_joblib(value)]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format1/*.offbeat")), ids=lambda path: path.stem)
def test_copies_give_the_same_results(path, monkeypatch):
    monkeypatch.chdir(FIXTURES.parent)
    model, new = offbeat.load(path), path.with_name(NEW.get(path.name.partition("-")[0], "new.csv"))
    unused = copies(model)
    expected = model.detect(new)
    assert all(one.detect(new).equals(expected) for one in unused + copies(model))

    items = np.random.default_rng(0).random((3, *model.detector.shape))
    scores = model.detector.score(items)
    assert all(np.array_equal(one.score(items), scores) for one in copies(model.detector))
    assert b"torch" not in pickle.dumps(model)
