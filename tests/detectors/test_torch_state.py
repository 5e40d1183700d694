"""Networks under the caller's global state of PyTorch, and within what Apple's GPU can do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
from samples import TINY_WEIGHTS, cloud, discs
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import offbeat
from offbeat import storage
from offbeat.detectors import REGISTRY, Context, Detector, Patches
from offbeat.detectors.neural import checkpoints, distortions, loop
from offbeat.detectors.neural.base import Neural

ITEMS = {"pictures": discs(12, tint=[1, 0.6, 0.2]) / 255, "tables": cloud(12, 16).to_numpy()}
ITEMS["series"] = ITEMS["tables"]
SHORT = {"epochs": 2, "sphere_epochs": 2, "width": 32, "search_steps": 2, "weights": TINY_WEIGHTS, "side": 56}
VARIANTS = [
    {},
    {"objective": "soft-boundary"},
    {"inference": "encoder"},
    {"outliers": "gan"},
    {"outliers": "synthetic"},
]
CASES = [
    pytest.param(cls, kind, variant, id=f"{cls.name}-{kind}-{''.join(variant.values())}")
    for cls in REGISTRY
    if issubclass(cls, Neural | Patches)
    for kind in cls.takes
    for variant in VARIANTS
    if variant.keys() <= cls.declared().keys()
]


def fit(cls, kind, variant):
    settings = {name: value for name, value in SHORT.items() if name in cls.declared()}
    return cls(**settings, **variant).fit(ITEMS[kind], Context(classes=np.arange(12) % 2, outliers=ITEMS[kind][:2] * 2))


def global_state():
    return (
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_float32_matmul_precision(),
        torch.get_rng_state().tolist(),
    )


@contextmanager
def unusual_state():
    """Everything at once. It must be the same at the end."""
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.float32)
        stack.callback(vars(torch._GLOBAL_DEVICE_CONTEXT).clear)  # PyTorch 2.6 stumbles over the None left there
        stack.callback(torch.set_default_device, None)
        stack.callback(torch.set_float32_matmul_precision, "highest")
        torch.set_default_dtype(torch.float64)
        torch.set_default_device("meta")
        torch.set_float32_matmul_precision("medium")
        stack.enter_context(torch.inference_mode())
        stack.enter_context(torch.autocast("cpu"))
        before = global_state()
        yield
        assert global_state() == before


@pytest.mark.parametrize(("cls", "kind", "variant"), CASES)
def test_the_callers_state_changes_nothing(cls, kind, variant):
    usual = fit(cls, kind, variant)
    expected, content = usual.score(ITEMS[kind]), storage.to_bytes(usual)
    checkpoints._load.cache_clear()
    with unusual_state():
        assert storage.to_bytes(fit(cls, kind, variant)) == content
        loaded = storage.from_bytes(content, Detector)
        assert np.array_equal(loaded.score(ITEMS[kind]), expected)
    assert np.array_equal(loaded.score(ITEMS[kind]), expected)


class Offset(torch.nn.Module):
    """It makes a tensor without naming a dtype or a device."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(16, 3)

    def forward(self, x):
        return self.layer(x + torch.full([16], 0.1))


def test_a_users_module_under_that_state_and_in_several_threads():
    module, rows = Offset(), ITEMS["tables"]
    expected = offbeat.fit(rows, module).score(rows)
    with unusual_state():
        model = offbeat.fit(rows, module)
        assert np.array_equal(model.score(rows), expected)
        with ThreadPoolExecutor(4) as pool:
            assert all(np.array_equal(scores, expected) for scores in pool.map(model.score, [rows] * 12))


def test_a_users_module_in_double_precision_keeps_it():
    module, rows = Offset().double(), ITEMS["tables"]
    expected = -module.layer(torch.tensor(rows) + 0.1).logsumexp(1).detach().numpy()
    with unusual_state():
        assert offbeat.fit(rows, module, settings={"score": "energy"}).score(rows) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("size", [(9, 14), (1, 5), (2, 1)])
def test_sampling_equals_the_border_mode(size):
    random = torch.Generator().manual_seed(0)
    x = torch.randn(4, 3, *size, generator=random, dtype=torch.float64, requires_grad=True)
    grid = 1.5 * torch.randn(4, 6, 7, 2, generator=random, dtype=torch.float64)
    own = distortions.sampled(x, grid)
    expected = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(own, expected)
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), x) for result in (own, expected)))


class WithinMPS(TorchDispatchMode):
    """Fails on what MPS lacks in PyTorch 2.6, and counts the operations."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        name, result = operation.__name__, operation(*args, **kwargs or {})
        assert not any(lacking in name for lacking in ("adaptive", "_aa", "cdist", "linalg_solve", "cholesky"))
        assert not name.startswith("grid_sampler_2d.") or args[3] == 0  # padding with zeros
        assert getattr(result, "dtype", None) != torch.float64
        if name.startswith("convolution"):
            assert args[name.startswith("convolution_backward")].is_contiguous()
        return result


@pytest.mark.parametrize(("cls", "kind", "variant"), [case for case in CASES if case.values[0] is not Patches])
def test_training_keeps_within_what_mps_supports(cls, kind, variant, monkeypatch):
    mode, run = WithinMPS(), loop.Trainer.run

    def checked_run(*args, **kwargs):
        with mode:
            run(*args, **kwargs)

    monkeypatch.setattr(loop.Trainer, "run", checked_run)
    monkeypatch.setattr(loop.Trainer, "channels_last", False)
    fit(cls, kind, variant)
    assert mode.count > 50
