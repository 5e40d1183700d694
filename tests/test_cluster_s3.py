"""The cluster against a real S3 server, moto's, on loopback. Nothing here may reach another host."""

import os
import socket
import subprocess
import sys

import httpx
import polars as pl
import pytest
import s3fs
from distributed import Client
from moto.server import ThreadedMotoServer
from samples import changed, labelled

import offbeat
from offbeat import cluster
from offbeat.cli.commands import app

pytestmark = pytest.mark.xdist_group("s3")
ROWS = labelled(600)


@pytest.fixture(scope="module")
def server():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def store(server, monkeypatch):
    """The buckets `data`, with three parts under payments/, and `empty`."""
    for name in [
        name for name in os.environ if name.upper().startswith(("AWS_", "FSSPEC_")) or "PROXY" in name.upper()
    ]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": server,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
    }.items():
        monkeypatch.setenv(name, value)
    httpx.post(f"{server}/moto-api/reset", trust_env=False).raise_for_status()
    s3fs.S3FileSystem.clear_instance_cache()
    store = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    store.mkdir("data")
    store.mkdir("empty")
    for i, part in enumerate(ROWS.iter_slices(200)):
        put(store, f"data/payments/{i}.parquet", part)
    return store


@pytest.fixture(scope="module")
def client():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(
        processes=False, protocol="tcp", n_workers=1, host="127.0.0.1", set_as_default=False, **options
    ) as client:
        yield client


def put(store, path, rows):
    with store.open(path, "wb") as file:
        rows.write_parquet(file)


def results(store, folder):
    paths = sorted(store.find(folder))
    assert paths[0] == f"{folder}/_SUCCESS"
    return pl.concat(pl.read_parquet(store.cat_file(path)) for path in paths[1:])[:, -4:]


def everything(store):
    return {bucket: store.find(bucket) for bucket in store.ls("")}


def test_the_documented_command_writes_to_a_new_prefix(store, model, tmp_path):
    model.save(tmp_path / "m")
    arguments = ["detect", tmp_path / "m", "s3://data/payments/", "-o", "s3://data/scored/", "--cluster", "local"]
    done = subprocess.run([sys.executable, "-m", "offbeat", *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == model.examine(ROWS).verdict()
    assert results(store, "data/scored").equals(model.detect(ROWS))


def test_a_rerun_scores_only_what_changed(store, client, model):
    def skipped(rows):
        outcome = cluster.detect_files(model, "s3://data/payments", "s3://data/out/[new]", client)
        assert results(store, "data/out/[new]").equals(model.detect(rows))
        return outcome.skipped

    assert [skipped(ROWS), skipped(ROWS)] == [0, 3]
    other = changed(ROWS, 450, fee=90.0)
    put(store, "data/payments/2.parquet", other[400:])
    assert skipped(other) == 2


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("data/payments//", "empty"),
        ("data/payments/*.parquet", "empty/a/b//"),
        ("data/pay*/", "data/payments-scored"),
        ("data/payments/**", "data/marked/"),
    ],
)
def test_globs_slashes_and_the_markers_of_folders(store, client, model, source, output):
    for marker in ("payments/", "payments/unused/", "payments/_SUCCESS", "marked/"):
        store.call_s3("put_object", Bucket="data", Key=marker)
    outcome = cluster.detect_files(model, f"s3://{source}", f"s3://{output}", client)
    store.call_s3("delete_object", Bucket="data", Key="marked/")
    assert results(store, output.rstrip("/")).equals(model.detect(ROWS))
    assert not [notice for notice in outcome.notices if "Passed over" in notice]


def test_mistakes_get_a_message_and_create_nothing(store, client, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(store, "data/lacking.parquet", ROWS.drop("fee"))
    before = everything(store)
    for source, output, message in [
        ("s3://data/payments/", "s3://dtaa/scored/", 'no bucket "dtaa"'),
        ("s3://data/payments/", "s3://dtaa", 'no bucket "dtaa"'),
        ("s3://dtaa/payments/", "s3://data/scored/", 'no bucket "dtaa"'),
        ("s3://dtaa/*.parquet", "scored", 'no bucket "dtaa"'),
        ("s3://dtaa", "scored", 'no bucket "dtaa"'),
        ("s3://data/paymnets/", "s3://data/scored/", "no Parquet or CSV file at s3://data/paymnets/"),
        ("s3://data/payments/*.csv", "s3://data/scored/", "no Parquet or CSV file"),
        ("s3://data/payments/", "s3://data/payments/scored/", "overlap"),
        ("s3://data/payments/", "s3://data/lacking.parquet", "It is a file"),
        ("s3://data/lacking.parquet", "s3://data/payments", "holds other files"),
        ("s3://data/lacking.parquet", "s3://data/scored", 's3://data/lacking.parquet lacks the column "fee"'),
        ("s3://data/payments/", "s3:/data/scored/", "lacks a slash"),
        ("s3://data/payments/", "s3://", "names no bucket"),
        ("s3://data/payments/", "s3://no such/scored/", "Invalid bucket name"),
        ("s3://data/payments/", "s4://data/scored/", "Cannot reach s4://"),
    ]:
        with pytest.raises(offbeat.OffbeatError, match=message):
            cluster.detect_files(model, source, output, client)
    assert everything(store) == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("trouble", ["wrong key", "down"])
def test_a_store_that_refuses_or_is_down_is_named(store, server, client, model, tmp_path, monkeypatch, trouble):
    def check_keys(after):
        httpx.post(f"{server}/moto-api/reset-auth", content=after, trust_env=False).raise_for_status()

    ROWS.write_parquet(tmp_path / "in.parquet")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        if trouble == "down":
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        why = "Could not connect" if trouble == "down" else "(Forbidden|Access Key)"
        check_keys("0")
        try:
            with pytest.raises(offbeat.OffbeatError, match=f"Cannot read s3://data/payments/: .*{why}"):
                cluster.detect_files(model, "s3://data/payments/", tmp_path / "out", client)
            with pytest.raises(offbeat.OffbeatError, match=f"Cannot use s3://data/out .*{why}"):
                cluster.detect_files(model, tmp_path / "in.parquet", "s3://data/out", client)
        finally:
            check_keys("inf")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("arguments", [["m", "s3://data/in/"], ["m", "in.csv", "-o", "s3://data/out.csv"]])
def test_without_a_cluster_a_url_gets_advice(arguments):
    with pytest.raises(offbeat.OffbeatError, match=r"s3://data/.* is a URL.*--cluster local"):
        app(["detect", *arguments], standalone_mode=False)
