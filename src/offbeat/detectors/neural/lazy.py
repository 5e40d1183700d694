"""PyTorch and the modules built on it, imported on first use: it is optional, and takes seconds to load."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offbeat.errors import OffbeatError

__all__ = ["distortions", "gan", "loop", "networks", "torch"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        try:
            return getattr(import_module(self._name), attribute)
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            raise OffbeatError('Neural detectors need PyTorch. Install it with: pip install "offbeat[deep]"') from None


if TYPE_CHECKING:
    import torch

    from offbeat.detectors.neural import distortions, gan, loop, networks
else:
    torch = _Module("torch")
    distortions, gan, loop, networks = (
        _Module(f"{__package__}.{n}") for n in ("distortions", "gan", "loop", "networks")
    )
