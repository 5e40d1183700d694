"""`offbeat.reproduce`: each class in turn is normal, and all others are anomalies."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from offbeat import __version__
from offbeat.arrays import Floats
from offbeat.context import Context, Progress, silent
from offbeat.detectors import Detector, check_settings, create
from offbeat.errors import OffbeatError
from offbeat.evaluation import datasets
from offbeat.evaluation.metrics import Costs, Curve
from offbeat.io.atomic import replacing

#: Mean AUROCs from Ruff et al. (2018). For vae-svdd they are DASVDD's, the best that we found in its family.
PUBLISHED = {
    "mnist": {
        "ocsvm": 0.913, "isolation-forest": 0.923, "dcae": 0.897, "anogan": 0.913, "deep-svdd": 0.948,
        "vae-svdd": 0.977,
    },
    "fashion-mnist": {"vae-svdd": 0.926},
}  # fmt: skip
SHALLOW = ("ocsvm", "isolation-forest")  # published on `_reduced` pictures
TUNED = {"ocsvm": {"nu": 0.1, "gamma": 2**-6}}  # published after a search too; ours used training pictures only


@dataclass(frozen=True)
class Reproduction:
    """For each detector and normal class, the AUROC and the seconds taken to fit and score."""

    auroc: dict[str, dict[int, float]]
    seconds: dict[str, dict[int, float]]
    published: dict[str, float]
    notices: list[str]

    def rows(self) -> list[list[str]]:
        """The table as text, headings first."""
        classes = next(iter(self.auroc.values()))
        return [
            ["detector", *map(str, classes), "mean", "published", "s a class"],
            *(
                [
                    name,
                    *(f"{value:.3f}" for value in (*own.values(), fmean(own.values()))),
                    f"{self.published[name]:.3f}" if name in self.published else "-",
                    f"{fmean(self.seconds[name].values()):.1f}",
                ]
                for name, own in self.auroc.items()
            ),
        ]


def reproduce(
    dataset: str,
    *,
    data: str | PathLike[str] | None = None,
    url: str | None = None,
    detectors: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    normal_classes: Sequence[int] = (),
    seed: int = 0,
    progress: Progress = silent,
) -> Reproduction:
    """Train each bare detector on one class's training pictures, and take its AUROC on all test pictures.

    `dataset` is "mnist" or "fashion-mnist": in the folder `data`, or else downloaded once, from the mirror `url` if
    given. `detectors` are "auto" and "vae-svdd" by default; each takes those of `settings` that it has. Results are
    kept in the cache until the run is complete, so the same call resumes after an interruption.
    """
    names, settings = [detectors] if isinstance(detectors, str) else detectors or ["auto", "vae-svdd"], settings or {}
    templates, context = {name: create(name, TUNED.get(name), "pictures") for name in names}, Context(seed=seed)
    check_settings(settings, templates.values())
    chosen = [one.configured({k: v for k, v in settings.items() if k in one.declared()}) for one in templates.values()]
    loaded = datasets.load(dataset, None if data is None else Path(data).expanduser(), url, progress)
    classes = np.intersect1d(loaded.train_classes, loaded.test_classes).tolist()
    for wrong in set(normal_classes) - set(classes):
        raise OffbeatError(f"There is no class {wrong!r}; the classes are {', '.join(map(str, classes))}.")
    if not np.ptp(loaded.test_classes):
        raise OffbeatError("The test pictures are all of one class, so none of them is an anomaly.")

    result = Reproduction({name: {} for name in templates}, {name: {} for name in templates}, PUBLISHED[dataset], [])
    runs = [(one, normal) for one in chosen for normal in sorted(set(normal_classes or classes))]
    journal, resumed = [], 0
    for done, (detector, normal) in enumerate(runs):

        def watch(task: str, *steps: int, run: str = f"{done + 1}/{len(runs)} {detector.name}, class {normal}") -> None:
            progress(f"{run}. {task}", *steps)

        which = repr((__version__, loaded.checksums, detector, normal, seed)).encode()
        journal.append(path := datasets.cache_folder("unfinished") / f"{hashlib.sha256(which).hexdigest()}.json")
        resumed += path.exists()
        if not path.exists():
            watch("Fitting", 0, 1)
            outcome = _run(detector, loaded, normal, replace(context, progress=watch))
            with replacing(path) as file:
                file.write(json.dumps(outcome).encode())
        result.auroc[detector.name][normal], result.seconds[detector.name][normal] = json.loads(path.read_bytes())
    for path in journal:
        path.unlink(missing_ok=True)

    if resumed:
        result.notices.append(f"Resumed: {resumed} of {len(runs)} results come from an interrupted run.")
    if loaded.checksums != datasets.CHECKSUMS[dataset]:
        result.notices.append(f"The files in {data} are not the original {dataset}; published means do not apply.")
        return replace(result, published={})
    if "vae-svdd" in templates:
        result.notices.append("The published mean beside vae-svdd is DASVDD's, the best that we found in its family.")
    if len(runs) < len(chosen) * len(classes):
        result.notices.append("Published means are over all ten classes.")
    return result


def _run(detector: Detector, loaded: datasets.Dataset, normal: int, context: Context) -> tuple[float, float]:
    start = time.perf_counter()
    train, test = loaded.train[loaded.train_classes == normal] / 255, loaded.test / 255
    if detector.name in SHALLOW:
        train, test = _reduced(train, test)
    scores = detector.configured().fit(train, context).score(test)
    return Curve(scores, loaded.test_classes != normal, Costs(None, None, None)).auroc()[0], time.perf_counter() - start


def _reduced(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """Each picture normalised by its mean and mean absolute deviation, then PCA to 95% of the training variance."""
    from sklearn.decomposition import PCA

    rows = [x.reshape(len(x), -1) - x.mean(axis=(1, 2))[:, None] for x in (train, test)]
    train, test = (x / np.maximum(np.abs(x).mean(axis=1, keepdims=True), 1e-9) for x in rows)
    projection = PCA(0.95, svd_solver="covariance_eigh").fit(train)
    return projection.transform(train), projection.transform(test)
