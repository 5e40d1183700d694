"""Data that is read a batch at a time gives what it gives whole."""

import gzip
import json
import resource
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from samples import changed, cloud, labelled, payments, pump

import offbeat
from offbeat.cli import deliver
from offbeat.io import batches, chunks, sampling
from offbeat.io.read import read_batches, read_table
from offbeat.tally import Tally

COMMAND = [sys.executable, "-m", "offbeat"]
OPTIONS = {"false_alarm_rate": None, "fdr": None}
ROWS = changed(labelled(), 77, city='two\nlines, "quoted"\n').with_columns(
    pl.col("when").dt.to_string("%Y-%m-%d %H:%M:%S")
)
WRITERS = {
    "new.csv": lambda path: ROWS.write_csv(path),
    "semicolons.csv": lambda path: path.write_text(
        "Export\n\n" + ROWS.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n") + "Total;;1\r\n",
        "utf-8-sig",
    ),
    "new.csv.gz": lambda path: path.write_bytes(gzip.compress(ROWS.write_csv().encode())),
    "new.jsonl": lambda path: ROWS.write_ndjson(path),
    "new.parquet": lambda path: ROWS.write_parquet(path, row_group_size=70),
}


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 3001)
    monkeypatch.setattr(batches, "PARQUET_CELLS", 500)


def in_batches(model, data, **options):
    parts = list(model.batches(data, **options))
    assert len(parts) > 3
    return pl.concat([part.results for part in parts])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("rule", [{}, {"fdr": 0.2}])
def test_batches_equal_the_whole(model, small, tmp_path, name, rule):
    WRITERS[name](tmp_path / name)
    assert in_batches(model, tmp_path / name, **rule).equals(expected := model.detect(ROWS, **rule))
    assert expected["is_anomaly"].sum() > 20


@pytest.mark.parametrize("size", range(60, 140, 7))
def test_any_cut_leaves_the_records_whole(monkeypatch, tmp_path, size):
    cells = ["plain", '5" nail', '"a\n\nb"', '"say ""北京""\n"', '","', "é"]
    picks = np.random.default_rng(size).choice(cells, 80)
    (tmp_path / "a.csv").write_text("n,note\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(picks)), "utf-8")
    meant = dict(zip(cells, ["plain", '5" nail', "a\n\nb", 'say "北京"\n', ",", "é"], strict=True))
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    assert read_table(tmp_path / "a.csv", separator=",", header_row=1).frame["note"].to_list() == [
        meant[c] for c in picks
    ]


def test_globs_lists_and_partitioned_folders(model, tmp_path):
    rows = ROWS.with_columns(part=pl.int_range(600) // 50)
    for (part,), some in rows.partition_by("part", as_dict=True).items():
        some.select(some.columns[:: 1 - 2 * (part % 2)]).write_csv(
            tmp_path / f"day{part}.csv", separator=",;"[part % 2]
        )
    for data in (tmp_path / "day*.csv", [tmp_path / f"day{part}.csv" for part in range(12)]):
        assert in_batches(model, data).equals(model.detect(ROWS))
        assert model.detect(data).equals(model.detect(ROWS))
    for (city,), some in payments(300).partition_by("city", as_dict=True, include_key=False).items():
        (tmp_path / f"set/city={city}").mkdir(parents=True)
        some.write_parquet(tmp_path / f"set/city={city}/0.parquet")
    (tmp_path / "set/_SUCCESS").touch()
    assert np.array_equal(np.sort(model.score(tmp_path / "set")), np.sort(model.score(payments(300))))
    ROWS.drop("kind").write_csv(tmp_path / "day12.csv")
    with pytest.raises(offbeat.OffbeatError, match=r'day12.csv and .*"kind"'):
        model.detect(tmp_path / "day*.csv")
    with pytest.raises(offbeat.OffbeatError, match="among the input files"):
        deliver.check_outputs([], [tmp_path / "day*.csv"], tmp_path / "day99.csv")


def test_a_later_batch_cannot_silently_overturn_the_order_of_dates(small, tmp_path):
    def written(rows, form):
        return rows.with_columns(pl.col("when").dt.to_string(form + " %H:%M"))

    model = offbeat.fit(written(payments(1200), "%d/%m/%Y"))
    written(payments(700, first=500), "%m/%d/%Y").write_csv(tmp_path / "a.csv")  # from 17 January
    assert in_batches(model, tmp_path / "a.csv").equals(model.detect(payments(700, first=500)))
    written(payments(700), "%m/%d/%Y").write_csv(tmp_path / "a.csv")
    with pytest.raises(offbeat.OffbeatError, match="--dates"):
        in_batches(model, tmp_path / "a.csv")


def test_a_series_and_its_incidents_across_batches(small, tmp_path, capsys, monkeypatch):
    two = pl.concat([pump(3000, s).with_columns(unit=pl.lit(f"u{s}")) for s in (0, 1)]).sort("when")
    model, new = offbeat.fit(two[:2000], time="when", group="unit", false_alarm_rate=0.1), two[2000:]
    new.write_csv(tmp_path / "new.csv")
    tally, whole = Tally(model.calibration, model.stream().rule), model.examine(tmp_path / "new.csv")
    for found in model.batches(tmp_path / "new.csv"):
        tally.add(found)
    assert in_batches(model, tmp_path / "new.csv").equals(whole.results)
    assert tally.verdict() == whole.verdict()
    spans = [
        {(one["start"], one["peak"], one["end"]) for one in top}
        for top in (tally.incidents, whole.strongest_incidents(10))
    ]
    assert spans[0] == spans[1]

    new.reverse().write_csv(tmp_path / "new.csv")
    deliver.batches(model, tmp_path / "new.csv", tmp_path / "out.csv", OPTIONS)
    assert pl.read_csv(tmp_path / "out.csv")["anomaly_score"].reverse().to_numpy() == pytest.approx(whole.scores)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "json", "xlsx", "csv.gz"])
