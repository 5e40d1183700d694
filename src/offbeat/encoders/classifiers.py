"""Calling a user's fitted scikit-learn classifier or PyTorch module."""

import sys
from contextlib import nullcontext
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offbeat.arrays import Floats
from offbeat.errors import OffbeatError
from offbeat.forking import claim_torch
from offbeat.io.table import Table
from offbeat.kernels.torch_state import single_precision, standard_modes


def _is_module(item: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(item, torch.nn.Module)


def is_classifier(item: object) -> bool:
    """Whether it is a PyTorch module or a scikit-learn classifier. One that is not fitted is refused."""
    if _is_module(item) or hasattr(item, "classes_"):
        return True
    if "sklearn.base" in sys.modules and hasattr(item, "__sklearn_tags__") and not isinstance(item, type):
        from sklearn.base import is_classifier as says_so

        if says_so(item):
            raise OffbeatError(f"The {type(item).__name__} is not fitted. Fit it first, on other data than this.")
    return False


def on_rows(classifier: Any, rows: pl.DataFrame) -> Floats:
    """A classifier that was fitted on named columns gets a frame, and any other an array."""
    if not hasattr(classifier, "feature_names_in_"):
        return _outputs(classifier, rows.to_numpy(writable=True))
    names = list(classifier.feature_names_in_)
    spelt = Table(rows).match(names) or dict(zip(names, rows.columns, strict=False))  # an array has no names
    own = pl.DataFrame({name: rows[spelt[name]] for name in names if name in spelt})
    if not find_spec("pandas"):
        return _outputs(classifier, own)
    import pandas as pd

    return _outputs(classifier, pd.DataFrame({column.name: column.to_numpy(writable=True) for column in own}))


def on_pictures(classifier: Any, pictures: NDArray[Any]) -> Floats:
    """A module gets the channels first, and 8-bit pixels over 255. Any other gets each picture as a row."""
    if not _is_module(classifier):
        return _outputs(classifier, pictures.reshape(len(pictures), -1))
    return _outputs(classifier, np.moveaxis(pictures, 3, 1) / np.float32(255 if pictures.dtype == np.uint8 else 1))


def _outputs(classifier: Any, x: Any) -> Floats:
    try:
        if _is_module(classifier):
            result = _forward(classifier, x)
        else:
            # Only a logistic regression's decision function is sure to be its logits.
            exact = type(classifier.steps[-1][1] if hasattr(classifier, "steps") else classifier).__name__.startswith(
                "Logistic"
            )
            logits = exact or not hasattr(classifier, "predict_proba")
            result = classifier.decision_function(x) if logits else classifier.predict_proba(x)
        return np.asarray(result, float).reshape(len(x), -1)
    except Exception as error:  # the user's own code, which may raise anything
        raise OffbeatError(f"The {type(classifier).__name__} failed on data of shape {x.shape}: {error}") from error


def _forward(module: Any, x: NDArray[Any]) -> NDArray[Any]:
    """In evaluation mode, on the module's own device and in its own dtype; the module is left as it was."""
    import torch

    claim_torch()
    modes = {part: part.training for part in module.modules()}
    weights = (one for one in chain(module.parameters(), module.buffers()) if one.is_floating_point())
    like = next(weights, torch.zeros(0, dtype=torch.float32, device="cpu"))
    # A module in double precision may rely on that being the default for the tensors that it makes.
    default_dtype = nullcontext() if like.dtype == torch.float64 else single_precision()
    try:
        module.eval()
        with standard_modes(gradients=False), default_dtype:
            outputs = [module(part.to(like)) for part in torch.split(torch.tensor(x), 4096)]
            return torch.cat([getattr(one, "logits", one) for one in outputs]).cpu().double().numpy()
    finally:
        for part, training in modes.items():
            part.training = training
