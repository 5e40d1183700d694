"""`offbeat.scan` on 10,000 shuffled rows with the anomalies left in, and on the normal ones alone."""

import numpy as np
import pandas as pd
from common import adbench, parser, quality, show
from sklearn.ensemble import IsolationForest

import offbeat

if __name__ == "__main__":
    results = []
    for name, x, y, untouched in adbench(parser(__doc__).parse_args().data):
        for seed in range(3):
            picked = np.random.default_rng(seed).permutation(len(x))[:10_000]
            rows, labels = x[picked], y[picked]
            forest = -IsolationForest(random_state=seed).fit(rows).score_samples(rows)
            scanned = offbeat.scan(rows, seed=seed)
            figures = {
                "scan": quality(labels, scanned["anomaly_score"])["auroc"],
                "Isolation Forest": quality(labels, forest)["auroc"],
                "anomalies flagged %": 100 * scanned["is_anomaly"].filter(labels == 1).mean(),
                "flagged if clean %": 100 * offbeat.scan(rows[labels == 0], seed=seed)["is_anomaly"].mean(),
            }
            results.append({"untouched": untouched, "set": name, **figures})
    by_set = pd.DataFrame(results).groupby(["untouched", "set"]).mean()
    show("AUROC and flags by set", by_set)
    show("Over all sets", by_set.agg(["mean", "median"]))
    show("By whether tuning saw the set", by_set.groupby("untouched").mean())
