"""The real server, on loopback."""

import io
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import changed, discs, labelled, pump, scratched

import offbeat

COMMAND = [sys.executable, "-m", "offbeat", "serve"]
RECORDS = json.loads(changed(labelled(200), 5, city="Oslo").write_json())
pytestmark = pytest.mark.xdist_group("serve")
JSON = {"Content-Type": "application/json"}


@contextmanager
def serving(model, folder, *options, token=""):
    model.save(folder / "m")
    command, environment = [*COMMAND, folder / "m", "--port", "0", *options], os.environ | {"OFFBEAT_TOKEN": token}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = next(re.search(r"http://[\d.:]+", line)[0] for line in process.stderr if "Serving" in line)
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    with serving(model, tmp_path_factory.mktemp("served"), "--max-body", "0.5") as client:
        yield client


def test_json_and_csv_give_the_librarys_results(client, model):
    expected = model.detect(RECORDS).to_dicts()
    assert client.base_url.host == "127.0.0.1"
    assert client.post("/detect", json=RECORDS).json() == expected
    text = pl.DataFrame(RECORDS).write_csv(separator=";", decimal_comma=True).encode("gb18030")
    assert (
        client.post("/detect", content=text, headers={"Content-Type": "text/csv; charset=gb18030"}).json() == expected
    )
    assert client.post("/detect", json=[]).json() == []


def test_clients_at_the_same_time_do_not_affect_each_other(client, model):
    records = [
        *RECORDS[:60],
        RECORDS[0] | {"fee": "1,5"},
        RECORDS[0] | {"city": 7},
        RECORDS[0] | {"city": "\ud800"},
    ] * 2
    with ThreadPoolExecutor(16) as pool:
        answers = list(
            pool.map(lambda one: client.post("/detect", content=json.dumps([one]), headers=JSON).json(), records)
        )
    assert answers == [model.detect([one]).to_dicts() for one in records]


def test_health_model_docs_and_metrics(client, model):
    def figures():
        return {k: float(v) for k, v in re.findall(r"^(offbeat_\w+) (.+)", client.get("/metrics").text, re.MULTILINE)}

    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/model").json()["threshold"] == model.threshold
    body = client.get("/openapi.json").json()["paths"]["/detect"]["post"]["requestBody"]
    record = body["content"]["application/json"]["schema"]["items"]
    assert record["required"] == model.schema.names
    assert (
        client.post("/detect", json={k: v["examples"][0] for k, v in record["properties"].items()}).status_code == 200
    )
    before = figures()
    client.post("/detect", json=[RECORDS[5]] * 750 + [RECORDS[3]] * 250)
    assert figures()["offbeat_alarms_total"] - before["offbeat_alarms_total"] == 750
    assert (figures()["offbeat_alarm_rate"], figures()["offbeat_promised_rate"]) == (0.75, 0.01)


@pytest.mark.parametrize(
    ("body", "kind", "status", "words"),
    [
        (json.dumps([{"amount": 1}]), "application/json", 422, '"fee"'),
        (json.dumps([RECORDS[0] | {"fee": [1]}]), "application/json", 422, '"fee"'),
        ('"new.csv"', "application/json", 422, "must be an object"),
        ('["picture.png"]', "application/json", 422, "must be an object"),
        ("[{", "application/json", 422, "not valid JSON"),
        ("[" * 100_000, "application/json", 422, "not valid JSON"),
        ("new.csv", "text/csv", 422, "no rows"),
        (b"\xff\xfe", "text/csv", 422, "not utf-8"),
        ("a", "text/csv; charset=zip", 422, "unknown"),
        ("a=1", "application/x-www-form-urlencoded", 415, "application/json"),
        (" " * 600_000, "application/json", 413, "524,288 bytes"),
    ],
    ids=range(11),
)
def test_bad_bodies(client, body, kind, status, words):
    answer = client.post("/detect", content=body, headers={"Content-Type": kind})
    assert answer.status_code == status
    assert words in answer.json()["detail"]


def test_a_body_of_undeclared_length_is_limited_too(client):
    assert client.post("/detect", content=iter([b" " * 100_000] * 6), headers=JSON).status_code == 413


CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@given(st.lists(st.dictionaries(st.sampled_from(list(RECORDS[0])), CELLS, max_size=3), min_size=1, max_size=3))
def test_no_body_gives_a_server_error(client, changes):
    body = json.dumps([RECORDS[0] | change for change in changes])
    assert client.post("/detect", content=body, headers=JSON).status_code in (200, 422)


def test_other_addresses_need_a_token(client, model, tmp_path):
    model.save(tmp_path / "m")
    command, environment = [*COMMAND, tmp_path / "m", "--host", "0.0.0.0"], os.environ | {"OFFBEAT_TOKEN": " "}
    assert "needs a token" in subprocess.run(command, capture_output=True, text=True, env=environment).stderr
    assert client.get("/model", headers={"Host": "elsewhere.example"}).status_code == 403


def test_pictures_behind_a_token(tmp_path):
    model, picture = offbeat.fit(discs(60)), scratched(discs(1, 1))
    Image.fromarray(picture[0]).save(file := io.BytesIO(), "PNG")
    with serving(model, tmp_path, token="sesame") as client:
        for wrong in ({}, {"Authorization": "Bearer sesam"}):
            assert {
                client.get(path, headers=wrong).status_code for path in ("/model", "/metrics", "/openapi.json")
            } == {401}
            assert client.post("/detect", headers=wrong).status_code == 401
        assert client.get("/health").status_code == 200
        client.headers.update({"Authorization": "Bearer sesame", "Content-Type": "image/png"})
        assert client.post("/detect", content=file.getvalue()).json() == model.detect(picture).to_dicts()
        assert "unreadable" in client.post("/detect", content=str(tmp_path / "m")).json()["detail"]


def test_a_series_keeps_its_history(tmp_path):
    model, new = offbeat.fit(pump(900)[:500], time="when"), changed(pump(900)[700:740], 20, flow=50.0)
    records = json.loads(new.write_json())
    with serving(model, tmp_path) as client:
        assert [client.post("/detect", json=[one]).json()[0] for one in records] == model.detect(new).to_dicts()
        client.delete("/history")
        assert client.post("/detect", json=records).json() == model.detect(new).to_dicts()
