"""PyTorch and the modules built on it, imported on first use: it is optional, and takes seconds to load."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offbeat.errors import needing

__all__ = ["distortions", "gan", "loop", "networks", "pretrained", "torch"]


class _Module:
    def __init__(self, name: str, extra: str = "deep") -> None:
        self._name, self._extra = name, extra

    def __getattr__(self, attribute: str) -> Any:
        with needing(self._extra, "This detector"):
            return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import torch

    from offbeat.detectors.neural import distortions, gan, loop, networks, pretrained
else:
    torch, pretrained = _Module("torch"), _Module(f"{__package__}.pretrained", "vision")
    distortions, gan, loop, networks = (
        _Module(f"{__package__}.{name}") for name in ("distortions", "gan", "loop", "networks")
    )
