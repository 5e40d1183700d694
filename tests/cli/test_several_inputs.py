"""Each command takes several files or folders."""

import json

import numpy as np
import polars as pl
import pytest
from samples import cloud, discs, scratched, write_pictures

import offbeat
from offbeat.cli.commands import app


def run(line):
    app(line.split(), standalone_mode=False)


def test_several_folders_of_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["monday", "tuesday", "good", "recent", "later"]):
        write_pictures(tmp_path / name, discs(30, seed))
    write_pictures(tmp_path / "bad", scratched(discs(4, 9)))
    run("fit monday tuesday -o m")
    assert offbeat.load("m").training_rows == 60
    run("calibrate m recent later -o recent.offbeat")
    assert len(offbeat.load("recent.offbeat").calibration.scores) == 60
    run("scan good bad --top 4 -o ranked.csv --maps maps")
    assert pl.read_csv("ranked.csv").filter("is_anomaly")["folder"].to_list() == ["bad"] * 4
    assert [len(list((tmp_path / "maps" / name).iterdir())) for name in ("good", "bad")] == [30, 4]
    capsys.readouterr()
    run("evaluate m good bad --label folder --normal good --json")
    assert json.loads(capsys.readouterr().out)["auroc"] == 1


def test_a_row_with_one_unit_is_not_data(tmp_path):
    rows = cloud(40, 3).write_csv().split("\n", 1)
    (tmp_path / "a.csv").write_text("\n,kg,-\n".join(rows))
    assert offbeat.fit(tmp_path / "a.csv").training_rows == 40


def test_an_index_in_parquet_is_no_class(tmp_path):
    logits = cloud(200, 3).to_pandas().set_index(np.random.default_rng(0).random(200))
    logits.to_parquet(tmp_path / "logits.parquet")
    assert offbeat.fit(tmp_path / "logits.parquet", "logits").classes == ["x0", "x1", "x2"]


@pytest.mark.parametrize("line", ["fit s3://bucket/a.csv -o m", "fit a.csv -o s3://bucket/m", "scan gs://bucket/a.csv"])
def test_a_url_gets_advice(line):
    with pytest.raises(offbeat.OffbeatError, match="is a URL"):
        run(line)
