"""The installed command, run as a user runs it."""

import json
import re
import subprocess
import sys

import polars as pl
import pytest
from samples import changed, labelled, payments

import offbeat

COMMAND = [sys.executable, "-m", "offbeat"]


@pytest.fixture
def run(tmp_path, model, fresh):
    model.save(tmp_path / "m.offbeat")
    changed(fresh, city="=Oslo\x1b[2J").write_csv(tmp_path / "new.csv")

    def call(line, **options):
        return subprocess.run([*COMMAND, *line.split()], cwd=tmp_path, capture_output=True, encoding="utf-8", **options)

    return call


def test_fit_detect_info(run, tmp_path):
    payments(600).write_csv(tmp_path / "normal.csv")
    fitted = run(
        "fit normal.csv -o own.offbeat --detector knn --set n_neighbors=3"
        " --ignore balance --type online=category --false-alarm-rate 0.05"
    )
    assert re.search(r"city +category", fitted.stdout)
    assert '"id" is carried to the output but not scored' in fitted.stderr

    detected = run("detect own.offbeat new.csv -o out.csv")
    assert detected.returncode == 0
    assert "\x1b" not in detected.stdout
    written, given = (pl.read_csv(tmp_path / name, infer_schema=False) for name in ("out.csv", "new.csv"))
    assert written.columns == [*given.columns, "anomaly_score", "p_value", "is_anomaly", "reason"]
    assert written[1:, : given.width].equals(given[1:])
    assert written["city"][0].startswith("'=Oslo")
    scores = offbeat.load(tmp_path / "own.offbeat").score(tmp_path / "new.csv")
    assert written["anomaly_score"].cast(pl.Float64).to_numpy() == pytest.approx(scores, rel=1e-12)

    assert re.search(r"the file holds:\n +- 600 training rows", run("info own.offbeat").stdout)
    info = json.loads(run("info own.offbeat --json").stdout)
    assert (info["settings"], info["false_alarm_rate"]) == ({"n_neighbors": 3}, 0.05)
    assert info["rate_interval_90"][0] < 0.05 < info["rate_interval_90"][1]


def test_in_a_pipe(run, fresh):
    done = run("detect m.offbeat - --false-alarm-rate 0.3", input=fresh.write_csv())
    assert 0.2 < pl.read_csv(done.stdout.encode())["is_anomaly"].mean() < 0.4
    assert "Flagged" in done.stderr


def test_a_closed_pipe_ends_quietly(run, tmp_path):
    payments(3000).write_csv(tmp_path / "new.csv")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "detect", "m.offbeat", "new.csv"], cwd=tmp_path, **pipes) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect m.offbeat new.csv -o new.csv", "is an input"),
        ("calibrate m.offbeat new.csv -o ./m.offbeat", "is an input"),
        ("detect m.offbeat new.csv -o out.doc", "which format"),
        ("detect m.offbeat new.csv -o absent/out.csv", "does not exist"),
        ("detect new.csv m.offbeat", "not an Offbeat model"),
        ("detect m.offbeat new.csv --fdr 0.1 --false-alarm-rate 0.1", "not both"),
        ("fit new.csv -o x --set n_neighbors", "NAME=VALUE"),
        ("detect m.offbeat new.csv --report new.csv", "written as HTML"),
        ("detect m.offbeat * --report page.html", "among the input"),
        ("compare new.csv new.csv --label x -o a --report a", "its own name"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run(line)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_demo(run):
    shown = run("demo").stdout
    caught, false_alarms = map(float, re.findall(r"\(([\d.]+)%\)", shown))
    assert caught > 70
    assert false_alarms < 10
    assert "(expected about" in shown


def test_detectors_lists_every_setting(run):
    shown = run("detectors").stdout
    for cls in offbeat.detectors.REGISTRY:
        assert all(word in shown for word in (cls.name, cls.summary, *cls.declared()))


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("--help", "numpy|polars|rich"), ("detect m.offbeat new.csv", "sklearn|pandas|pyarrow|torch|PIL")],
)
def test_slow_imports_are_avoided(run, monkeypatch, line, unwanted):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imports = run(line).stderr
    assert "click" in imports
    assert not re.search(rf"\| +({unwanted})$", imports, re.MULTILINE)


def test_scan(run, tmp_path, fresh):
    changed(fresh, 4, balance=90_000.0).write_csv(tmp_path / "mixed.csv")
    assert re.search(r"\n +5 .* yes +balance 90000", run("scan mixed.csv -o out.parquet --top 3").stdout)
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert (written["is_anomaly"].sum(), written["id"][0], written["balance"][4]) == (3, "01200", 90_000)


def test_evaluate_tune_calibrate(run, tmp_path, model):
    labelled().write_csv(tmp_path / "dev.csv")
    figures = json.loads(run("evaluate m.offbeat dev.csv --label kind --normal ok --json --report page.html").stdout)
    assert figures["auroc"] == pytest.approx(model.evaluate(labelled(), "fraud").auroc)
    assert "ROC curve" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.search(r"hidden +30 ", run("evaluate m.offbeat dev.csv --label kind --normal ok").stdout)

    tuned = run("tune m.offbeat dev.csv --label fraud --cost-miss 50 --cost-false-alarm 1 -o tuned.offbeat")
    before, after = re.search(r"\n +cost +([\d,]+) +([\d,]+)", tuned.stdout).groups()
    assert int(after.replace(",", "")) < int(before.replace(",", ""))
    assert "tuned for the least cost" in run("info tuned.offbeat").stdout
    assert "400 rows" in run("calibrate tuned.offbeat new.csv --false-alarm-rate 0.05 -o recent.offbeat").stdout
    assert "on recent normal data" in run("info recent.offbeat").stdout


def test_compare(run, tmp_path):
    labelled().drop("kind").write_csv(tmp_path / "dev.csv")
    done = run(
        "compare new.csv dev.csv --label fraud --detector pca --detector lof --grid n_components=1:30 -o best.offbeat"
    )
    assert "pca: average precision by n_components" in done.stdout
    assert "optimistic" in done.stderr
    assert f" is {offbeat.load(tmp_path / 'best.offbeat').detector.name} " in done.stdout.split("\n")[0]
