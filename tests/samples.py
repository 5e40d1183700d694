"""Seeded tables and pictures for the tests."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy.signal import lfilter
from sklearn.datasets import load_digits

import offbeat
from offbeat.detectors import named

TINY_WEIGHTS = str(Path(__file__).parent / "fixtures" / "weights")  # a small DINOv2, untrained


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


def pump(n, seed=0):
    """A healthy machine, read every minute: two sensors that move together, and a noisy one."""
    random = np.random.default_rng(seed)
    load = lfilter([0.4], [1, -0.9], random.normal(size=n))
    return pl.DataFrame(
        {
            "when": [datetime(2024, 3, 14) + timedelta(minutes=i) for i in range(n)],
            "flow": np.round(30 + load + random.normal(0, 0.3, n), 3),
            "power": np.round(900 + 50 * load + random.normal(0, 10, n), 1),
            "heat": np.round(random.normal(60, 2, n), 2),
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


def classes_of(data):
    """Two classes for any sample: a table's first number column, or a picture's light, above or below the median."""
    if isinstance(data, pl.DataFrame):
        data = data.select(pl.selectors.float()).to_numpy()
    x = np.asarray(data)
    measure = x.reshape(len(x), -1).mean(axis=1) if x.ndim > 2 else x[:, 0]
    return (np.argsort(np.argsort(measure, kind="stable")) >= len(x) // 2).astype(int)


def digits(known=5):
    """The UCI digits as 8-bit pictures: training and test ones of the `known` classes with their labels, and others."""
    bundle = load_digits()
    order = np.random.default_rng(0).permutation(len(bundle.target))
    x, y = (bundle.images[order] * 15).astype(np.uint8), bundle.target[order]
    own, labels = x[y < known], y[y < known]
    return own[:600], labels[:600], own[600:], labels[600:], x[y >= known][:300]


def fit_any(data, detector, **options):
    """`offbeat.fit`, with classes if the detector needs them."""
    classes = classes_of(data) if named(detector).needs_classes else None
    return offbeat.fit(data, detector, classes=classes, **options)


def quick(name):
    """Settings that keep a network's training short; none for other detectors."""
    short = {"epochs": 12, "sphere_epochs": 4, "batch_size": 32, "width": 64, "search_steps": 10}
    short |= {"weights": TINY_WEIGHTS, "side": 84, "max_patches": 300}
    declared = named(name).declared()
    return {key: value for key, value in short.items() if key in declared}


def discs(n, seed=0, side=12, tint=None):
    """8-bit pictures of a soft disc whose place, size and brightness vary a little; in colour if given a `tint`."""
    random = np.random.default_rng(seed)
    y, x = (np.mgrid[:side, :side][:, None] + 0.5) / side - random.normal(0.5, 0.03, (2, n, 1, 1))
    disc = np.clip((random.normal(0.27, 0.02, (n, 1, 1)) - np.hypot(x, y)) * 8 + 0.5, 0, 1)
    light = (30 + disc * random.normal(180, 6, (n, 1, 1)))[..., None] * (tint or [1])
    pixels = np.clip(light + random.normal(0, 2, light.shape), 0, 255).astype(np.uint8)
    return pixels if tint else pixels[..., 0]


def scratched(pictures):
    """With a bright cross in the top left corner."""
    result, third = pictures.copy(), pictures.shape[1] // 3
    result[:, third // 2, :third] = result[:, :third, third // 2] = 220
    return result


def write_pictures(folder, pictures, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for i, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{i:03}{suffix}")
    return folder


def idx(array):
    """The bytes of an IDX file of 8-bit numbers."""
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()
