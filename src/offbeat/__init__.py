"""Anomaly detection from normal data, at the false-alarm rate you ask for, with reasons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offbeat import forking as forking  # it must see every fork from now on
from offbeat.errors import MissingColumnError, ModelFileError, OffbeatError

if TYPE_CHECKING:
    from offbeat.evaluation.comparison import compare
    from offbeat.evaluation.one_class import reproduce
    from offbeat.fitting import fit
    from offbeat.model import Model, load
    from offbeat.scanning import scan, survey

__version__ = "0.2.0.dev0"
__all__ = [
    "MissingColumnError", "Model", "ModelFileError", "OffbeatError", "compare", "fit", "load", "reproduce", "scan",
    "survey",
]  # fmt: skip

# Imported on first use, so that the command line starts without NumPy, Numba and Polars.
_HOMES = {
    "fit": "fitting",
    "load": "model",
    "Model": "model",
    "scan": "scanning",
    "survey": "scanning",
    "compare": "evaluation.comparison",
    "reproduce": "evaluation.one_class",
}
_SUBPACKAGES = ("cluster", "detectors", "report", "serve", "sklearn")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"offbeat.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'offbeat' has no attribute {name!r}")
    return getattr(import_module(f"offbeat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """Those that need an extra are left out: tools that look at every name would fail on them."""
    return [*__all__, "__version__", "detectors", "report", "sklearn"]
