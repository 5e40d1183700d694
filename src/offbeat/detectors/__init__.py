"""Detectors for plain arrays, and the registry that names them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from offbeat.context import Context
from offbeat.detectors.auto import Auto
from offbeat.detectors.base import Detector
from offbeat.detectors.class_auto import ClassAuto
from offbeat.detectors.foreign import Foreign
from offbeat.detectors.gaussian import Gaussian
from offbeat.detectors.isolation_forest import IsolationForest
from offbeat.detectors.knn import KNN
from offbeat.detectors.lof import LOF
from offbeat.detectors.logits import Logits
from offbeat.detectors.neural.anogan import AnoGAN
from offbeat.detectors.neural.autoencoder import DCAE, AutoEncoder, SparseAutoEncoder
from offbeat.detectors.neural.capsule import Capsule
from offbeat.detectors.neural.confidence import Confidence
from offbeat.detectors.neural.deep_svdd import DeepSVDD
from offbeat.detectors.neural.seq2seq import Seq2Seq
from offbeat.detectors.neural.vae import VAE
from offbeat.detectors.neural.vae_svdd import VAESVDD
from offbeat.detectors.ocsvm import OneClassSVM
from offbeat.detectors.patches import Patches
from offbeat.detectors.pca import PCA
from offbeat.detectors.picture_auto import PictureAuto
from offbeat.detectors.samples import Samples
from offbeat.detectors.series_auto import SeriesAuto
from offbeat.detectors.sparse_coding import SparseCoding
from offbeat.errors import OffbeatError, choices

__all__ = [
    "DCAE", "KNN", "LOF", "PCA", "REGISTRY", "VAE", "VAESVDD", "AnoGAN", "Auto", "AutoEncoder", "Capsule", "ClassAuto",
    "Confidence", "Context", "DeepSVDD", "Detector", "Gaussian", "IsolationForest", "Logits", "OneClassSVM",
    "Patches", "PictureAuto", "Samples", "Seq2Seq", "SeriesAuto",
    "SparseAutoEncoder", "SparseCoding", "create",
]  # fmt: skip

#: Every detector. Two share a name only if they take different kinds of data.
REGISTRY: tuple[type[Detector], ...] = (
    Auto, PictureAuto, SeriesAuto, ClassAuto, Gaussian, PCA, IsolationForest, KNN, LOF, OneClassSVM, Samples,
    AutoEncoder, SparseAutoEncoder, DCAE, VAE, DeepSVDD, VAESVDD, AnoGAN, Confidence, Capsule, Logits,
    Patches, SparseCoding, Seq2Seq,
)  # fmt: skip


def taking(kind: str) -> dict[str, type[Detector]]:
    """The detectors for a kind of data, such as "tables" or "pictures", by name."""
    return {cls.name: cls for cls in REGISTRY if cls.accepts(kind)}


def named(detector: object) -> object:
    """The first class in the registry with that name; anything else as it is."""
    return next((cls for cls in REGISTRY if isinstance(detector, str) and cls.name == detector), detector)


def check_settings(names: Collection[str], detectors: Iterable[Detector]) -> None:
    """Refuse a setting that none of `detectors` has."""
    known = dict.fromkeys(name for detector in detectors for name in detector.declared())
    for name in set(names) - known.keys():
        raise OffbeatError(f'None of these detectors has a setting "{name}". {choices(name, known)}')


def create(detector: object, settings: Mapping[str, Any] | None = None, kind: str = "tables") -> Detector:
    """A new, unfitted detector for that `kind` of data, with `settings` changed.

    `detector` is a name, another detector, or an outlier detector of PyOD or scikit-learn.
    """
    if isinstance(detector, str):
        known = {cls.name: cls for cls in REGISTRY} | taking(kind)
        if detector not in known:
            raise OffbeatError(f'There is no detector "{detector}". {choices(detector, taking(kind))}')
        detector = known[detector]()
    own = detector if isinstance(detector, Detector) else Foreign.around(detector)
    own.check_kind(kind)
    return own.configured(settings)