def test_written_batches_equal_the_whole(model, tmp_path, monkeypatch, suffix):
    changed(ROWS.with_columns(pl.col("balance").round().cast(int)), 590, balance="1.5", amount="oops").write_csv(
        tmp_path / "new.csv"
    )
    deliver.batches(model, tmp_path / "new.csv", tmp_path / f"whole.{suffix}", OPTIONS)
    with monkeypatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", 9000)
        deliver.batches(model, tmp_path / "new.csv", tmp_path / f"parts.{suffix}", OPTIONS)
    whole, parts = (read_table(tmp_path / f"{name}.{suffix}").frame for name in ("whole", "parts"))
    assert parts.equals(whole)
    assert (len(parts), parts["amount"][590], float(parts["balance"][590])) == (600, "oops", 1.5)


def test_files_that_are_spelt_differently_are_not_mixed(tmp_path):
    rows = (cloud(300, 2) + 20).select(pl.all().round(3))
    rows.write_csv(tmp_path / "1.csv")
    rows.write_csv(tmp_path / "2.csv", separator=";", decimal_comma=True)
    (tmp_path / "3.csv").touch()
    model = offbeat.fit(rows)
    assert np.array_equal(
        np.r_[*(found.scores for found in model.batches(tmp_path / "?.csv"))], np.tile(model.score(rows), 2)
    )
    with pytest.raises(offbeat.OffbeatError, match=r"2\.csv decimal commas"):
        model.score(tmp_path / "?.csv")


def test_a_typo_does_not_change_how_other_rows_are_read(monkeypatch, tmp_path):
    (tmp_path / "a.csv").write_text('x0,x1\n20.123,20.456\n"20,1",20.456\n20.123,20.456\n20.123,20.456\n')
    model = offbeat.fit(cloud(300, 2) + 20)
    for size in (20, 9999):
        monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
        scores = np.r_[*(found.scores for found in model.batches(tmp_path / "a.csv"))]
        assert np.array_equal(scores, model.score([[20.123, 20.456], [20.1, 20.456], *[[20.123, 20.456]] * 2]))


def test_dated_partitions_are_carried_but_not_scored(tmp_path):
    for i, folder in enumerate(["run=1/old/month=10", "run=1/old/month=11", "new/month=12"]):
        (tmp_path / folder).mkdir(parents=True)
        cloud(200, 2, i).write_parquet(tmp_path / folder / "0.parquet")
    model = offbeat.fit(tmp_path / "run=1/old")
    assert [column.name for column in model.schema.columns] == ["x0", "x1", "month"]
    assert model.detect(tmp_path / "new")["is_anomaly"].mean() < 0.05


