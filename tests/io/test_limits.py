"""Small inputs that would fill the memory are refused, or read in little of it."""

import gzip
import io
import json
import struct
from datetime import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import offbeat
from offbeat.io import batches, delimited, limits, parquet
from offbeat.io.read import read_batches, read_table

WIDE = ",".join(f"c{j}" for j in range(1000)) + "\n" + ("1," * 999 + "1\n") * 3


def npy(shape, dtype):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"shape": shape, "descr": dtype, "fortran_order": False})
    return file.getvalue()


REFUSED = {
    "lists.jsonl": ('{"a": ' + "[" * 33 + "]" * 33 + "}", "32 levels"),
    "records.json": ("[" + '{"a": ' * 300 + "1" + "}" * 300 + "]", "32 levels"),
    "deeper.jsonl": ('{"a": ' + "[" * 100_000, "32 levels"),
    "sparse.jsonl": ("".join(f'{{"k{i}": 1}}\n' for i in range(5000)), "share hardly any"),
    "nested-sparse.jsonl": (
        "".join(f'{{"o{i % 30}": {{"k{i}": 1}}}}\n' for i in range(3000)),
        "share hardly any",
    ),
    "long-name.jsonl": (json.dumps({"k" * 2000: {"a": 1}}), "1,000 characters"),
    "short-rows.csv": (WIDE + WIDE.partition("\n")[2] * 33 + "1\n" * 100_000, "far fewer cells"),
    "wide.csv": ("a," * 30_000 + "\n" + "1," * 30_000, "20,000"),
    "wider.csv": ("a,b\n" + "," * 600_000, "20,000"),
    "wide-later.csv": ("a,b\n" + "1,2\n" * 400 + "1," * 600_000, "line 402"),
    "huge.npy": (npy((10**12, 8), "<f8"), "npy"),
    "no-bytes.npy": (npy((10**12,), "|V0"), "npy"),
    "no-rows.npy": (npy((0, 10**9), "<f8"), "20,000"),
    "huge.idx": (struct.pack(">4B3I", 0, 0, 8, 3, 2**31, 2**31, 2**31), "IDX"),
    "no-rows.idx": (struct.pack(">4B2I", 0, 0, 8, 2, 0, 2**31), "20,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_file_and_the_limit(tmp_path, name):
    content, message = REFUSED[name]
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(offbeat.OffbeatError, match=message) as raised:
        read_table(tmp_path / name)
    assert name in str(raised.value)


def test_nesting_in_python():
    loop, deep = [], 1
    loop += [loop, loop]
    for _ in range(31):
        deep = [deep]
    assert read_table([{"a": deep}]).frame["a"].to_list() == [json.dumps(deep)]
    for data in ([{"a": [deep]}], [{"a": loop}], {"a": [loop]}):
        with pytest.raises(offbeat.OffbeatError, match="32 levels"):
            read_table(data)


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize("cell", ["2", '"a\n\nb"'])
def test_blank_lines_never_reach_the_parser(tmp_path, monkeypatch, blank, cell):
    def counted(text, *rest):
        assert text.count("\n") < 10
        return parse(text, *rest)

    parse = delimited._read_strictly
    monkeypatch.setattr(delimited, "_read_strictly", counted)
    (tmp_path / "a.csv").write_bytes((WIDE + blank * 50_000 + cell + ",2" * 999 + "\n" + blank * 9).encode())
    table = read_table(tmp_path / "a.csv")
    assert table.frame["c0"].to_list() == ["1", "1", "1", cell.strip('"')]
    assert "50,000 empty row" in table.notices[0]


@pytest.mark.parametrize(
    ("name", "start", "filling"),
    [("a.npy.gz", npy((10**6,), "|u1"), b"\0"), ("a.json.gz", b"[", b" "), ("a.csv.gz", b"a\n", b"1\n")],
)
def test_gzip_bombs(tmp_path, monkeypatch, name, start, filling):
    monkeypatch.setattr(limits, "FREE_UNPACKED", 1000)
    monkeypatch.setattr(limits, "FREE_JSON", 1000)
    monkeypatch.setattr(limits, "FREE_TABLE", 1000)
    (tmp_path / name).write_bytes(gzip.compress(start + filling * 10**6))
    with pytest.raises(offbeat.OffbeatError, match="times its size"):
        read_table(tmp_path / name)


def test_parquet_bombs(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_TABLE", 1000)
    columns = [pl.repeat(1, 10**6), pl.repeat("x" * 10_000, 2000), pl.repeat(1, 10**6).implode()]
    for column in columns:
        pl.select(a=column).write_parquet(tmp_path / "a.parquet", row_group_size=10**6)
        with pytest.raises(offbeat.OffbeatError, match="times its size"):
            read_table(tmp_path / "a.parquet")


def test_one_large_row_group_is_streamed_with_the_same_types(tmp_path, monkeypatch):
    row = {"x": 1.5, "s": "é", "at": datetime(2024, 1, 1), "d": Decimal("1.25"), "l": [1, 2], "o": {"p": 1}, "no": None}
    frame = pl.DataFrame([row] * 1000).with_columns(
        n=pl.int_range(1000),
        kind=pl.lit("a", pl.Enum(["b", "a"])),
        word=pl.lit("a", pl.Categorical),
        zoned=pl.col("at").dt.replace_time_zone("Asia/Tokyo"),
    )
    frame.write_parquet(tmp_path / "a[1].parquet")
    monkeypatch.setattr(batches, "PARQUET_CELLS", 1200)
    monkeypatch.delattr(pl.LazyFrame, "slice")  # each would decode the whole group
    parts = [table.frame for table in read_batches(tmp_path / "a[1].parquet")]
    monkeypatch.undo()
    assert [len(part) for part in parts] == [100] * 10
    assert pl.concat(parts).schema == frame.schema
    assert pl.concat(parts).equals(frame)


def test_a_type_that_only_polars_reads(tmp_path, monkeypatch):
    frame = pl.DataFrame({"id": [2**70] * 100})
    frame.write_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(batches, "PARQUET_CELLS", 10)
    assert read_table(tmp_path / "a.parquet").frame.equals(frame)


def repeated(value, count=3000):
    """Short values first, so that they are no guide to the rest."""
    codes = np.minimum(np.arange(count) // 100, 1).astype("int32")
    return pa.DictionaryArray.from_arrays(codes, [value[:1], value])


LONG = repeated("a" * 10_000)
REPEATS = {
    "binary": repeated(b"a" * 10_000),
    "record": pa.StructArray.from_arrays([pa.array([1] * 3000), LONG], ["n", "text"]),
    "list": pa.ListArray.from_arrays(np.arange(3001, dtype="int32"), LONG),
    "map": pa.MapArray.from_arrays(np.arange(3001, dtype="int32"), pa.array([1] * 3000), LONG),
    "fixed": pa.array([b"a" * 10_000] * 3000, pa.binary(10_000)),
}


@pytest.mark.parametrize("name", REPEATS)
@pytest.mark.parametrize("cells", [1000, 10**6])
@pytest.mark.parametrize("store_schema", [False, True])
def test_parquet_that_repeats_a_long_value(tmp_path, monkeypatch, name, cells, store_schema):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"c": REPEATS[name]}), path, store_schema=store_schema, compression="zstd", write_statistics=False
    )
    monkeypatch.setattr(batches, "PARQUET_CELLS", cells)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 2_000_000)
    heights = [table.frame.height for table in read_batches(path)]
    assert sum(heights) == 3000
    assert max(heights) < 250
    monkeypatch.setattr(limits, "FREE_TABLE", 1000)
    with pytest.raises(offbeat.OffbeatError, match="times its size"):
        read_table(path)
