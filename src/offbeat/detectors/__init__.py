"""Detectors for plain arrays, and the registry that names them."""

from collections.abc import Mapping
from typing import Any

from offbeat.context import Context
from offbeat.detectors.auto import Auto
from offbeat.detectors.base import Detector
from offbeat.detectors.gaussian import Gaussian
from offbeat.detectors.isolation_forest import IsolationForest
from offbeat.detectors.knn import KNN
from offbeat.detectors.lof import LOF
from offbeat.detectors.ocsvm import OneClassSVM
from offbeat.detectors.pca import PCA
from offbeat.detectors.samples import Samples
from offbeat.errors import OffbeatError, choices

__all__ = [
    "KNN",
    "LOF",
    "PCA",
    "REGISTRY",
    "Auto",
    "Context",
    "Detector",
    "Gaussian",
    "IsolationForest",
    "OneClassSVM",
    "Samples",
    "create",
]

REGISTRY: dict[str, type[Detector]] = {
    cls.name: cls for cls in (Auto, Gaussian, PCA, IsolationForest, KNN, LOF, OneClassSVM, Samples)
}


def create(detector: str | Detector, settings: Mapping[str, Any] | None = None) -> Detector:
    """A new, unfitted detector from a name or from another one, with `settings` changed."""
    if isinstance(detector, Detector):
        return detector.configured(settings)
    if not isinstance(detector, str) or detector not in REGISTRY:
        raise OffbeatError(f'There is no detector "{detector}". {choices(str(detector), REGISTRY)}')
    return REGISTRY[detector]().configured(settings)
