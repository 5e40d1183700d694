"""The one-class support vector machine."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.kernels.rbf import RadialBasis
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

EXACT_ROWS = 10_000  # libsvm's time grows faster than the square of the rows
LANDMARKS, SOLVED_ROWS, STEPS = 600, 50_000, 150  # of the approximation


@stored("detector.ocsvm")
@dataclass(kw_only=True)
class OneClassSVM(Detector):
    """The smallest sphere in RBF kernel space that holds all but a share `nu` of the training rows
    (Schölkopf et al., 2001; Tax and Duin, 2004). The score is positive outside it:

        offset - sum over support vectors s of weight(s) exp(-gamma |x - s|^2)

    Up to 10,000 rows libsvm solves the problem exactly. Above that, the kernel is approximated on 600
    landmark rows (Nyström) and the problem solved on 50,000 rows at most. All far rows score alike.
    """

    name = "ocsvm"
    summary = "One smooth boundary around the normal data; sensitive to gamma."
    cross_fit_rows = 1000

    nu: float = setting(0.5, "The share of training rows that may lie outside.", float, 0, 0.999)
    gamma: float | str = setting(
        "scale", "How narrow the kernel is; scale is 1 / (columns x variance).", float, words=("scale",)
    )
    support: Floats = fitted()
    weights: Floats = fitted()
    sharpness: float = fitted()  # gamma as a number
    offset: float = fitted()
    mass: float = fitted()  # nu x rows: what libsvm's weights add up to

    @cached_property
    def _basis(self) -> RadialBasis:
        return RadialBasis(self.support, self.sharpness)

    def _fit(self, x: Floats, context: Context) -> None:
        variance = float((x - x[0, 0]).var()) or 1.0
        self.sharpness = 1 / (x.shape[1] * variance) if isinstance(self.gamma, str) else self.gamma
        self.mass = self.nu * len(x)
        if len(x) > EXACT_ROWS:
            self._approximate(x[context.random().permutation(len(x))[:SOLVED_ROWS]])
            return
        from sklearn import svm

        solved = svm.OneClassSVM(nu=self.nu, gamma=self.sharpness).fit(x - x.mean(axis=0))
        self.support, self.weights = x[solved.support_], solved.dual_coef_[0]
        self.offset = float(solved.offset_[0])

    def _approximate(self, x: Floats) -> None:
        """The dual problem seeks the shortest average of rows in kernel space in which no row weighs more
        than 1 / (nu n). Frank-Wolfe steps towards the average of the share `nu` that is furthest out."""
        self.support = x[:LANDMARKS].copy()
        spread, directions = np.linalg.eigh(self._basis.matrix(self.support))
        firm = spread > 1e-6 * spread[-1]
        whitening = directions[:, firm] / np.sqrt(spread[firm])
        blocks = np.array_split(x, len(x) // 2000 + 1)
        features = np.vstack([(self._basis.matrix(block) @ whitening).astype(np.float32) for block in blocks])
        outside = max(round(self.nu * len(x)), 1)
        w = features.mean(axis=0)
        for _ in range(STEPS):
            chosen = np.zeros(len(x), np.float32)
            chosen[np.argpartition(features @ w, outside - 1)[:outside]] = 1 / outside
            step = chosen @ features - w
            if (gap := -(w @ step)) <= 1e-5 * (w @ w):
                break
            w += min(gap / (step @ step), 1) * step
        self.weights = whitening @ w * self.mass
        self.offset = float(np.quantile(features @ w, self.nu)) * self.mass

    def _score(self, x: Floats) -> Floats:
        return self.offset - self._basis.weighted_sums(x, self.weights)

    def validate(self) -> None:
        super().validate()
        require_shapes(self, weights=(None,), support=(self.weights.size, math.prod(self.shape)))
        require_finite(self, "support", "weights", "sharpness", "offset", "mass")
        require(self.sharpness >= 0 and self.mass > 0, '"sharpness" and "mass"')

    def unit(self) -> float:
        return self.mass

    def kept_rows(self) -> Floats:
        return self.support
