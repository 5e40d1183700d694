"""How each field was distributed in training, so that a report can show a value against normal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Floats
from offbeat.encoders.columns import Field
from offbeat.storage import stored
from offbeat.validation import require, require_shapes

LEVELS = (0.01, 0.25, 0.5, 0.75, 0.99)


def finite_quantiles(values: Floats, levels: Sequence[float]) -> Floats:
    """Return each column's finite value nearest to each of the `levels`, in the shape (levels, columns)."""
    ordered = np.sort(values, axis=0)  # NaN and infinity sort last
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    places = np.outer(levels, last).round().astype(np.int64)
    return np.take_along_axis(ordered, places, axis=0)


@stored("profile")
@dataclass
class Profile:
    """Quantiles of numbers and times, and shares of categories."""

    quantiles: Floats  # (fields, LEVELS); NaN for a field with no value
    empty: Floats  # each field's share of empty cells
    shares: list[Floats]  # of each label, then of all others; no entries for a field without labels

    @classmethod
    def fit(cls, values: Floats, fields: list[Field]) -> "Profile":
        """Summarise the rows `values`."""
        quantiles = finite_quantiles(values[:: -(-len(values) // 20_000)], LEVELS).T
        shares = [
            np.bincount(codes[np.isfinite(codes)].astype(np.int64), minlength=len(field.labels) + 1) / len(codes)
            if field.kind in ("category", "weekday")
            else np.empty(0)
            for field, codes in zip(fields, values.T, strict=True)
        ]
        return cls(quantiles, np.isnan(values).mean(axis=0), shares)

    def validate_for(self, fields: list[Field]) -> None:
        """Check that there is an entry for each of the `fields`, and for each of their labels."""
        require_shapes(self, quantiles=(len(fields), len(LEVELS)), empty=(len(fields),))
        counts = [(len(field.labels) + 1 if field.kind in ("category", "weekday") else 0,) for field in fields]
        require([shares.shape for shares in self.shares] == counts, 'the shape of "shares"')
