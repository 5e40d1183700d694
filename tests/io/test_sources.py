"""What is data and what is not: indexes, names of columns, names of files, and data in parts."""

import sqlite3
from collections import namedtuple
from dataclasses import make_dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

import offbeat
from offbeat.encoders.schema import Schema
from offbeat.io import iterators
from offbeat.io.pictures import pixels
from offbeat.io.read import read_table

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"amount": RANDOM.normal(100, 10, 200), "fee": RANDOM.normal(2, 0.2, 200)})
SWAPPED = FRAME[["fee", "amount"]]
LABELS = np.sort(RANDOM.integers(0, 400, 200))
INDEXES = {
    "plain": pd.Index(LABELS),
    "named": pd.Index(LABELS, name="customer"),
    "words": pd.Index([f"k{label % 3}" for label in LABELS]),
    "levels": pd.MultiIndex.from_arrays([LABELS % 3, LABELS]),
    "times": pd.date_range("2024-01-01", periods=200, freq="7h"),
}


@pytest.fixture(scope="module")
def fitted():
    return offbeat.fit(FRAME, "gaussian")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", INDEXES)
def test_a_saved_index_is_carried_and_not_scored(fitted, kind):
    frame = FRAME.set_index(INDEXES[kind])
    frame.to_parquet("a.parquet")
    frame.to_csv("a.csv")
    forms = ["a.parquet", pa.table(frame)]
    if kind != "named":  # elsewhere, nothing tells a named index from a column
        forms += ["a.csv", pl.read_parquet("a.parquet"), pd.read_csv("a.csv")]
    for data in forms:
        model = offbeat.fit(data, "gaussian")
        assert model.schema.names == ["amount", "fee"]
        assert model.read(data).frame.width == 2 + frame.index.nlevels
        assert model.score(FRAME.to_numpy()) == pytest.approx(fitted.score(FRAME))
    assert offbeat.fit(FRAME.to_numpy(), "gaussian").score("a.parquet") == pytest.approx(fitted.score(FRAME))


def test_a_measurement_without_a_heading_is_no_index():
    FRAME.rename(columns={"amount": ""}).to_csv("a.csv", index=False)
    assert offbeat.fit("a.csv", "gaussian").schema.names == ["column_1", "fee"]


def test_a_model_that_scores_an_index_still_reads_it():
    FRAME.set_index(INDEXES["plain"]).to_parquet("a.parquet")
    columns = offbeat.fit("a.parquet", "gaussian", types={"__index_level_0__": "number"}).schema.columns
    assert Schema(columns, True, None).read(read_table("a.parquet")).values[:, 2].tolist() == LABELS.tolist()


@pytest.mark.parametrize("name", [None, "when"])
def test_a_saved_index_can_be_the_time(name):
    frame = FRAME.set_index(INDEXES["times"].rename(name))
    frame.to_parquet("a.parquet")
    frame.to_csv("a.csv")
    forms = [frame, "a.parquet", "a.csv"]
    models = [offbeat.fit(data, "gaussian", time=name or "index") for data in forms]
    for model in models:
        for data in forms:
            assert model.score(data) == pytest.approx(models[0].score(frame))


def test_an_index_does_not_stand_in_for_the_column_of_an_array():
    model = offbeat.fit(FRAME[["fee"]].to_numpy(), "gaussian")
    assert model.score(FRAME[["fee"]].set_index(INDEXES["times"])) == pytest.approx(model.score(FRAME[["fee"]]))


def test_files_may_differ_in_having_an_index(fitted):
    FRAME[:100].to_parquet("1.parquet")
    FRAME[100:].set_index(INDEXES["plain"][100:]).to_parquet("2.parquet")
    assert offbeat.fit("?.parquet", "gaussian").score(FRAME) == pytest.approx(fitted.score(FRAME))


@pytest.fixture
def query():
    link = sqlite3.connect(":memory:")
    FRAME.to_sql("t", link, index=False)

    def run(factory=None):
        link.row_factory = factory
        return link.execute("select fee, amount from t")

    yield run
    link.close()


