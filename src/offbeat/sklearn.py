"""Offbeat under scikit-learn's conventions, for `Pipeline` and `GridSearchCV`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from offbeat.arrays import Floats, Ints
from offbeat.detectors import Detector
from offbeat.fitting import fit
from offbeat.training import LEAST_ROWS


class OutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """`offbeat.fit` as an estimator: `predict` gives -1 for an anomaly and 1 otherwise, and *lower*
    `score_samples` are more anomalous.

    Data frames may be raw tables; arrays are numbers, with NaN for empty cells. The fitted
    `offbeat.Model` is `model_`.

    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> OutlierDetector().fit(rows).predict([[0.1, 0.2], [0.1, 9.0]])
    array([ 1, -1])
    """

    def __init__(
        self,
        detector: str | Detector = "auto",
        *,
        false_alarm_rate: float = 0.01,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.detector = detector
        self.false_alarm_rate = false_alarm_rate
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validated(self, x: Any, *, reset: bool) -> Any:
        least = LEAST_ROWS if reset else 1
        if hasattr(x, "columns"):
            return validate_data(self, x, reset=reset, skip_check_array=True)
        return validate_data(self, x, reset=reset, ensure_all_finite=False, ensure_min_samples=least)

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit on normal rows; `y` is ignored."""
        rows, seed = self._validated(X, reset=True), self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = int((seed or np.random.RandomState()).randint(2**31 - 1))
        self.model_ = fit(
            rows, self.detector, false_alarm_rate=self.false_alarm_rate, settings=self.settings, seed=seed
        )
        self.offset_ = -self.model_.threshold
        return self

    def score_samples(self, X: Any) -> Floats:
        """Minus the anomaly score."""
        check_is_fitted(self)
        return -self.model_.score(self._validated(X, reset=False))

    def decision_function(self, X: Any) -> Floats:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """-1 for an anomaly, 1 for a normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)
