"""Rows in order are held out in blocks; rows that are shuffled or merely sorted are not."""

import numpy as np
import polars as pl
import pytest
from samples import discs, payments, write_pictures
from scipy.signal import lfilter
from sklearn.datasets import load_digits, load_iris, load_wine

import offbeat
from offbeat import holdout
from offbeat.dependence import Dependence, in_table


def log(n, seed, memory=0.97, columns=12):
    noise = np.random.default_rng(seed).normal(size=(n + 500, columns))
    return lfilter([1], [1, -memory], noise, axis=0)[500:]


def shots(n, seed):
    random = np.random.default_rng(seed)
    return np.repeat(random.normal(size=(n // 6, 8)), 6, axis=0) + random.normal(0, 0.05, (n, 8))


def interleaved(n, seed):
    return log(n // 5, seed, 0.9, 5 * 8).reshape(n, 8)


def among_noise(n, seed):
    return np.c_[log(n, seed, columns=6), np.random.default_rng(seed + 99).normal(size=(n, 6))]


def with_calendar(n, seed):
    minutes = np.arange(n)
    shift = np.array(["early", "late", "night"])[minutes // 100 % 3]
    return pl.DataFrame(log(n, seed)).with_columns(
        hour=minutes // 60 % 24, day=minutes // 1440 % 2, minute=minutes % 60, crew=shift
    )


def with_wear(n, seed):
    return np.c_[log(n, seed), np.arange(n) % 2100 // 10 / 10]


def with_a_shift_number(n, seed):
    return pl.DataFrame(log(n, seed)).with_columns(tag=pl.format("s{}", pl.int_range(n) // 30))


def numbered_shots(n, seed):
    return pl.DataFrame(shots(n, seed)).with_columns(part=1000 + np.arange(n) // 6)


def rate(model, data):
    return (model.score(data) > model.threshold).mean()


@pytest.mark.parametrize(
    "make", [log, shots, interleaved, among_noise, with_calendar, with_wear, with_a_shift_number, numbered_shots]
)
def test_dependent_rows_keep_the_rate(make):
    samples = [make(4200, seed) for seed in range(3)]
    models = [offbeat.fit(rows[:2100]) for rows in samples]
    assert 0 < np.mean([rate(model, rows[2100:]) for model, rows in zip(models, samples, strict=True)]) < 0.025
    assert all(model.info()["calibration"] == "cross-fitting by block" for model in models)
    assert "whole blocks were held out" in " ".join(models[0].notices)


def test_blocks_keep_real_faults_in_view_and_widen_the_interval():
    rows = log(3000, 0)
    model, shuffled = offbeat.fit(rows[:2000]), offbeat.fit(np.random.default_rng(0).permutation(rows[:2000]))
    assert rate(model, rows[2000:] + np.eye(12)[0] * 8 * rows.std()) > 0.95
    assert rate(shuffled, rows[2000:]) > 0.5
    assert np.ptp(model.info()["rate_interval_90"]) > 3 * np.ptp(shuffled.info()["rate_interval_90"])


def test_a_split_holds_out_blocks_too():
    models = [offbeat.fit(log(4000, seed, 0.9)[:2000], "ocsvm", settings={"gamma": 0.3}) for seed in range(2)]
    assert models[0].info()["calibration"] == "split by block"
    assert np.mean([rate(model, log(4000, seed, 0.9)[2000:]) for seed, model in enumerate(models)]) < 0.05


def test_successive_shots_of_one_object(tmp_path):
    def photographed(objects, seed):
        noise = np.random.default_rng(seed).normal(0, 1, (objects * 5, 12, 12))
        return np.clip(np.repeat(discs(objects, seed), 5, axis=0) + noise, 0, 255).astype(np.uint8)

    model = offbeat.fit(write_pictures(tmp_path, photographed(40, 0)), false_alarm_rate=0.05)
    assert rate(model, photographed(100, 1)) < 0.12
    assert "Each picture resembles" in " ".join(model.notices)


def by_class(load):
    x, y = load(return_X_y=True)
    order = np.lexsort([np.random.default_rng(0).random(len(y)), y])
    return x[order]


def by_customer():
    customer = np.repeat(np.arange(40), 30)
    rows = payments(1200).drop("when").with_columns(pl.col("balance") + 3000 * customer)
    return rows.with_columns(customer=pl.Series([f"{chr(65 + i // 8)}{chr(65 + i % 8)}x" for i in customer]))


SORTED = {
    "by time, and independent": lambda: payments(1500),
    "by amount, which the fee follows": lambda: payments(1500).drop("id", "when").sort("amount"),
    "by city, then amount downwards": lambda: payments(900).drop("id", "when").sort("city", -pl.col("amount")),
    "by a category of many values": by_customer,
    "by an unscored column of many values": lambda: by_customer().with_columns(
        customer=pl.format("shop {}", pl.int_range(1200) // 30)
    ),
    "two files, each by amount": lambda: pl.concat(
        payments(600, seed).drop("id", "when").sort("amount") for seed in range(2)
    ),
    "by amount, with a few rows added": lambda: pl.concat([payments(900).sort("amount"), payments(10, 1)]).drop(
        "id", "when"
    ),
    "by all columns": lambda: np.unique(load_digits().data[:, 2:], axis=0),
    "one column": lambda: np.sort(np.random.default_rng(0).normal(size=800)),
    "iris": lambda: by_class(load_iris),
    "wine": lambda: by_class(load_wine),
    "digits": lambda: by_class(load_digits),
    "pictures by kind": lambda: np.concatenate([discs(60, i, tint=np.eye(3)[i].tolist()) for i in range(3)]),
}


@pytest.mark.parametrize("name", SORTED)
def test_a_sorted_file_is_not_taken_for_a_log(name):
    assert offbeat.fit(SORTED[name](), "knn").info()["calibration"] == "cross-fitting"


def test_each_machine_of_a_joined_log_stays_in_every_fit():
    def machines(part):
        logs = [pl.DataFrame(log(2000, seed, 0.9, 6)[part] + 20 * seed) for seed in range(6)]
        return pl.concat(one.with_columns(machine=pl.lit(name)) for one, name in zip(logs, "ABCDEF", strict=True))

    model, new = offbeat.fit(machines(slice(600))), machines(slice(600, None))
    assert rate(model, new) < 0.03
    assert rate(model, new.with_columns(pl.col("column_0") + 25)) > 0.9


def test_shuffled_rows_are_hardly_ever_found_dependent():
    random = np.random.default_rng(0)
    draws = [
        draw(size=(n, d))
        for draw in (random.normal, random.standard_cauchy, lambda size: random.poisson(0.3, size) * 1.0)
        for n in (5, 12, 30, 100, 600)
        for d in (1, 3, 40)
        for _ in range(4)
    ]
    assert sum(in_table(x, x[:, :0], [], np.zeros(len(x), np.int64)) is not None for x in draws) <= 1


@pytest.mark.parametrize(("n", "reach"), [(60, 5), (3000, 4), (3000, 100)])
def test_every_row_is_held_out_once_and_its_neighbours_with_it(n, reach):
    random = np.random.default_rng(0)
    dependence = Dependence(np.zeros(n, np.int64), reach)
    plan = holdout.plan(random.normal(size=(n, 2)), None, dependence, random, cross_fit=True, every_row=True)
    assert sorted(np.concatenate(plan.folds)) == list(range(n))
    for held, withheld in zip(plan.folds, plan.withheld, strict=True):
        kept = np.setdiff1d(np.arange(n), withheld)
        assert np.abs(held[:, None] - kept).min() > reach
        assert len(kept) > 0.7 * n


@pytest.mark.parametrize("groups", [np.arange(4000) // 10, np.random.default_rng(0).integers(30, size=4000)])
def test_groups_in_a_log_are_held_out_with_their_blocks(groups):
    logs = [pl.DataFrame(log(4000, seed)).with_columns(owner=groups) for seed in range(2)]
    models = [offbeat.fit(rows[:2000], group="owner") for rows in logs]
    assert np.mean([rate(model, rows[2000:]) for model, rows in zip(models, logs, strict=True)]) < 0.04
    assert models[0].info()["calibration"] == "cross-fitting by group and block"


def test_a_dozen_objects_with_three_shots_each():
    noise = np.random.default_rng(0).normal(0, 0.5, (36, 12, 12))
    model = offbeat.fit(np.repeat(discs(12), 3, axis=0) / 255 + noise / 255)
    assert rate(model, discs(200, 1) / 255) < 0.3


def test_one_long_excursion_does_not_put_the_threshold_beyond_the_faults(monkeypatch):
    def rows(seed):
        """The same period, in which the heat swings and for a while runs high."""
        minutes = np.arange(3000)
        heat = np.sin(minutes / 90) + np.interp(minutes, [1050, 1500, 1950], [0, 12, 0])
        return np.c_[heat, heat, np.zeros((3000, 3))] + np.random.default_rng(seed).normal(
            0, [0.02, 0.02, 1, 1, 1], (3000, 5)
        )

    model, faulty = offbeat.fit(rows(0)), rows(1) + np.array([0, 0, 5, 0, 0])
    assert rate(model, rows(1)) < 0.03
    assert "The data wanders" in " ".join(model.notices)
    monkeypatch.setattr("offbeat.dependence.EXCURSION_SHARE", 1)
    assert rate(model, faulty) > 0.7 > 0.3 > rate(offbeat.fit(rows(0)), faulty)
