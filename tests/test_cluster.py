"""A real scheduler and two worker processes, on loopback."""

import gzip
import os
import signal
import subprocess
import sys

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from samples import changed, labelled, payments, pump

import offbeat
from offbeat import cluster
from offbeat.cluster import partitions

pytestmark = pytest.mark.xdist_group("cluster")
ROWS = labelled(2400)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as own, Client(own, set_as_default=False) as client:
        yield client


@pytest.fixture
def data(tmp_path):
    (tmp_path / "in").mkdir()
    for i, part in enumerate(ROWS.iter_slices(200)):
        part.write_parquet(tmp_path / f"in/{i}.parquet")
    return tmp_path / "in"


def test_a_worker_is_killed_midway(client, model, data, tmp_path):
    victims = [min(client.run(os.getpid).values())]

    def kill(task, done, total):
        if done == 2 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    outcome = cluster.detect_files(model, data, tmp_path / "out", client.scheduler.address, progress=kill)
    assert not victims
    assert pl.read_parquet(tmp_path / "out").equals(ROWS.hstack(expected := model.detect(ROWS)))
    assert (outcome.partitions, outcome.rows, outcome.alarms) == (12, 2400, expected["is_anomaly"].sum())


def test_a_rerun_skips_only_what_is_still_right(client, model, data, tmp_path):
    def skipped(own=model, **options):
        outcome = cluster.detect_files(own, f"file://{data}", f"file://{tmp_path}/out", client, **options)
        assert pl.read_parquet(tmp_path / "out")[:, -4:].equals(own.detect(data, **options))
        return outcome.skipped

    assert skipped() == 0
    min((tmp_path / "out").glob("part*")).unlink()
    assert skipped() == 11
    changed(ROWS[600:800], fee=5.0).write_parquet(data / "3.parquet")
    assert skipped() == 11
    assert skipped(fdr=0.2) == 0
    assert skipped(offbeat.fit(payments(300), "gaussian")) == 0


def test_row_groups_are_shared_out_and_csv_files_get_one_set_of_types(client, model, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_CELLS", 9000)
    ROWS.write_parquet(tmp_path / "big.parquet", row_group_size=100)
    assert cluster.detect_files(model, tmp_path / "big.parquet", tmp_path / "a", client).partitions == 3
    assert pl.read_parquet(tmp_path / "a")[:, -4:].equals(model.detect(ROWS))
    ROWS[:50].write_csv(tmp_path / "1.csv")
    changed(ROWS[50:90], fee="oops").write_csv(tmp_path / "2.csv")
    cluster.detect_files(model, tmp_path / "*.csv", tmp_path / "b", client)
    assert pl.read_parquet(tmp_path / "b")[:, -4:].equals(model.detect(tmp_path / "*.csv"))


def test_a_dask_frame(client, model):
    rows = ROWS.to_pandas().set_index("id", drop=False)
    lazy = model.detect(dd.from_pandas(rows, npartitions=5))
    pd.testing.assert_frame_equal(
        client.compute(lazy).result(), model.detect(rows), check_dtype=False, check_index_type=False
    )
    with pytest.raises(offbeat.MissingColumnError, match="fee"):
        model.detect(dd.from_pandas(rows.drop(columns="fee"), npartitions=2))


def test_refusals(client, model, data, tmp_path):
    ROWS.drop("fee").write_parquet(tmp_path / "lacking.parquet")
    for own, source, output, message in [
        (offbeat.fit(pump(200), time="when"), data, tmp_path / "out", "series cannot be scored on a cluster"),
        (model, data, data / "out", "overlap"),
        (model, tmp_path / "lacking.parquet", data, "holds other files"),
        (model, tmp_path / "absent", tmp_path / "out", "no Parquet or CSV"),
        (model, tmp_path / "lacking.parquet", tmp_path / "out", 'lacks the column "fee"'),
    ]:
        with pytest.raises(offbeat.OffbeatError, match=message):
            cluster.detect_files(own, source, output, client)
    assert len(list(data.iterdir())) == 12


def test_the_command_line_starts_a_local_cluster(model, data, tmp_path):
    model.save(tmp_path / "m")
    command = [sys.executable, "-m", "offbeat", "detect", "m", "in", "-o", "out", "--cluster", "local"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == model.examine(ROWS).verdict()
    assert pl.read_parquet(tmp_path / "out")[:, -4:].equals(model.detect(ROWS))


def test_what_is_passed_over_is_named(client, model, tmp_path):
    (data := tmp_path / "in").mkdir()
    ROWS[:3].write_csv(data / "1.csv")
    ROWS[:0].write_csv(data / "header.csv")
    (data / "header.csv.gz").write_bytes(gzip.compress(ROWS[:0].write_csv().encode()))
    ROWS[:0].write_parquet(data / "no rows.parquet")
    for name in ("zero.parquet", "zero.jsonl", "rows.xlsx", "_SUCCESS", ".1.csv.crc"):
        (data / name).touch()
    outcome = cluster.detect_files(model, data, tmp_path / "out", client)
    assert outcome.rows == 3
    assert outcome.notices[0].startswith("Passed over 1 item(s)")
    assert "rows.xlsx" in outcome.notices[0]
    assert outcome.notices[1].startswith("Passed over 5 empty file(s)")
    (data / "1 more").symlink_to(tmp_path, target_is_directory=True)
    assert "1 more" in cluster.detect_files(model, data / "1*", tmp_path / "out", client).notices[0]
    (data / "broken.csv").symlink_to("absent")
    with pytest.raises(offbeat.OffbeatError, match=r"broken\.csv: No such file"):
        cluster.detect_files(model, data, tmp_path / "out", client)


def test_a_single_line_without_a_header_is_a_row(client, tmp_path):
    model = offbeat.fit(ROWS.select("amount", "fee").to_numpy(), "gaussian")
    (tmp_path / "one.csv").write_text("100.5,2.5\n")
    assert cluster.detect_files(model, tmp_path / "one.csv", tmp_path / "out", client, header_row=0).rows == 1


def test_a_pandas_index_is_no_data(client, tmp_path):
    numbers = ROWS.select("amount", "fee").to_numpy()
    model = offbeat.fit(numbers, "gaussian")
    index = pd.Index(range(9000, 9000 + len(numbers))[::-1], name="row").astype(str)
    pd.DataFrame(numbers, index, ["amount", "fee"]).to_parquet(tmp_path / "in.parquet")
    cluster.detect_files(model, tmp_path / "in.parquet", tmp_path / "out", client)
    written = pl.read_parquet(tmp_path / "out")
    assert written[:, -4:].equals(model.detect(numbers))
    assert written["row"].to_list() == index.to_list()


@pytest.mark.parametrize("suffix", ["parquet", "ndjson"])
def test_long_ids_stay_whole_when_files_disagree_on_their_type(client, model, tmp_path, suffix):
    ids = [2**60 + 1, 2.5, 7, 10**30 if suffix == "ndjson" else 8]
    for i, one in enumerate(ids):
        rows = ROWS[i : i + 1].with_columns(pl.Series("id", [one]))
        getattr(rows, f"write_{suffix}")(tmp_path / f"{i}.{suffix}")
    for _ in range(2):
        outcome = cluster.detect_files(model, tmp_path / f"*.{suffix}", tmp_path / "out", client)
        assert pl.read_parquet(tmp_path / "out")["id"].to_list() == list(map(str, ids))
    assert outcome.skipped == 4
