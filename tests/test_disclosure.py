"""`info` says what a model file holds of the training data."""

import io
import zipfile

import numpy as np
import polars as pl
from samples import cloud, discs, pump

import offbeat
from offbeat import storage
from offbeat.cli.show import info_lines


def said(model):
    return "\n".join(info_lines(model))


def test_a_model_without_rows_owns_up_to_ids_and_averages():
    customers = [f"C{i % 40:03}" for i in np.random.default_rng(0).permutation(800)]
    model = offbeat.fit(cloud(800).with_columns(customer=pl.Series(customers)), "gaussian")
    with zipfile.ZipFile(io.BytesIO(storage.to_bytes(model))) as archive:
        assert all(customer.encode() in archive.read("manifest.json") for customer in set(customers))
    assert 'all 40 values of "customer"' in said(model)
    assert f"{len(model.examples.averages)} averages of 8 similar rows" in said(model)
    assert "hash of each of 800 distinct rows" in said(model)
    assert "training rows, from which" not in said(model)


def test_scarce_rows_are_averaged_in_pairs():
    assert "averages of 2 similar rows" in said(offbeat.fit(cloud(10), "gaussian"))


def test_rows_that_samples_keeps_for_being_repeated():
    rows = cloud(12)[np.random.default_rng(0).integers(12, size=600)]
    assert "the 12 rows that training repeated" in said(offbeat.fit(rows, "samples"))


def test_a_series_holds_windows_last_rows_and_group_names():
    machines = pl.concat(pump(300, seed).with_columns(machine=pl.lit(name)) for seed, name in enumerate("AB"))
    text = said(offbeat.fit(machines, "gaussian", time="when", group="machine"))
    assert "training windows as examples" in text
    assert "the last 256 training rows" in text
    assert "each of the 2 groups" in text


def test_pictures_are_held_whole_or_as_outlines():
    assert "40 training pictures, as outlines" in said(offbeat.fit(discs(40)))
    assert "40 training pictures, from which all" in said(offbeat.fit(discs(40), "knn"))