Pair, Payment = namedtuple("Pair", "fee amount"), make_dataclass("Payment", ["fee", "amount"])
NAMED = {
    "cursor": lambda query: query(),
    "cursor of rows": lambda query: query(sqlite3.Row),
    "cursor of dictionaries": lambda query: query(lambda _, row: Pair(*row)._asdict()),
    "cursor of objects": lambda query: query(lambda _, row: Payment(*row)),
    "rows": lambda query: query(sqlite3.Row).fetchall(),
    "named tuples": lambda query: [Pair(*row) for row in query()],
    "dataclasses": lambda query: (Payment(*row) for row in query()),
    "itertuples": lambda _: SWAPPED.itertuples(),
    "iterrows": lambda _: [row for _, row in SWAPPED.iterrows()],
    "pandas chunks": lambda query: pd.read_sql("select fee, amount from t", query().connection, chunksize=30),
    "list of frames": lambda _: [FRAME[:50], SWAPPED[50:50], pl.DataFrame(SWAPPED[50:])],
    "polars slices": lambda _: pl.DataFrame(SWAPPED).iter_slices(30),
    "arrow batches": lambda _: pa.table(SWAPPED).to_batches(30),
    "arrow reader": lambda _: pa.table(SWAPPED).to_reader(30),
    "pages of records": lambda _: (part.to_dicts() for part in pl.DataFrame(SWAPPED).iter_slices(30)),
}


@pytest.mark.parametrize("name", NAMED)
def test_rows_and_parts_are_one_table_matched_by_name(fitted, query, monkeypatch, name):
    monkeypatch.setattr(iterators, "BATCH_CELLS", 60)
    monkeypatch.setattr(iterators, "FIRST_ROWS", 10)
    expected = fitted.score(FRAME)
    assert fitted.score(NAMED[name](query)) == pytest.approx(expected)
    assert np.r_[*(part.scores for part in fitted.batches(NAMED[name](query)))] == pytest.approx(expected)
    assert offbeat.fit(NAMED[name](query), "gaussian").score(FRAME) == pytest.approx(expected)


def test_one_row_and_no_rows(fitted, query):
    for row in (query(sqlite3.Row).fetchone(), Pair(*query().fetchone()), Payment(*query().fetchone())):
        assert fitted.score(row) == pytest.approx(fitted.score(FRAME[:1]))
    with pytest.raises(offbeat.OffbeatError, match="no rows"):
        fitted.score(query().connection.cursor())
    assert read_table([{"a": Decimal("NaN")}, {"a": Decimal("1.5")}]).frame["a"].to_list() == ["NaN", "1.5"]


def test_sqlalchemy(fitted):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as link:
        FRAME.to_sql("t", link, index=False)
        for form in (lambda r: r, lambda r: r.all(), lambda r: r.mappings(), lambda r: r.mappings().all()):
            result = link.execute(sqlalchemy.text("select fee, amount from t"))
            assert fitted.score(form(result)) == pytest.approx(fitted.score(FRAME))
    engine.dispose()


def test_parts_are_taken_in_turn_and_keep_their_index(fitted):
    frame = FRAME.set_index(INDEXES["plain"])
    parts = iter([frame[:50], frame[50:120], frame[120:]])
    assert len(next(fitted.batches(parts)).scores) == 50
    assert fitted.detect(parts).index.equals(frame.index[50:])
    (found,) = fitted.batches(iter([frame[:50], frame[50:]]), fdr=0.5)
    assert found.frame().equals(fitted.detect(frame, fdr=0.5))
    with pytest.raises(offbeat.OffbeatError, match=r'parts .*"fee"'):
        fitted.score([frame, frame[["amount"]]])


def picture(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(RANDOM.integers(0, 255, (8, 8), np.uint8)).save(path)


@pytest.fixture
def logs():
    Path("logs/archive").mkdir(parents=True)
    for name in ("logs/1.csv", "logs/2.csv", "logs/app.1", "logs/archive/old.csv"):
        Path(name).write_text("amount\n1\n2\n")
    picture("shots/a.png")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["logs/1.csv", "logs/archive"], "archive is a folder"),
        (["logs/archive", "logs/1.csv", "logs/1.csv"], "archive is a folder"),
        (["logs/1.csv", "typo"], "Cannot read typo"),
        (["logs/app.1", "logs/app.2"], "Cannot read logs/app.2"),
        (["logs/1.csv", "shots"], "1.csv is a table, and shots holds pictures"),
        (["shots/a.png", "logs/1.csv"], "1.csv is a table"),
        (["shots", "typo"], "Cannot read typo"),
    ],
)
@pytest.mark.parametrize("form", [list, iter, lambda names: list(map(Path, names))])
def test_names_of_files_are_never_scored(logs, names, message, form):
    with pytest.raises(offbeat.OffbeatError, match=message):
        read_table(form(names))


