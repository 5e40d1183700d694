"""Outlier detectors of PyOD and scikit-learn, as detectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted
from offbeat.errors import OffbeatError


@dataclass(kw_only=True)
class Foreign(Detector):
    """Fits a copy of `estimator`, and turns its scores so that higher is odder. It cannot be saved."""

    summary = "Any outlier detector of PyOD or scikit-learn."
    cross_fit_rows = 0

    estimator: Any
    copy: Any = fitted()

    @classmethod
    def around(cls, estimator: object) -> "Foreign":
        """Refuse an object that is no outlier detector."""
        last = _last_step(estimator)
        scores = any(hasattr(type(last), method) for method in ("score_samples", "decision_function"))
        if not (scores and hasattr(estimator, "get_params")) or hasattr(type(last), "predict_log_proba"):
            raise OffbeatError(
                f"A {type(estimator).__name__} is no detector. Give a name that `offbeat detectors` lists, a detector "
                "object of Offbeat, PyOD or scikit-learn, a fitted classifier, or a PyTorch module."
            )
        return cls(estimator=estimator)

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(_last_step(self.estimator)).__name__

    def _fit(self, x: Floats, context: Context) -> None:
        from sklearn.base import clone

        self.copy = clone(self.estimator)
        for key, value in self.copy.get_params().items():
            if key.rpartition("__")[2] == "novelty":  # without it, LocalOutlierFactor scores no new rows
                self.copy.set_params(**{key: True})
            elif key.rpartition("__")[2] == "random_state" and value is None:
                self.copy.set_params(**{key: context.seed})
        try:
            self.copy.fit(x)
        except Exception as error:  # another library's, which may raise anything
            raise OffbeatError(f"The {self.name} failed on data of shape {x.shape}: {error}") from error

    def _score(self, x: Floats) -> Floats:
        if hasattr(_last_step(self.copy), "decision_scores_"):  # PyOD's mark, and its direction
            return np.asarray(self.copy.decision_function(x), float).ravel()
        method = self.copy.score_samples if hasattr(self.copy, "score_samples") else self.copy.decision_function
        return -np.asarray(method(x), float).ravel()


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator
