"""Several group columns, and options that are given twice."""

import numpy as np
import polars as pl
import pytest
from samples import alarm_rate, cloud

import offbeat
from offbeat.cli.commands import app
from offbeat.encoders.groups import group_keys
from offbeat.io.table import Table

LEVELS = {("web", "cpu"): 20, ("db", "cpu"): 70, ("web", "latency"): 300, ("db", "latency"): 8}


def metrics(start, stop):
    random = np.random.default_rng(start)
    parts = [
        pl.DataFrame({"t": range(start, stop), "host": host, "metric": metric}).with_columns(
            value=random.normal(level, level / 20, stop - start)
        )
        for (host, metric), level in LEVELS.items()
    ]
    return pl.concat(parts).sort("t", maintain_order=True)


def test_each_combination_is_a_series_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metrics(0, 400).write_csv("past.csv")
    app(["fit", "past.csv", "--time", "t", "--group", "host", "--group", "metric", "-o", "m"], standalone_mode=False)
    faulty = (pl.col("host") == "web") & (pl.col("metric") == "cpu") & (pl.col("t") >= 550)
    new = metrics(400, 600).with_columns(pl.col("value") + 50 * faulty, faulty=faulty)  # as the other host's usual
    found = offbeat.load("m").examine(new)
    assert found.flagged[new["faulty"]].all()
    assert found.flagged[~new["faulty"]].mean() < 0.03
    assert found.incidents.sort("peak_score")["group"][-1] == "web / cpu"


@pytest.mark.parametrize(
    ("group", "advice"),
    [(None, '--group "host" --group "metric"'), ("metric", '--group "metric" --group "host"')],
)
def test_a_missing_group_column_is_named(group, advice):
    with pytest.raises(offbeat.OffbeatError, match=advice):
        offbeat.fit(metrics(0, 100), time="t", group=group)


def test_a_table_holds_out_each_combination_whole():
    def machines(seed):
        number = np.random.default_rng(seed).permutation(np.repeat(np.arange(200), 8))
        rows = cloud(200, seed=seed)[number] + cloud(1600, seed=seed + 50) / 20
        return rows.with_columns(site=number // 2, unit=number % 2)

    model = offbeat.fit(machines(0), group=["site", "unit"], false_alarm_rate=0.05)
    assert model.schema.names == ["x0", "x1", "x2", "x3"]
    assert model.calibration.independent == 200
    assert alarm_rate(model, machines(1)) < 0.12


def test_keys_keep_combinations_apart_and_ignore_spelling():
    frame = pl.DataFrame({"a": ["x / y", "x", " X / Y", None], "b": ["z", "y / z", "z", "z"]})
    assert group_keys(Table(frame), ["a", "b"]).is_first_distinct().to_list() == [True, True, False, True]


@pytest.mark.parametrize(
    "line",
    [
        "fit a.csv -o m --time t --time u",
        "fit a.csv -o m --label t --label=u",
        "fit a.csv -o m --type t=id --type t=number",
        "fit a.csv -o m --detector knn --detector lof",
        "detect m a.csv -o x.csv --output y.csv",
    ],
)
def test_an_option_of_one_value_is_not_overwritten(line):
    with pytest.raises(offbeat.OffbeatError, match="Keep one"):
        app(line.split(), standalone_mode=False)