def test_lists_globs_and_words(logs):
    assert read_table(["logs/1.csv", "logs/app.1"]).frame["amount"].to_list() == ["1", "2"] * 2
    assert read_table(Path("logs").glob("*.csv")).frame.height == 4
    table = read_table("logs/*")
    assert (table.frame.height, "archive" in table.notices[0]) == (6, True)
    assert (read_table("logs/**").frame.height, read_table("logs/**").notices) == (8, [])
    for words in (["logs", "shots", "logs"], ["red", "~5", "?", ""]):
        assert read_table(words).frame["column_1"].to_list() == words


@pytest.mark.parametrize(("name", "content"), [("3.csv", ""), ("3.csv", "amount,fee\n"), ("0.jsonl", "\n")])
def test_a_file_without_rows_is_mentioned(fitted, name, content):
    FRAME.to_csv("1.csv", index=False)
    Path(name).write_text(content)
    for notices in (fitted.examine("?.*").notices, [one for part in fitted.batches("?.*") for one in part.notices]):
        assert any(name in notice for notice in notices)


def test_an_empty_or_lost_part_of_a_folder():
    Path("set").mkdir()
    FRAME.to_parquet("set/0.parquet")
    Path("set/1.parquet").touch()
    assert "1.parquet" in read_table("set").notices[0]
    Path("set/2.parquet").symlink_to("gone")
    with pytest.raises(offbeat.OffbeatError, match=r"Cannot read set/2\.parquet"):
        read_table("set")


def test_several_folders_of_pictures():
    for name in ("test/bad/0.png", "test/good/0.png", "test/good/1.png", "more/good/0.png", "more/0.png"):
        picture(name)
    Path("test/licence.txt").touch()
    whole = read_table("test")
    for data in (["test/bad", "test/good"], "test/*", "test/*/", ["test/bad", "test/good/*.png"]):
        table = read_table(data)
        assert table.frame.equals(whole.frame)
        assert list(map(table.name, range(3))) == ["bad/0.png", "good/0.png", "good/1.png"]
    table = read_table(["test", "more"])
    assert table.frame["folder"].to_list() == ["bad", "good", "good", "more", "good"]
    assert list(map(table.name, range(5))) == table.frame["path"].to_list()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "PA"])
@pytest.mark.parametrize("side", [40, 1200])
def test_opacity_of_all_zero_is_ignored_at_any_size(mode, side):
    image = Image.new(mode, (side, side), {"RGBA": (200, 200, 200, 0), "LA": (200, 0), "P": 0, "PA": (0, 0)}[mode])
    if mode.startswith("P"):
        image.putpalette([200, 200, 200])
    items = [image]
    if mode == "P":
        image.info["transparency"] = 0
    if mode != "PA":
        image.save("a.png")
        items.append(Path("a.png"))
    for item in items:
        assert (pixels(item, 256)[..., :3] == 200).all()
        assert not pixels(item, 256)[..., 3:].any()


def test_one_faint_pixel_keeps_a_large_picture_transparent():
    image = Image.new("RGBA", (1200, 1200), (200, 200, 200, 0))
    image.putpixel((5, 5), (0, 0, 0, 1))
    assert pixels(image, 256)[..., 3].max() == 1


def test_a_partition_may_start_with_an_underscore(tmp_path):
    for folder in ("_date=a", "_date=b", "_temporary", ".date=c"):
        (tmp_path / folder).mkdir()
        pl.DataFrame({"x": [1]}).write_parquet(tmp_path / folder / "part.parquet")
    assert read_table(tmp_path).frame.to_dicts() == [{"x": 1, "_date": "a"}, {"x": 1, "_date": "b"}]
