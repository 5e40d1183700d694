"""Rows in any Python collection keep their names, or are refused."""

import csv
import io
from collections import UserList, deque

import pandas as pd
import pytest

import offbeat
from offbeat.io.read import read_table

FRAME = pd.DataFrame({"b": [1.5, 2.5, 3.5], "a": [10, 20, 30]})
RECORDS = FRAME.to_dict("records")


@pytest.mark.parametrize("collect", [deque, UserList, lambda rows: dict(enumerate(rows)).values()])
def test_collections_are_read_like_lists(collect):
    for rows in (RECORDS, list(FRAME.itertuples(index=False)), [FRAME[:1], FRAME[1:]]):
        assert read_table(collect(rows), ["a", "b"]).frame.to_dicts() == RECORDS
    assert read_table(collect([(1, 2), (3, 4)])).frame.rows() == [(1, 2), (3, 4)]


@pytest.mark.parametrize("expected", [[], ["a", "b"]])
@pytest.mark.parametrize("collect", [lambda rows: rows, list, deque, lambda rows: map(tuple, rows)])
def test_a_first_row_of_headings_names_the_columns(collect, expected):
    table = read_table(collect(csv.reader(io.StringIO("b,a\n1.5,10\n\n2.5\n"))), expected)
    assert table.frame.to_dicts() == [{"b": "1.5", "a": "10"}, {"b": "2.5", "a": None}]


def test_rows_of_words():
    assert read_table(csv.reader(["city,name", "Rome,Ann"])).frame.to_dicts() == [{"city": "Rome", "name": "Ann"}]
    assert read_table([["Oslo", "Bo"], ["Rome", "Ann"]]).frame.height == 2
    assert read_table(csv.reader(["tcp,n/a", "udp,1", "udp,2"])).frame.height == 3
    with pytest.raises(offbeat.OffbeatError, match="Row 3"):
        read_table(csv.reader(["a,b", "1,2", "1,2,3"]))


def test_labelled_rows_and_groups_are_refused():
    for data in (FRAME.iterrows(), list(FRAME.iterrows()), FRAME.groupby("a"), FRAME.items(), enumerate(RECORDS)):
        with pytest.raises(offbeat.OffbeatError, match="pairs of a label"):
            read_table(data, ["a", "b"])
