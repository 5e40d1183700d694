"""Inputs that break other tools, through `offbeat.fit` with default settings."""

import itertools
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from samples import alarm_rate, changed, cloud, fit_any, payments

import offbeat


def verdict(model, data):
    first = model.detect(data).row(0, named=True)
    return first["is_anomaly"], first["reason"]


def centre(d=4):
    return cloud(1, d) * 0


def test_columns_are_matched_by_name(detector):
    model, new = fit_any(cloud(200), detector), cloud(20, seed=1)
    shuffled = new.select("x3", "x0", pl.lit("a").alias("extra"), pl.col("x2").alias(" X2 "), "x1")
    assert np.array_equal(model.score(shuffled), model.score(new))
    with pytest.raises(offbeat.MissingColumnError, match='"x2"'):
        model.score(new.drop("x2"))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("n", lambda i: i),
        ("n", lambda i: 5000 + 7 * i + i % 5),
        ("n", lambda i: 1000 * i + i * i % 997),
        ("n", lambda i: i * 7 % 1000 + i // 1000 * 1000),
        ("order_id", lambda i: i // 3),
        ("ref", lambda i: f"TX-{i * 7919:x}"),
        ("lot", lambda i: f"lot {i // 20}"),
        ("seen", lambda i: datetime(2024, 3, 1, 8) + timedelta(seconds=10 * i)),
        ("seen", lambda i: f"{datetime(2024, 3, 1, 8) + timedelta(seconds=10 * i):%d/%m/%Y %H:%M:%S}"),
        ("seen", lambda i: f"{datetime(2024, 3, 1, 8) + timedelta(seconds=10 * i):%H:%M:%S}"),
        ("stamp", lambda i: 1.7e9 + 2.5 * i),
        ("created", lambda i: 45000 + i / 1440),
        ("timestamp", lambda i: 0 if i == 5 else 1_700_000_000 + 9 * i),
        ("record", lambda i: 0 if i == 5 else 1000 + i - (i == 9)),
        ("order_no", lambda i: i // 3),
        ("invoice", lambda i: 300 * i + i**3 % 290),
        ("invoice_number", lambda i: 50 * (i * 7 % 1000 + i // 1000 * 1000)),
        ("day", lambda i: i // 24),
        ("operating_hours", lambda i: 0.37 * i),
        ("since", lambda i: timedelta(seconds=1.5 * i)),
        ("elapsed", lambda i: i % 500 * 1.1 + i // 1000 * 600),
        ("seen", lambda i: f"{datetime(2024, 3, 1, 23) + timedelta(seconds=5 * i + i % 3 * 7):%H:%M:%S}"),
        ("month", lambda i: f"{2015 + i // 1200}-{i // 100 % 12 + 1:02}"),
        ("batch", lambda i: f"B{i // 100}"),
        ("Time", lambda i: i // 2 * 0.5),
    ],
)
def test_ids_and_rising_times_are_not_scored(name, make):
    rows = cloud(2000).with_columns(pl.Series(name, [make(i) for i in range(2000)]))
    model = offbeat.fit(rows[:1000])
    assert any(f'"{name}"' in notice and "not scored" in notice for notice in model.notices)
    assert np.array_equal(model.score(rows[1000:]), model.score(rows[1000:].drop(name)))
    assert alarm_rate(model, rows[1000:]) < 0.03


def test_a_file_sorted_by_a_measurement_keeps_it():
    rows = cloud(1000).with_columns((pl.col("x0") * 1e6).round().cast(pl.Int64)).sort("x0")
    assert offbeat.fit(rows).info()["columns"][0]["type"] == "number"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("price", list(range(100, 3100, 3)), "number"),
        ("price_index", (np.arange(1000) * 7919 % 100_003).tolist(), "number"),
        ("response_time_ns", (1e9 + np.arange(1000) * 7919 % 1000 * 1e6).tolist(), "number"),
        ("pressure", [f"{980 + i * 7 % 40:04}" for i in range(1000)], "number"),
        ("country", [chr(65 + i // 40) * 3 for i in range(1000)], "category"),
    ],
)
def test_measurements_are_not_taken_for_ids(name, cells, kind):
    assert offbeat.fit(cloud(1000).with_columns(pl.Series(name, cells)), "pca").schema.columns[-1].type == kind


@pytest.mark.parametrize(("n", "sigma"), [(100, 1), (300, 2)])
def test_a_tripled_fee_in_a_small_table(n, sigma):
    for seed in range(6):
        random = np.random.default_rng(seed)
        amount = random.lognormal(6, sigma, n + 100)
        rows = pl.DataFrame({"amount": amount, "fee": amount * 0.02 * random.normal(1, 0.02, n + 100)})
        assert alarm_rate(offbeat.fit(rows[:n]), rows[n:].with_columns(pl.col("fee") * 3)) > 0.9


def test_a_timestamp_that_covers_its_cycles_brings_no_flood(model):
    assert alarm_rate(model, payments(3000, seed=2, first=9000)) < 0.025


def test_new_category_in_a_stable_column(model, fresh):
    flagged, reason = verdict(model, changed(fresh, city="Oslo"))
    assert flagged
    assert reason.startswith('city "Oslo" never seen')


@pytest.mark.parametrize("skew", [1.1, 1.5, 2.2])
def test_new_category_where_new_ones_keep_coming(skew):
    random = np.random.default_rng(0)
    rows = cloud(2000).with_columns(
        merchant=pl.Series([f"m{i}" for i in random.zipf(skew, 2000)]), kind=random.choice(["a", "b"], 2000)
    )
    model = offbeat.fit(rows)
    new = cloud(1000, seed=1).with_columns(merchant=pl.format("new {}", pl.int_range(1000)), kind=pl.lit("a"))
    assert alarm_rate(model, new) < 0.03
    assert verdict(model, changed(new, kind="c"))[0]


@pytest.mark.parametrize("name", ["amount", "city", "online", "when"])
def test_first_empty_cell(model, fresh, name):
    flagged, reason = verdict(model, changed(fresh, **{name: None}))
    assert flagged
    assert reason.startswith(f"{name} is empty")
    assert reason.count(f"{name} is empty") == 1


def test_usual_empty_cells_are_ordinary():
    def rows(n, seed):
        gaps = np.random.default_rng(seed).choice(["?", "NA", "n/a", "", *["keep"] * 16], n)
        frame = cloud(n, seed=seed)
        return frame.with_columns(
            x0=pl.Series(np.where(gaps == "keep", frame["x0"].cast(pl.String), gaps), dtype=pl.String), blank=None
        )

    model, new = offbeat.fit(rows(2000, 0)), rows(3000, 1)
    assert [column["type"] for column in model.info()["columns"]] == ["number"] * 4 + ["not scored"]
    assert alarm_rate(model, new.filter(pl.col("x0").is_in(["?", "NA", "n/a", ""]))) < 0.04


def test_a_constant_that_changed(detector):
    model = fit_any(cloud(300).with_columns(version=3), detector)
    flagged, reason = verdict(model, centre().with_columns(version=4))
    assert flagged
    assert reason.startswith("version 4 (always 3")
    assert not verdict(model, centre().with_columns(version=3))[0]


def test_wide_sparse_data_keeps_its_rate():
    random = np.random.default_rng(0)
    x = (random.random((3000, 400)) < np.r_[np.full(40, 0.2), np.full(360, 0.0007)]).astype(float)
    train, new = x[:1000], x[1000:]
    assert new[:, ~train.any(axis=0)].any(axis=1).mean() > 0.08
    assert 0.003 < alarm_rate(offbeat.fit(train), new) < 0.025


def test_a_value_far_out_of_range(detector):
    flagged, reason = verdict(fit_any(cloud(300, 12), detector), changed(centre(12), x5=1e6))
    assert flagged
    assert reason.startswith("x5 1000000 (expected about")


def test_a_tripled_fee(model, fresh):
    results = model.detect(fresh.with_columns(pl.col("fee") * 3))
    assert results["is_anomaly"].mean() > 0.95
    assert results.filter("is_anomaly")["reason"].str.contains("^(fee|amount) ").mean() > 0.95


def test_a_score_does_not_depend_on_the_batch(detector):
    model, odd = fit_any(payments(300), detector), changed(payments(1, seed=5), fee=90.0)
    alone = model.score(odd)[0]
    assert model.score(pl.concat([odd] * 1000)) == pytest.approx(alone, rel=1e-9)
    assert model.score(pl.concat([payments(700, seed=6), odd]))[-1] == pytest.approx(alone, rel=1e-9)


@pytest.mark.parametrize("d", [1, 4])
def test_copies_of_training_rows_do_not_raise_the_rate(d):
    rates = [
        alarm_rate(offbeat.fit(pl.concat([cloud(500, d, seed)] * 6).with_row_index("id")), cloud(3000, d, 99))
        for seed in range(4)
    ]
    assert 0.004 < np.mean(rates) < 0.02


@pytest.mark.parametrize("weights", [np.ones(12), 0.6 ** np.arange(12)])
def test_a_dozen_rows_repeated(weights):
    every = pl.DataFrame(list(itertools.product("abc", [1, 2, 3], [10, 20])), ["mode", "level", "speed"], orient="row")
    every = every[np.random.default_rng(0).permutation(18)]
    model = offbeat.fit(every[np.random.default_rng(1).choice(12, 24_000, p=weights / weights.sum())])
    assert model.detect(every)["is_anomaly"].to_list() == [False] * 12 + [True] * 6


def test_rows_that_repeat_by_chance_keep_the_rate():
    x = np.random.default_rng(0).poisson(3, (25_000, 3))
    assert 0.005 < alarm_rate(offbeat.fit(x[:5000]), x[5000:]) < 0.015


def test_forty_rows_and_one_percent():
    model = offbeat.fit(cloud(40))
    assert model.threshold == model.calibration.scores.max()
    assert "2.4%" in model.notices[0]
    assert "99" in model.notices[0]
    assert verdict(model, changed(centre(), x0=9.0))[0]


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: np.tile(x, 40) + np.sin(x[:, :1] * np.arange(160)) / 50,
        lambda x: x[:, [0, 0, 1, 2, 3]],
        lambda x: x + 1e9,
    ],
    ids=["more columns than rows", "a duplicated column", "near 1e9"],
)
def test_awkward_shapes(detector, shape):
    new = cloud(50, seed=1).to_numpy().copy()
    new[0] = [9, -15, 26, -44]
    scores = fit_any(shape(cloud(100).to_numpy()), detector).score(shape(new))
    assert np.isfinite(scores).all()
    assert scores.argmax() == 0


def test_an_offset_of_1e9_changes_no_score():
    train, new = (np.round(cloud(300, seed=seed).to_numpy() * 1024) / 1024 for seed in (0, 1))
    assert offbeat.fit(train + 1e9).score(new + 1e9) == pytest.approx(offbeat.fit(train).score(new), rel=1e-4)


@pytest.mark.parametrize("cell", ["oops", "inf", "-inf", "1e300", "#DIV/0!", "about 12", float("inf"), 1e300])
def test_a_bad_cell_spoils_only_its_row(model, fresh, cell):
    results = model.detect(changed(fresh, amount=cell))
    assert results["is_anomaly"][0]
    assert results["reason"][0].startswith(f'amount "{cell}" is not a usable number')
    assert results["anomaly_score"].is_finite().all()
    assert results["anomaly_score"][1:].to_numpy() == pytest.approx(model.score(fresh)[1:], rel=1e-9)


@pytest.mark.parametrize("wild", [1e12, 1e300, float("inf")])
def test_one_wild_training_cell_does_not_blind_its_column(wild):
    model = offbeat.fit(changed(cloud(1000), x0=wild))
    assert verdict(model, changed(centre(), x0=12.0))[0]


def test_lof_beside_a_pile_of_copies():
    model = offbeat.fit(pl.concat([cloud(500, 2), *[centre(2)] * 50]), "lof")
    on, beside, far = model.score([[0, 0], [0.01, 0], [6, 6]])
    assert on < 2
    assert beside < 2
    assert model.threshold < far < 100


@pytest.mark.parametrize("x", [np.linspace(-5, 5, 200), np.arange(200), np.random.default_rng(0).normal(size=200)])
def test_pca_on_a_line(x):
    middle, spread = x.mean(), x.std()
    new = np.vstack([[middle + spread / 10, middle - spread / 10], np.column_stack([x, x]) * 1.3 + 0.01])
    results = offbeat.fit(np.column_stack([x, x]), "pca").detect(new)
    assert results["anomaly_score"].arg_max() == 0
    assert results["is_anomaly"].sum() == 1


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(offbeat.OffbeatError, match="20,000 is the limit"):
        offbeat.fit(np.zeros((6, 20_001)))
    for name in ("pca", "gaussian"):
        with pytest.raises(offbeat.OffbeatError, match="4,000 at most"):
            offbeat.detectors.create(name).fit(np.eye(6, 4001))


@pytest.mark.parametrize("name", ["auto", "samples"])
@pytest.mark.parametrize(
    ("learnt", "given"),
    [
        (["1005 ms", "2010 ms", "4030 ms"], ["1.005 s", "2.01 s", "4.03 s"]),
        (["1.1%", "35%", "57%"], [0.011, 0.35, 0.57]),
    ],
)
def test_repeated_rows_are_known_in_another_spelling(name, learnt, given):
    picks = np.random.default_rng(0).integers(3, size=600)
    model = offbeat.fit({"v": [learnt[i] for i in picks]}, name)
    assert model.score({"v": given}) == pytest.approx(model.score({"v": learnt}))
    assert not model.detect({"v": given})["is_anomaly"].any()


def test_a_dense_copy_of_a_sparse_matrix():
    x = np.random.default_rng(0).normal(size=(50, 3))
    assert offbeat.fit(x.view(np.matrix)).threshold == offbeat.fit(x).threshold
