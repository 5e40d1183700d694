"""The neural detectors on adbench with default settings, beside PyOD's."""

import contextlib
import io
import time
import warnings

import numpy as np
import pandas as pd
from common import adbench, parser, quality, show, split
from pyod.models.auto_encoder import AutoEncoder
from pyod.models.deep_svdd import DeepSVDD
from pyod.models.vae import VAE
from sklearn.preprocessing import StandardScaler

import offbeat
from offbeat.detectors import create

PEERS = {
    "autoencoder": lambda columns: AutoEncoder(verbose=0),
    "vae": lambda columns: VAE(verbose=0),
    "deep-svdd": lambda columns: DeepSVDD(n_features=columns, verbose=0, random_state=0),
}


def peer(name, train, test):
    """PyOD's networks standardise the columns themselves."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return PEERS[name](train.shape[1]).fit(train).decision_function(test)


def bare(name, train, test):
    scaler = StandardScaler().fit(train)
    return create(name).fit(scaler.transform(train)).score(scaler.transform(test))


def model(name, train, test):
    """With calibration, for which a fifth of the rows is held out."""
    return offbeat.fit(train, name).score(test)


if __name__ == "__main__":
    arguments, results = parser(__doc__).parse_args(), []
    for run in (peer, bare, model):  # imports and compilation
        run("autoencoder", *np.random.default_rng(0).normal(size=(2, 64, 8)))
    for data, x, y, untouched in adbench(arguments.data):
        train, test, labels = split(x, y, 0)
        for name in PEERS:
            for run in (peer, bare, model):
                start = time.perf_counter()
                scores = run(name, train, test)
                line = {"seconds": time.perf_counter() - start, **quality(labels, scores)}
                results.append({"set": data, "untouched": untouched, "detector": name, "by": run.__name__} | line)
    frame = pd.DataFrame(results)
    show("AUROC", frame.pivot(index="set", columns=["detector", "by"], values="auroc"))
    for title, part in (("Means", frame), ("Means of the untouched third", frame[frame["untouched"]])):
        show(title, part.groupby(["detector", "by"])[["auroc", "ap", "seconds"]].mean())
