"""Stray quotes lose no row, and real quoted cells stay whole, wherever a file is cut into chunks."""

import csv
import io
import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offbeat
from offbeat.io import chunks
from offbeat.io.chunks import text_chunks
from offbeat.io.delimited import delimited_batches
from offbeat.io.read import checked, joined, read_table
from offbeat.io.table import Table


def read(text, size=None, **options):
    """The table in `text`, of which the first line and record come at once, and then `size` bytes at a time."""
    data = text.encode()
    starts = [0, *range(60, len(data), size or len(data))]
    pieces = [(data[start:end], end is None) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    blank = Table(pl.DataFrame(), "a.csv", options=options)
    return joined(
        checked(delimited_batches(text_chunks(iter(pieces if size else [(data, True)]), blank, quoted=True), blank, ()))
    )


def plain(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


STRAYS = {
    "ditto marks": {20: '"', 40: '"'},
    "in the first rows": {0: '"', 3: '"'},
    "in neighbouring rows": {20: '"', 21: '"'},
    "an odd number": {20: '"', 21: '"', 30: '"'},
    "one": {20: '"'},
    "in the last row": {20: '"', 59: '"'},
    "ditto, then inches": {20: '"', 40: '5"'},
    "inches": {20: '5" nail', 40: '7" nail'},
    "inches at the end": {20: 'nail 5"', 22: 'nail 7"'},
    "never closed": {20: '"sic', 40: 'nail 7"'},
    "a nickname": {20: '"Big" Joe', 40: '"Big" Joe'},
    "after a space": {20: ' "', 40: ' "'},
}


@pytest.mark.parametrize("name", STRAYS)
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(("separator", "end"), [(",", "\n"), (";", "\r\n")])
def test_stray_quotes_are_text(name, column, separator, end):
    rows = [[str(i), f"{i}.5"] for i in range(60)]
    for i, row in enumerate(rows):
        row.insert(column, STRAYS[name].get(i, "ok"))
    text = plain([["a", "b", "c"], *rows], separator, end)
    for size in (None, 97):
        assert read(text, size).frame.rows() == list(map(tuple, rows))


def test_the_first_stray_quote_is_named():
    table = read("a,b\n" + "1,x\n" * 4 + '2,"\n3,y\n4,"\n5,z\n')
    assert len(table.notices) == 1
    assert table.notices[0].startswith("Read 2 stray quote(s) in a.csv as text, the first in line 6.")


def test_ditto_marks_side_by_side_and_beside_quoted_cells():
    text = 'n,a,b,c\n1,x,y,z\n2,",",z\n3,",","\n4,"p,q",y,z\n5,",y,"r"\n6,x,",",z\n'
    assert read(text).frame.rows()[1:] == [
        ("2", '"', '"', "z"),
        ("3", '"', '"', '"'),
        ("4", "p,q", "y", "z"),
        ("5", '"', "y", "r"),
        ("6", "x", ",", "z"),
    ]


def test_ditto_marks_among_words():
    rows = [["Ann", "Rome"], ["Bo", '"'], ["Cy", "Oslo"], ["Di", '"'], ["Ed", "Bern"]]
    assert read(plain([["name", "city"], *rows])).frame.rows() == list(map(tuple, rows))


def test_a_stray_quote_before_more_text_than_a_cell_may_hold(tmp_path):
    (tmp_path / "a.csv").write_text('a;b\n1;"\n' + "2;some words\n" * 20_000)
    assert read_table(tmp_path / "a.csv").frame.shape == (20_001, 2)


def test_a_cell_that_may_hold_a_row_is_kept_and_mentioned():
    table = read('a,b\n1,x\n2,"see\n3,this"\n4,y\n')
    assert table.frame["b"].to_list() == ["x", "see\n3,this", "y"]
    assert "line 3" in table.notices[0]
    assert "line 3" in read('a,b,c\n1,x,2\n2,"see,3\n3,this",4\n4,y,5\n').notices[0]
    assert read('a,b\n1,x\n2,"High St\nLondon, UK"\n4,y\n').notices == []


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("column", range(3))
def test_real_cells_of_several_lines(quoting, column):
    cells = [
        "12 High St\nLondon, UK",
        "\nafter a break",
        "Dear Sir,\n\nwell, yes, no\nBye",
        'a\n"b"\n',
        ",",
        ",\n,",
        "ok",
    ]
    rows = [[str(i), f"{i}.5"] for i in range(60)]
    for row, cell in zip(rows, ["ok"] * 6 + random.Random(0).choices(cells, k=54), strict=True):
        row.insert(column, cell)
    csv.writer(file := io.StringIO(), quoting=quoting, lineterminator="\n").writerows([["a", "b", "c"], *rows])
    for size in (None, 53):
        assert read(file.getvalue(), size).frame.rows() == list(map(tuple, rows))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text('ab ,"\n;', min_size=1, max_size=12), min_size=1, max_size=12), st.integers(5, 60))
def test_what_the_csv_module_writes_comes_back(cells, size):
    rows = [(str(i), cell, "2.5") for i, cell in enumerate(["ok"] * 8 + cells)]
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([("a", "b", "c"), *rows])
    assert read(file.getvalue(), size).frame.rows() == rows


def shop(count=120):
    return [[str(i), f"{i}.5", "ok"] for i in range(count)]


