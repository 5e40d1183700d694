"""What each part of the default vae-svdd contributes, on training pictures alone.

For each class, 800 of its pictures and 2,000 of the others are scored, after training on the rest of the class.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from common import quality, show

from offbeat.context import silent
from offbeat.detectors import VAESVDD
from offbeat.detectors.neural import networks, vae_svdd
from offbeat.evaluation import datasets


def raw_filters(self, x):
    """`Edges.forward` as an ordinary convolution, with ReLU and pooling."""
    responses = torch.nn.functional.conv2d(x, self.weight, padding=self.SIDE // 2).relu()
    return networks._pooled(responses, self.GRID)


VARIANTS = {  # settings, and what to replace
    "default": ({}, []),
    "no whitening": ({"weight_decay": 1e6}, []),
    "ordinary first layer": ({}, [(networks.Edges, "forward", raw_filters)]),
    "second layer unseen": ({}, [(vae_svdd, "SHARES", (1, 0, vae_svdd.SHARES[2]))]),
    "colours unseen": ({}, [(vae_svdd, "SHARES", (1, 1, 0))]),
    "VAE not trained": ({"epochs": 0}, []),
}

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("name", choices=list(datasets.URLS))
    options.add_argument("data", type=Path, help="the folder of IDX files")
    arguments = options.parse_args()
    loaded, results = datasets.load(arguments.name, arguments.data, None, silent), {name: {} for name in VARIANTS}
    for normal in range(0, 10, 2):
        own, others = (loaded.train[(loaded.train_classes == normal) == same] for same in (True, False))
        for name, (settings, replacements) in VARIANTS.items():
            with ExitStack() as stack:
                for replacement in replacements:
                    stack.enter_context(patch.object(*replacement))
                scores = VAESVDD(**settings).fit(own[800:]).score(np.vstack([own[:800], others[:2000]]))
            results[name][normal] = quality(np.arange(2800) >= 800, scores)["auroc"]
    show(arguments.name, {name: own | {"mean": np.mean(list(own.values()))} for name, own in results.items()})