def test_a_nested_field_that_comes_late_and_a_sample_of_machines(small, monkeypatch, tmp_path):
    records = [row | {"meta": {"p": 1} | ({"q": 2} if i == 199 else {})} for i, row in enumerate(cloud(200).to_dicts())]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    deliver.batches(offbeat.fit(cloud(99)), tmp_path / "a.jsonl", tmp_path / "b.parquet", OPTIONS)
    assert pl.read_parquet(tmp_path / "b.parquet")["meta"][-1] == {"p": 1, "q": 2}
    monkeypatch.setattr(sampling, "MOST_CELLS", 640)
    monkeypatch.setattr(sampling, "LEAST_ROWS", 1)
    pl.DataFrame({"unit": np.arange(6000) // 500}).write_parquet(tmp_path / "c.parquet")
    sample = sampling.sampled(
        read_batches(tmp_path / "c.parquet"), np.random.default_rng(0), stretches=True, groups=["unit"]
    )
    assert sample.frame["unit"].n_unique() == 12


def test_a_bad_line_midway_is_named_and_leaves_the_old_file(model, small, tmp_path):
    (tmp_path / "new.csv").write_text(
        payments(500).write_csv() + "1,2,3,4,5,6,7,8,9\n" + payments(9).write_csv(), "utf-8"
    )
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(offbeat.OffbeatError, match="line 502"):
        deliver.batches(model, tmp_path / "new.csv", tmp_path / "out.csv", OPTIONS)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("stretches", [False, True])
def test_a_sample_is_uniform_and_in_order(small, monkeypatch, tmp_path, stretches):
    monkeypatch.setattr(sampling, "MOST_CELLS", 320)
    monkeypatch.setattr(sampling, "LEAST_ROWS", 1)
    pl.DataFrame({"n": range(5000)}).write_parquet(tmp_path / "a.parquet")
    tables = list(read_batches(tmp_path / "a.parquet"))
    samples = [sampling.sampled(tables, np.random.default_rng(seed), stretches=stretches) for seed in range(60)]
    rows = samples[0].frame["n"].to_numpy()
    assert len(rows) == 320
    assert np.array_equal(rows, samples[0].positions)
    assert (np.diff(rows) > 0).all()
    assert ((np.diff(rows) > 1).sum() < 16) == stretches
    shares = np.bincount(np.concatenate([sample.positions for sample in samples]) // 1000) / (60 * 320)
    assert shares == pytest.approx(0.2, abs=0.04 if stretches else 0.01)
    payments(900).write_csv(tmp_path / "b.csv")
    assert "has 900 rows. Fitted on 45, a uniform sample" in offbeat.fit(tmp_path / "b.csv").notices[0]


@pytest.fixture
def piped(model, tmp_path):
    model.save(tmp_path / "m")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return lambda line, **options: subprocess.Popen(
        [*COMMAND, *line.split()], cwd=tmp_path, encoding="utf-8", **pipes, **options
    )


def test_an_open_pipe_is_answered_row_by_row(model, piped):
    rows = changed(payments(4), 2, fee=9000.0)
    header, *lines = rows.write_csv().splitlines(keepends=True)
    with piped("detect m -") as process:
        answers = []
        for line in [header + lines[0], *lines[1:]]:
            process.stdin.write(line)
            process.stdin.flush()
            answers += [process.stdout.readline() for _ in line.splitlines()]
        assert "Flagged 1 of 4" in process.communicate()[1]
    assert pl.read_csv("".join(answers).encode())["anomaly_score"].to_numpy() == pytest.approx(model.score(rows))
    with piped("detect m - --fdr 0.1") as process:
        assert "can be read only once" in process.communicate("")[1]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_kill_midway_leaves_only_the_old_file(piped, tmp_path, how):
    (tmp_path / "out.csv").write_text("old")
    with piped("detect m - -o out.csv") as process:
        process.stdin.write(payments(5000).write_csv())  # more than a pipe holds, so the reading has begun
        process.stdin.flush()
        process.send_signal(how)
        assert process.wait()
        assert "Traceback" not in process.stderr.read()
    assert {path.name for path in tmp_path.iterdir()} == {"m", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "old"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_old_file(model, piped, tmp_path, name):
    model.detect(ROWS)  # so that no kernel has to be written to the cache
    (tmp_path / name).write_text("old")
    with piped(
        f"detect m - -o {name}", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    ) as process:
        assert f"Error: Cannot write {name}" in process.communicate(ROWS.write_csv())[1]
    assert (process.returncode, (tmp_path / name).read_text(), len(list(tmp_path.iterdir()))) == (2, "old", 2)
