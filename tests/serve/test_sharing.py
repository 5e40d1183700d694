"""Many clients of one service. A gate holds chosen requests in mid-work, so that no test depends on speed."""

import asyncio
import sys
import threading
from contextlib import asynccontextmanager

import httpx
import numpy as np
import polars as pl
import pytest
from fastapi import FastAPI, WebSocket
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import labelled, payments

import offbeat
from offbeat import stream as streams
from offbeat.serve import create_app, history, lanes
from offbeat.serve.bodies import Bodies
from offbeat.stream import Stream

CSV, JSON = {"Content-Type": "text/csv"}, {"Content-Type": "application/json"}


def readings(machine, start, count=1):
    times = np.arange(start, start + count)
    return pl.DataFrame({"t": times, "machine": machine, "flow": 50.0 + times * 7 % 13})


def fleet(names, time=300):
    return pl.DataFrame({"t": time, "machine": names, "flow": 55.0})


@pytest.fixture(scope="module")
def series():
    rows = pl.concat([readings("a", 0, 300), readings("b", 0, 300)])
    noise = np.random.default_rng(0).normal(size=600)
    return offbeat.fit(rows.with_columns(pl.col("flow") + noise), "gaussian", time="t", group="machine")


@asynccontextmanager
async def connected(app, **options):
    transport = httpx.ASGITransport(app, **options)
    async with asyncio.timeout(120), httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        yield client


def post(client, rows, headers=CSV):
    content = rows.write_csv() if headers is CSV else rows.write_json()
    return asyncio.create_task(client.post("/detect", content=content, headers=headers))


class Gate:
    """Stops the calls of a method whose first argument is `chosen`, until it is opened."""

    def __init__(self, monkeypatch, owner, name, chosen):
        self.reached, self.opened = threading.Event(), threading.Event()
        method = getattr(owner, name)

        def gated(own, first, *args, **keywords):
            if chosen(first):
                self.reached.set()
                assert self.opened.wait(60)
            return method(own, first, *args, **keywords)

        monkeypatch.setattr(owner, name, gated)

    async def __aenter__(self):
        assert await asyncio.to_thread(self.reached.wait, 60)

    async def __aexit__(self, *_):
        self.opened.set()


def is_large(cells):
    return cells.table.frame.height > 1000


@pytest.mark.parametrize("headers", [CSV, JSON], ids=["csv", "json"])
def test_large_requests_hold_up_no_small_one(model, monkeypatch, headers):
    gate, large, usual = Gate(monkeypatch, Stream, "results", is_large), payments(1500, 2), sys.getswitchinterval()

    async def main():
        async with connected(create_app(model)) as client:
            held = [post(client, large, headers) for _ in range(5)]
            async with gate:
                for rows in (large[:1], large[:2], large[:40]):
                    assert (await post(client, rows, headers)).json() == model.detect(rows).to_dicts()
                assert (await client.get("/health")).is_success
                assert not any(one.done() for one in held)
            assert [(await one).json() for one in held] == [model.detect(large).to_dicts()] * 5

    asyncio.run(main())
    assert sys.getswitchinterval() == pytest.approx(usual, abs=2e-6)


@pytest.mark.parametrize("declared", [True, False])
def test_bodies_past_the_budget_wait_unread_and_too_many_are_refused(model, monkeypatch, declared):
    body = payments(1500, 2).write_json().encode()
    monkeypatch.setattr(lanes, "BUDGET", len(body))
    monkeypatch.setattr(lanes, "MOST_WAITING", 6)
    gate, read_whole = Gate(monkeypatch, Stream, "results", is_large), []

    async def parts():
        for start in range(0, len(body), 10_000):
            yield body[start : start + 10_000]
        read_whole.append(True)

    async def main():
        headers = JSON | ({"Content-Length": str(len(body))} if declared else {})
        async with connected(create_app(model)) as client:
            sent = [asyncio.create_task(client.post("/detect", content=parts(), headers=headers)) for _ in range(10)]
            async with gate:
                refusal = await sent[-1]
                assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "10")
                assert len(read_whole) == 1 + lanes.OVER_BUDGET
            assert [(await one).status_code for one in sent[:-1]] == [200] * 9
            for _ in range(4):  # refusals give their memory back too
                assert (await client.post("/detect", content=body[:-1], headers=JSON)).status_code == 422

    asyncio.run(main())


@pytest.mark.parametrize("stage", ["parse", "history", "score"])
def test_each_machine_keeps_its_order_and_others_overtake(series, monkeypatch, stage):
    large, after, other = readings("a", 300, 2000), readings(" A", 2300), readings("b", 300)
    expected = series.detect(pl.concat([large, after, other])).to_dicts()
    gated = {
        "parse": (Bodies, "of_csv", lambda body: len(body) > 1000),
        "history": (Stream, "read", lambda table: table.frame.height > 1000),
        "score": (Stream, "results", is_large),
    }
    gate = Gate(monkeypatch, *gated[stage])

    async def main():
        async with connected(create_app(series)) as client:
            sent = [post(client, large)]
            async with gate:
                sent += [post(client, after), post(client, other)]
                await {"parse": asyncio.sleep, "history": lambda _: sent[2], "score": lambda _: sent[1]}[stage](0.1)
                assert not sent[0].done()
            return [row for one in sent for row in (await one).json()]

    assert_same(asyncio.run(main()), expected)


