"""Each classic detector beside its peers, on plain arrays, at equal settings, with 2 threads for all.

Run it with OMP_NUM_THREADS, OPENBLAS_NUM_THREADS and NUMBA_NUM_THREADS set to 2 on a larger machine.
"""

import time

import faiss
import joblib
import numpy as np
import pandas as pd
from common import parser, show
from coniferest.isoforest import IsolationForest as Coniferest
from scipy.spatial import cKDTree
from sklearn import covariance, decomposition, ensemble, mixture, neighbors, preprocessing, svm

from offbeat import detectors

SHAPES = {  # rows to fit, rows to score
    "http": (100_000, 400_000),
    "mammography": (5000, 6000),
    "pima": (380, 380),
    "cover": (50_000, 230_000),
    "cardio": (900, 900),
    "aloi": (20_000, 29_000),
    "campaign": (20_000, 21_000),
    "optdigits": (2600, 2600),
    "musk": (1500, 1500),
}


def seconds(work):
    """The best of up to 25 runs in a second, after a pause in which other libraries' threads fall idle."""
    time.sleep(0.3)
    times = []
    while len(times) < 2 or (sum(times) < 1 and len(times) < 25):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if times[0] > 5:
            break
    return min(times)


def threaded(work, *arguments):
    with joblib.parallel_backend("threading", n_jobs=2):
        return work(*arguments)


def pca_error(fitted, x):
    return ((x - fitted.inverse_transform(fitted.transform(x))) ** 2).sum(axis=1)


def faiss_distances(train, new):
    index = faiss.IndexFlatL2(train.shape[1])
    index.add(train.astype(np.float32))
    return np.sqrt(index.search(new.astype(np.float32), 5)[0]).mean(axis=1)


def forest_races(train, new):
    ours, scikit = detectors.IsolationForest().fit(train), ensemble.IsolationForest(n_jobs=2).fit(train)
    rival = Coniferest(n_jobs=2).fit(train)
    yield (
        "forest, scoring",
        lambda: ours.score(new),
        {
            "scikit-learn": lambda: threaded(scikit.score_samples, new),
            "coniferest": lambda: rival.score_samples(new),
        },
    )
    yield (
        "forest, fitting",
        lambda: detectors.IsolationForest().fit(train),
        {
            "scikit-learn": lambda: ensemble.IsolationForest(n_jobs=2).fit(train),
            "coniferest": lambda: Coniferest(n_jobs=2).fit(train),
        },
    )
    yield "one row, forest", lambda: ours.score(new[:1]), {"scikit-learn": lambda: scikit.score_samples(new[:1])}


def neighbour_races(train, new):
    def scikit(jobs=2):
        return neighbors.NearestNeighbors(n_neighbors=5, n_jobs=jobs).fit(train)

    def scikit_lof(jobs=2):
        return neighbors.LocalOutlierFactor(novelty=True, n_jobs=jobs).fit(train)

    rivals = {
        "scikit-learn": lambda: scikit().kneighbors(new)[0].mean(axis=1),
        "cKDTree": lambda: cKDTree(train).query(new, 5, workers=2)[0].mean(axis=1),
    }
    if train.shape[1] > 3:  # below, brute force takes minutes and the trees a second
        rivals["FAISS"] = lambda: faiss_distances(train, new)
    if train.shape[1] > 50 and len(train) > 10_000:  # and here it is the other way round
        del rivals["cKDTree"]
    yield "kNN, fit + score", lambda: detectors.KNN().fit(train).score(new), rivals
    rivals = {"scikit-learn": lambda: scikit_lof().score_samples(new)}
    if len(train) < 3000:  # where starting threads may cost it more than they bring
        rivals["scikit-learn, 1 job"] = lambda: scikit_lof(None).score_samples(new)
    yield "LOF, fit + score", lambda: detectors.LOF().fit(train).score(new), rivals
    ours, peer = detectors.KNN().fit(train), scikit(None)
    yield "one row, kNN", lambda: ours.score(new[:1]), {"scikit-learn": lambda: peer.kneighbors(new[:1])}
    own, lof = detectors.LOF().fit(train), scikit_lof().set_params(n_jobs=None)
    yield "one row, LOF", lambda: own.score(new[:1]), {"scikit-learn": lambda: lof.score_samples(new[:1])}


def svm_races(train, new):
    train, new = train[:5000], new[:10_000]
    ours, scikit = detectors.OneClassSVM().fit(train), svm.OneClassSVM().fit(train)
    yield "OC-SVM, scoring", lambda: ours.score(new), {"scikit-learn": lambda: scikit.decision_function(new)}
    yield "one row, OC-SVM", lambda: ours.score(new[:1]), {"scikit-learn": lambda: scikit.decision_function(new[:1])}


def linear_races(train, new):
    k = max(1, train.shape[1] // 3)
    yield (
        "Gaussian, fit + score",
        lambda: detectors.Gaussian().fit(train).score(new),
        {
            "EmpiricalCovariance": lambda: covariance.EmpiricalCovariance().fit(train).mahalanobis(new),
            "GaussianMixture": lambda: (
                mixture.GaussianMixture(init_params="random_from_data").fit(train).score_samples(new)
            ),
        },
    )
    yield (
        "PCA, fit + score",
        lambda: detectors.PCA(n_components=k).fit(train).score(new),
        {"scikit-learn": lambda: pca_error(decomposition.PCA(k).fit(train), new)},
    )
    ours, scikit = detectors.Gaussian().fit(train), mixture.GaussianMixture().fit(train)
    yield "one row, Gaussian", lambda: ours.score(new[:1]), {"scikit-learn": lambda: scikit.score_samples(new[:1])}
    own, peer = detectors.PCA(n_components=k).fit(train), decomposition.PCA(k).fit(train)
    yield "one row, PCA", lambda: own.score(new[:1]), {"scikit-learn": lambda: pca_error(peer, new[:1])}


RACES = {"forest": forest_races, "neighbours": neighbour_races, "svm": svm_races, "linear": linear_races}


def main(data, groups, sets):
    results = []
    for name in sets:
        with np.load(data / "adbench" / f"{name}.npz") as file:
            x = preprocessing.scale(np.random.default_rng(0).permutation(file["X"]).astype(float))
        fit, score = SHAPES[name]
        for group in groups:
            for work, ours, rivals in RACES[group](x[:fit], x[fit : fit + score]):
                own, times = seconds(ours), {rival: seconds(run) for rival, run in rivals.items()}
                best = min(times, key=times.get)
                shape = f"{name} ({x.shape[1]})"
                results.append(
                    {"work": work, "shape": shape, "ms": own * 1e3, "peer": best, "ratio": times[best] / own}
                )
    frame = pd.DataFrame(results)
    show("Each race", frame.sort_values("work", kind="stable"))
    ratios = frame.groupby("work")["ratio"]
    show(
        "Times as fast as the fastest peer",
        {"geometric mean": ratios.agg(lambda r: np.exp(np.log(r).mean())), "worst": ratios.min()},
    )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=RACES, default=list(RACES))
    options.add_argument("--sets", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = options.parse_args()
    main(arguments.data, arguments.only, arguments.sets)
