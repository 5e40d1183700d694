"""Run PyTorch as it is by default, whatever the caller has switched on, and put the caller's state back."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Lock
from typing import Any

from offbeat.errors import needing


class _Override:
    """Holds a process-wide setting at one value for as long as any thread needs that."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._original: Any = None

    @contextmanager
    def holding(self, value: Any, read: Callable[[], Any], write: Callable[[Any], None]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._original = read()
                if self._original != value:
                    write(value)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._original != value:
                    write(self._original)


_dtype, _precision = _Override(), _Override()


@contextmanager
def standard_modes(*, gradients: bool) -> Iterator[None]:
    """New tensors are on the CPU, autocast and inference mode are off, and matrix products have full precision.

    The default dtype is left alone, as other threads would see a change: name the dtype of each new tensor.
    """
    with needing("deep", "This detector"):
        import torch

    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        for device in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        # A default device is a function mode. Ours slows each call, so it is only added on top of another.
        if torch.overrides.has_torch_function([torch.empty(0, device="cpu")]):
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(_full_precision())
        yield


def _full_precision() -> AbstractContextManager[None]:
    """Keep the CPU from multiplying single-precision numbers in bfloat16."""
    import torch

    if not hasattr(torch.backends.mkldnn, "matmul"):  # before PyTorch 2.9
        return _precision.holding("highest", torch.get_float32_matmul_precision, torch.set_float32_matmul_precision)
    operations = [getattr(torch.backends.mkldnn, name) for name in ("matmul", "conv", "rnn")]

    def read() -> list[str]:
        return [operation.fp32_precision for operation in operations]

    def write(precisions: list[str]) -> None:
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision

    return _precision.holding(["ieee"] * len(operations), read, write)


@contextmanager
def single_precision() -> Iterator[None]:
    """The default dtype is float32, for others' code, which may make tensors without naming theirs."""
    import torch

    with _dtype.holding(torch.float32, torch.get_default_dtype, torch.set_default_dtype):
        yield
