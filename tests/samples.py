"""Seeded tables for the tests."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl


def payments(n, seed=0, first=0):
    """Normal payments: a running id, a rising time, a fee of about 2% of the amount, and a few plain columns."""
    random = np.random.default_rng(seed)
    amount = np.round(random.lognormal(5.5, 1.0, n), 2)
    return pl.DataFrame(
        {
            "id": [f"{i:05}" for i in range(first, first + n)],
            "when": [datetime(2024, 1, 1) + timedelta(minutes=47 * i) for i in range(first, first + n)],
            "amount": amount,
            "fee": np.round(amount * 0.02 * random.normal(1, 0.02, n), 3),
            "balance": np.round(random.normal(200, 900, n), 2),
            "city": random.choice(["Paris", "Köln", "北京"], n),
            "online": random.random(n) < 0.5,
        }
    )


def cloud(n, d=4, seed=0):
    """Gaussian rows with the columns x0, x1, ..."""
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(n, d)), [f"x{j}" for j in range(d)], orient="row")


def changed(frame, row=0, **cells):
    """`frame` with some cells of one row replaced; a column becomes text if its new cell is."""
    for name, value in cells.items():
        column = frame[name].cast(pl.String) if isinstance(value, str) else frame[name].clone()
        frame = frame.with_columns(column.scatter(row, value))
    return frame


def alarm_rate(model, data, **options):
    return model.detect(data, **options)["is_anomaly"].mean()


def labelled(n=600, seed=2):
    """Payments of which one in 20 has a tripled fee, and one in 20 is fraud that leaves no trace."""
    kind = pl.Series(["fee", "hidden", *["ok"] * 18] * (n // 20))
    rows = payments(n, seed, first=5000).with_columns(kind=kind, fraud=(kind != "ok").cast(pl.Int8))
    return rows.with_columns(pl.col("fee") * pl.when(pl.col("kind") == "fee").then(3).otherwise(1))
