"""Records may leave fields out, lose no value, and score the same however they fall into batches."""

import json
import os
from datetime import UTC, datetime

import numpy as np
import pytest

import offbeat
from offbeat.io import chunks, records
from offbeat.io.batches import parse_json
from offbeat.io.read import read_table

USUAL = {"amount": 100, "discount": 5, "device": {"os": "a", "load": 1}}


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    rows = [
        {
            "amount": random.normal(100, 10),
            "device": {"load": random.normal(1)} | ({"os": "ab"[i % 2]} if i % 5 else {}),
        }
        | ({} if i % 3 else {"discount": random.normal(5)})
        for i in range(300)
    ]
    return offbeat.fit(rows, "gaussian")


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="a.jsonl"):
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return tmp_path / name

    return save


def in_batches(model, data):
    return np.r_[*(part.scores for part in model.batches(data))]


def test_an_optional_field_may_be_absent_from_every_record(fitted, saved, tmp_path):
    fitted.save(tmp_path / "m.offbeat")
    model = offbeat.load(tmp_path / "m.offbeat")
    bare = {"amount": 100, "device": {"load": 1}}
    expected = model.score([USUAL, bare])[1:]
    for data in (bare, [bare], saved([bare])):
        assert model.score(data) == pytest.approx(expected)
    (tmp_path / "a.csv").write_text("amount,device.load\n100,1\n")
    with pytest.raises(offbeat.MissingColumnError, match="discount"):
        model.score(tmp_path / "a.csv")


def test_files_may_differ_in_optional_and_extra_fields(fitted, saved):
    rows = [{"amount": 90, "device": {"load": 1}}, USUAL, USUAL | {"note": "x"}]
    files = [saved([row], f"{i}.jsonl") for i, row in enumerate(rows)]
    assert fitted.score(files) == pytest.approx(fitted.score(rows))
    assert in_batches(fitted, files) == pytest.approx(fitted.score(rows))
    model = offbeat.fit([saved(rows[:1] * 9), *files], "gaussian")
    assert model.schema.optional == ["device.os", "discount", "note"]


@pytest.mark.parametrize("score", [in_batches, offbeat.Model.score])
def test_a_file_must_have_a_field_that_was_never_empty(fitted, saved, monkeypatch, score):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100)
    lacking = saved([{"device": {"load": 1}}] * 20, "b.jsonl")
    for data in (lacking, [saved([USUAL]), lacking], [lacking, saved([USUAL])]):
        with pytest.raises(offbeat.MissingColumnError, match=r'b\.jsonl lacks the column "amount"'):
            score(fitted, data)


ODD = [
    {},
    {"trace": "x"},
    {"amount": 100},
    USUAL | {"device": {"v": 1}},
    USUAL | {"device": {}},
    USUAL | {"device": None},
    USUAL | {"device": "phone"},
    USUAL | {"amount": [1, 2]},
    USUAL | {"amount": {"value": 1}},
    USUAL | {"amount": "n/a"},
]


@pytest.mark.parametrize("rows", [[USUAL, *ODD], *([odd, USUAL] for odd in ODD)])
def test_a_batch_for_each_record_scores_as_the_whole(fitted, saved, monkeypatch, rows):
    expected = fitted.score(rows)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2)
    assert in_batches(fitted, saved(rows)) == pytest.approx(expected)


def test_a_live_pipe_is_answered_line_by_line_and_outlasts_faults(fitted, monkeypatch):
    monkeypatch.delattr("select.select")  # Windows has none for pipes
    output, feed = os.pipe()
    with os.fdopen(output) as stdin, os.fdopen(feed, "w") as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        answers = fitted.batches("-")

        def answer(line):
            print(line, file=pipe, flush=True)
            return next(answers)

        assert not answer(json.dumps(USUAL)).flagged.any()
        assert answer('{"discount": 5}').flagged.tolist() == [True]
        for faulty in ('{"amount": ', "5", '{"a": ' + "[" * 50 + "]" * 50 + "}"):
            found = answer(faulty)
            assert (found.flagged.tolist(), "faulty line" in found.notices[0]) == ([True], True)
        assert not answer(json.dumps(USUAL)).flagged.any()
        pipe.close()
        assert list(answers) == []


def test_a_repeated_key_loses_no_value(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1, "b": 2, "a": 3, "b": 2}\n')
    table = read_table(tmp_path / "a.jsonl")
    assert table.frame.to_dicts() == [{"a": 3, "b": 2, "a (2)": 1}]
    assert '"a"' in table.notices[0]
    with pytest.raises(offbeat.OffbeatError, match='different values for "a"'):
        parse_json('{"a": 1, "a": 3}', "the request")
    assert read_table([{1: "x", "1": "y"}]).frame.rows() == [("x", "y")]


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        ([2**53, 0.5], [2.0**53, 0.5]),
        ([10**40, 1], [str(10**40), "1"]),
        ([[True], [1]], ["[true]", "[1]"]),
        ([[{"a": 1}], [{"a": 2}]], [[{"a": 1}], [{"a": 2}]]),
        (
            [datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)],
            ["2020-01-01 00:00:00", "2020-01-01 00:00:00+00:00"],
        ),
    ],
)
def test_values_that_share_no_type_are_kept_as_text(values, kept):
    assert read_table([{"x": value} for value in values]).frame["x"].to_list() == kept


def test_sparse_lines_come_in_smaller_batches(saved, monkeypatch):
    rows = [{"n": i, f"k{i % 20}": 1} for i in range(200)]
    expected = read_table(rows).frame
    monkeypatch.setattr(records, "MOST_EMPTY_CELLS", 1000)
    assert read_table(saved(rows)).frame.equals(expected)
    with pytest.raises(offbeat.OffbeatError, match="1,000 cells empty"):
        read_table(rows)


@pytest.mark.parametrize("form", ["{}", "[{}]"])
def test_json_numbers_that_a_float_would_round_are_text(tmp_path, form):
    long = ["12345678901234567.89", "1.000000000000000001", "-99999999999999.99", "0.00123456789012345678"]
    floats = ["0.10000000000000001", "0.30000000000000004", "1.500000000000000000000", "1.000000000000000056e-01"]
    for number, value in [*zip(long, long, strict=True), *zip(floats, map(float, floats), strict=True)]:
        (tmp_path / "a.json").write_text(form.format(f'{{"a": {number}, "b": 0.10000000000000001}}'))
        assert read_table(tmp_path / "a.json").frame.rows() == [(value, 0.1)]
