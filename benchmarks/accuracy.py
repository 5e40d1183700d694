"""Accuracy and false-alarm rates of `offbeat.fit` with default settings, beside scikit-learn's methods."""

import pandas as pd
from common import RAW_TABLES, adbench, parser, quality, show, split
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

import offbeat


def peers(train, test, seed):
    yield "kNN", NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1)
    yield "LOF", -LocalOutlierFactor(novelty=True).fit(train).score_samples(test)
    yield "Isolation Forest", -IsolationForest(random_state=seed).fit(train).score_samples(test)


def numeric_sets(data, detector, seeds):
    results, rates = [], []
    for name, x, y, untouched in adbench(data):
        for seed in range(seeds):
            train, test, labels = split(x, y, seed)
            model = offbeat.fit(train, detector, seed=seed)
            scores, scaler = model.score(test), StandardScaler().fit(train)
            for method, values in [
                ("auto", scores),
                *peers(scaler.transform(train), scaler.transform(test), seed),
            ]:
                results.append({"set": name, "untouched": untouched, "method": method, **quality(labels, values)})
            if len(fresh := scores[labels == 0]) >= 1000:
                got = {f"{r:.0%}": (fresh > model.calibration.threshold(r)).mean() / r for r in (0.01, 0.05)}
                rates.append({"set": name, **got})
    frame = pd.DataFrame(results)
    show("AUROC by set", frame.pivot_table("auroc", ["untouched", "set"], "method"))
    show("Means over all sets", frame.groupby("method")[["auroc", "ap"]].mean())
    show("Means, by whether tuning saw the set", frame.groupby(["untouched", "method"])[["auroc", "ap"]].mean())
    by_set = pd.DataFrame(rates).groupby("set").mean()
    show("False-alarm rate got / asked", by_set.agg(["mean", "min", "idxmin", "max", "idxmax"]))


def raw_tables(data):
    """The peers get ids dropped, median fill, scaling and one-hot categories; Offbeat gets the files."""
    results = {}
    for name, (label, normal, ids) in RAW_TABLES.items():
        paths = [data / "tables" / name / file for file in ("normal.csv", "test.csv")]
        train, test = (pd.read_csv(path, na_values="?").drop(columns=ids) for path in paths)
        labels = test.pop(label).astype(str) != normal
        numbers = train.select_dtypes("number").dropna(axis=1, how="all").columns
        both = pd.concat([train, test]).fillna(train[numbers].median()).dropna(axis=1, how="all")
        both[numbers] = StandardScaler().fit(both[numbers][: len(train)]).transform(both[numbers])
        x = pd.get_dummies(both, dtype=float).to_numpy()
        scores = [
            ("auto", offbeat.fit(paths[0]).score(paths[1])),
            *peers(x[: len(train)], x[len(train) :], 0),
        ]
        results[name] = {method: quality(labels, values)["auroc"] for method, values in scores}
    frame = pd.DataFrame(results)
    show("AUROC on the raw tables", frame.assign(mean=frame.mean(axis=1)))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--detector", default="auto", help="for the numeric sets")
    arguments = options.parse_args()
    raw_tables(arguments.data)
    numeric_sets(arguments.data, arguments.detector, arguments.seeds)
