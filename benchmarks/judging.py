"""What `evaluate` and `tune` cost beside `detect` on a million rows, and the size of their report."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import parser, show
from detectors import seconds as in_process
from end_to_end import OFFBEAT, seconds

import offbeat


def measure(detector, train, rows, folder):
    model, saved, data, page = (
        offbeat.fit(train, detector),
        folder / "m.offbeat",
        folder / "rows.csv",
        folder / "page.html",
    )
    model.save(saved)
    library = {
        "detect": lambda: model.detect(rows),
        "evaluate": lambda: model.evaluate(rows, "y"),
        "tune": lambda: model.tune(rows, "y"),
    }
    commands = {
        "detect": ("-o", folder / "out.csv"),
        "evaluate": ("--label", "y"),
        "tune": ("--label", "y", "-o", folder / "tuned.offbeat"),
    }
    yield {"detector": detector, "through": "library", **{name: in_process(work) for name, work in library.items()}}
    times = {name: seconds(OFFBEAT, name, saved, data, *more) for name, more in commands.items()}
    seconds(OFFBEAT, "evaluate", saved, data, "--label", "y", "--report", page)
    yield {"detector": detector, "through": "command", **times, "page kB": page.stat().st_size / 1e3}


if __name__ == "__main__":
    with np.load(parser(__doc__).parse_args().data / "adbench" / "cover.npz") as file:
        table = pl.DataFrame(file["X"], orient="row").with_columns(y=file["y"]).sample(fraction=1, shuffle=True, seed=0)
    train, rows = table[:50_000].filter(y=0).drop("y"), pl.concat([table[50_000:]] * 5)[:1_000_000]
    with tempfile.TemporaryDirectory() as name:
        rows.write_csv(Path(name) / "rows.csv")
        show(
            "Seconds",
            [line for detector in ("auto", "gaussian") for line in measure(detector, train, rows, Path(name))],
        )
