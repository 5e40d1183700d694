"""The files in `format_1` were written by the release that has format 1, and so were the scores beside them."""

import json
from pathlib import Path

import pytest

import offbeat

FOLDER = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["table", "series"])
def test_columns_are_read_as_they_were_learnt(name, tmp_path):
    cases = json.loads((FOLDER / "scores.json").read_text(encoding="utf-8"))[name]
    rows, scores = [case["row"] for case in cases], [case["score"] for case in cases]
    model = offbeat.load(FOLDER / f"{name}.offbeat")
    assert model.score(rows) == pytest.approx(scores)
    model.save(tmp_path / "again.offbeat")
    assert offbeat.load(tmp_path / "again.offbeat").score(rows) == pytest.approx(scores)