def assert_same(results, expected):
    assert [row["anomaly_score"] for row in results] == pytest.approx([row["anomaly_score"] for row in expected])


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([0, 1, 3, 900])), min_size=2, max_size=7))
def test_requests_at_once_score_as_they_would_in_turn(series, steps):
    """A count of 0 stands for DELETE /history."""
    stream, clocks, requests, expected = series.stream(), dict.fromkeys("abc", 300), [], []
    for machine, count in steps:
        requests.append(readings(machine, clocks[machine], count) if count else None)
        clocks[machine] += count
        if count:
            expected += stream.detect(requests[-1]).to_dicts()
        else:
            stream = series.stream()

    async def main():
        async with connected(create_app(series)) as client:
            sent = [
                asyncio.create_task(client.delete("/history")) if rows is None else post(client, rows)
                for rows in requests
            ]
            return [row for answer in await asyncio.gather(*sent) if answer.content for row in answer.json()]

    assert_same(asyncio.run(main()), expected)


@pytest.mark.parametrize("padding", ["", "-" * 900], ids=["small requests", "large requests"])
def test_a_full_history_refuses_only_new_groups(series, monkeypatch, padding):
    monkeypatch.setattr(history, "MOST_GROUPS", 10)
    names = [f"{padding}new {i}" for i in range(11)]
    accepted = [fleet(names[:10]), fleet(["a", "b", *names[:10]], 301)]

    async def main():
        async with connected(create_app(series)) as client:

            async def refusal(rows):
                answer = await post(client, rows)
                assert answer.status_code == 422
                return answer.json()["detail"]

            assert "room for 10 more" in await refusal(fleet(["a", *names]))
            assert "1,000 characters" in await refusal(fleet(["a", "x" * 1001]))
            results = (await post(client, accepted[0])).json()
            assert "room for 0 more" in await refusal(fleet(["b", *names], 301))
            results += (await post(client, accepted[1])).json()
            await client.delete("/history")
            rivals = [post(client, fleet(names[:6])), post(client, fleet(names[6:]))]
            assert sorted([(await one).status_code for one in rivals]) == [200, 422]
            assert (await client.post("/detect", json=[])).json() == []
            return results

    assert_same(asyncio.run(main()), series.detect(pl.concat(accepted)).to_dicts())


@pytest.mark.parametrize("prefix", ["/api/v1", "/health"])
@pytest.mark.parametrize("way", ["mounted", "root_path", "stripped by a proxy"])
def test_behind_a_prefix_only_health_is_open(model, prefix, way):
    app, options, start = create_app(model, token="sesame"), {"root_path": prefix}, prefix
    if way == "mounted":
        inner, app, options = app, FastAPI(), {}
        app.mount(prefix, inner)
    if way == "stripped by a proxy" and prefix != "/health":
        app.root_path, options, start = prefix, {}, ""

    async def main():
        async with connected(app, **options) as client:
            assert (await client.get(f"{start}/health")).json() == {"status": "ok"}
            for path in ("/", "/model", "/metrics", "/docs", "/openapi.json", "/model/health", "/health/model"):
                assert (await client.get(start + path)).status_code == 401
            assert (await client.get(f"{start}/model?/health")).status_code == 401
            assert (await client.post(f"{start}/detect")).status_code == 401
            client.headers["Authorization"] = "Bearer sesame"
            assert f"'{prefix}/openapi.json'" in (await client.get(f"{start}/docs")).text
            assert (await client.get(f"{start}/openapi.json")).json()["servers"] == [{"url": prefix}]

    asyncio.run(main())


def test_a_websocket_that_is_added_to_the_app_is_guarded_too(model):
    app = create_app(model, token="sesame")

    @app.websocket("/live")
    async def live(socket: WebSocket):
        await socket.accept()

    async def first_message(headers):
        incoming, outgoing = asyncio.Queue(), asyncio.Queue()
        incoming.put_nowait({"type": "websocket.connect"})
        scope = {"type": "websocket", "path": "/live", "headers": headers, "query_string": b""}
        await app(scope, incoming.get, outgoing.put)
        return outgoing.get_nowait()["type"]

    assert asyncio.run(first_message([])) == "websocket.close"
    assert asyncio.run(first_message([(b"authorization", b"Bearer sesame")])) == "websocket.accept"


@pytest.mark.parametrize("time", [None, "t"], ids=["table", "series"])
def test_a_record_without_an_optional_field_scores_the_same_alone_and_in_company(time):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"t": range(400), "flow": random.normal(50, 2, 400), "tip": random.normal(5, 1, 400)})
    rows = rows.with_columns(tip=pl.when(pl.col("t") % 3 > 0).then("tip"))
    model = offbeat.fit(rows if time else rows.drop("t"), "gaussian", time=time)
    lacking, full = {"t": 400, "flow": 51.0}, {"t": 401, "flow": 49.0, "tip": 5.0}
    expected = model.detect([lacking | {"tip": None}, full]).to_dicts()

    async def answer(records):
        async with connected(create_app(model)) as client:
            schema = (await client.get("/openapi.json")).json()["paths"]["/detect"]["post"]["requestBody"]
            assert "tip" not in schema["content"]["application/json"]["schema"]["items"]["required"]
            return (await client.post("/detect", json=records)).json()

    assert_same(asyncio.run(answer([lacking])), expected[:1])
    assert_same(asyncio.run(answer([lacking, full])), expected)
    assert '"flow"' in asyncio.run(answer([{"t": 400, "tip": 5.0}]))["detail"]


def test_reasons_found_a_slice_at_a_time_are_those_of_the_whole(model, series, monkeypatch):
    monkeypatch.setattr(streams, "SLICE_ROWS", 30)
    spikes = readings("a", 300, 200).with_columns(pl.col("flow") + 90 * (pl.col("t") % 70 == 0))
    for own, rows in ((model, labelled(200)), (series, spikes)):
        stream, expected = own.stream(), own.detect(rows)
        assert expected["is_anomaly"][30:].any()
        assert stream.results(stream.read(rows)).equals(expected)