@pytest.mark.parametrize("first", [0, 10])
@pytest.mark.parametrize("apart", [3, 20, 90])
@pytest.mark.parametrize("opening", ['"big', '"big, red', '"'])
@pytest.mark.parametrize("is_ragged", [False, True])
def test_strays_in_lines_of_other_widths(first, apart, opening, is_ragged):
    rows = [[*row, "new" if i % 3 == 1 else None] if is_ragged else row for i, row in enumerate(shop())]
    if is_ragged and "," in opening:
        rows[first][3] = "new"
    rows[first][2], rows[first + apart][2] = opening, 'nail 5"'
    text = plain([list("abcd")[: len(rows[0])], *(filter(None, row) for row in rows)])
    for size in (None, 97):
        assert read(text, size).frame.rows() == list(map(tuple, rows))


@pytest.mark.parametrize("row", [-1, -2, -3])
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_stray_quote_near_the_end(row, column, end):
    rows = shop()
    rows[row][column] = '"big'
    assert read(plain([list("abc"), *rows]).rstrip() + end).frame.rows() == list(map(tuple, rows))


def test_the_layout_is_found_in_spite_of_quotes():
    assert read('a,b\n"big, red,318\n' + "bolt,595\n" * 20).frame.row(0) == ('"big, red', "318")
    assert read('1,"High St\nLeeds",2,3,4\n' * 20).frame.rows() == [("1", "High St\nLeeds", "2", "3", "4")] * 20
    assert read('1,"1,2\n3,4",2,3,4\n' * 20).frame.rows() == [("1", "1,2\n3,4", "2", "3", "4")] * 20


def test_ditto_marks_in_different_columns():
    for first, second in [(0, 2), (2, 0), (1, 2)]:
        rows = shop()
        rows[10][first] = rows[12][second] = '"'
        assert read(plain([list("abc"), *rows])).frame.rows() == list(map(tuple, rows))


PASTED = [
    "Order:\n2, 9.99, widget\n10, 4.50, bolt\n30, 12.00, nut 5",
    "see rows:\n1,99.5,ok\n2,101.2,ok\n3,100.1,fine\n4,98.0,good",
    "see rows:\n1,99.5,took 4\n2,101.2,took 7\n3,100.1,took 9",
    "\n1,99.5,ok\n2,101.2,ok\n3,100.1,fine\n4,98.0,good\n",
    "Order\nwidget,2,9.99\nbolt,1,4.5\nnut,7,0.1\n",
    "Trace\n" + "2024-01-01 10:00:00,123 INFO a,b\n" * 80,
    "items\n" + "12, 3.5, High Street\n" * 80 + "end",
    "1,2,3\n" * 80 + "4,5,6",
]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("cell", PASTED, ids=range(len(PASTED)))
def test_pasted_lines_stay_one_cell_and_are_mentioned(quoting, column, cell):
    rows = [row[:2] for row in shop()]
    for i, row in enumerate(rows):
        row.insert(column, cell if i == 10 else "ok")
    csv.writer(file := io.StringIO(), quoting=quoting).writerows([list("abc"), *rows])
    table = read(file.getvalue())
    assert table.frame.rows() == list(map(tuple, rows))
    assert f"line 12 ({cell.count(chr(10)) + 1} lines)" in table.notices[0]


def test_a_file_that_quotes_all_text_has_no_stray_pairs():
    rows = [(i, i + 0.5, "see\n" + "1,2.5,ok\n" * 80 + "2,3.5,nail 5" if i == 9 else "ok") for i in range(30)]
    csv.writer(file := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows([list("abc"), *rows])
    assert read(file.getvalue()).frame["c"].to_list() == [row[2] for row in rows]


def test_short_rows_never_vanish_unmentioned():
    table = read("a,b,c,d\n" + "1,x,y,z\n" * 9 + '2,"big\n3,red"\n4,x\n')
    assert "line 11 (2 lines)" in table.notices[0]


@pytest.mark.parametrize("apart", [1, 90])
def test_the_option_settles_it(apart):
    rows = shop()
    rows[10][2], rows[10 + apart][2] = '"big', 'red"'
    text = plain([list("abc"), *rows])
    assert read(text, 97, quotes="one-line").frame.rows() == list(map(tuple, rows))
    standard = read(text, 97, quotes="standard")
    assert standard.frame.rows() == list(map(tuple, csv.reader(io.StringIO(text))))[1:]
    assert standard.notices == []


def test_leading_spaces_stay_whatever_other_cells_hold():
    text = 'n,note\n1,  indented\n2,"he said, ""no"""\n3, "a, b" \n4,5" nail,\n5, x\n'
    assert read(text).frame["note"].to_list() == ["  indented", 'he said, "no"', "a, b", '5" nail', " x"]


def test_a_ditto_mark_holds_a_pipe_up_for_one_line():
    def arriving():
        yield from ((line, False) for line in [b"a,b\n1,x\n", b'2,"\n', b"3,y\n"])
        raise AssertionError("waited for more")

    blank = Table(pl.DataFrame(), live=True)
    tables = checked(delimited_batches(text_chunks(arriving(), blank, quoted=True), blank, ["a"], piped=True))
    assert [next(tables).frame["b"].to_list() for _ in range(2)] == [["x"], ['"', "y"]]


def test_an_open_quote_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(chunks, "LONGEST_RECORD", 500)
    with pytest.raises(offbeat.OffbeatError, match="line 22: a record is longer"):
        read("a,b\n" + "1,x\n" * 20 + '2,"so\n' + "on and on\n" * 200, 100)


def test_lone_returns_end_lines_in_every_chunk():
    assert read("a,b\r" + "1,2\r" * 100, 50).frame.rows() == [("1", "2")] * 100
