"""How often a reason names the one column of a normal row that was given another row's value."""

import numpy as np
import pandas as pd
from common import adbench, parser, show, split

import offbeat


def spoil(rows, deviation, random):
    """Give one random column of each row a value from another row, at least a deviation away."""
    spoilt, columns = [], []
    for row in rows:
        for _ in range(200):
            j, other = random.integers(len(row)), rows[random.integers(len(rows))]
            if abs(other[j] - row[j]) >= deviation[j] > 0:
                spoilt.append(np.where(np.arange(len(row)) == j, other, row))
                columns.append(f"column_{j + 1}")
                break
    return np.array(spoilt), np.array(columns)


def main(data, detector):
    results = []
    for name, x, y, untouched in adbench(data):
        train, test, labels = split(x, y, 0)
        rows, columns = spoil(test[labels == 0][:2000], train.std(axis=0), np.random.default_rng(0))
        named = offbeat.fit(train, detector).explain(rows)
        right = named.filter(named["column"].to_numpy() == columns[named["row"].to_numpy()])
        counts = {
            "flagged": named["row"].n_unique(),
            "first": (right["rank"] == 1).sum(),
            "three": len(right),
        }
        results.append({"set": name, "untouched": untouched, **counts})
    frame = pd.DataFrame(results).set_index(["untouched", "set"])

    def shares(counts):
        return counts.assign(first=counts["first"] / counts["flagged"], three=counts["three"] / counts["flagged"])

    show("Share of flagged rows that name the column first, and among three", shares(frame))
    show("Over all flagged rows", shares(frame.sum().to_frame("all").T))
    show("By whether tuning saw the set", shares(frame.groupby("untouched").sum()))
    show("Mean over the sets with 100 or more flagged rows", shares(frame[frame["flagged"] >= 100]).mean())


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--detector", default="auto")
    arguments = options.parse_args()
    main(arguments.data, arguments.detector)
