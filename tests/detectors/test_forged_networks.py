"""A network's model file whose fields do not fit together is refused: when it loads, or when the network is built."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import TINY_WEIGHTS, discs

import offbeat
from offbeat import storage, validation
from offbeat.detectors import ClassAuto, Detector, Logits, Patches, SparseCoding, named
from offbeat.detectors.neural.base import Neural

FIXTURES = Path(__file__).parent.parent / "fixtures"
PATHS = [
    path
    for path in sorted(FIXTURES.glob("format1/*.offbeat"))
    if issubclass(named(path.stem.partition("-")[2]), Neural | Patches | SparseCoding | Logits)
]


@pytest.fixture(autouse=True)
def beside_the_weights(monkeypatch):
    monkeypatch.chdir(FIXTURES.parent)


def assert_refused(detector, **changes):
    forged = object.__new__(type(detector))
    vars(forged).update({field.name: getattr(detector, field.name) for field in dataclasses.fields(detector)} | changes)
    with pytest.raises((offbeat.ModelFileError, validation.InconsistentError)):  # noqa: PT012
        validation.validate(forged)
        forged.score(np.ones((1, *detector.shape)))


def damaged_arrays(array):
    """With another last side, with another axis, and with a value that is not finite."""
    yield np.zeros((*array.shape[:-1], array.shape[-1] + 1), array.dtype)
    yield array[None]
    if array.size and array.dtype.kind == "f":
        yield np.where(np.arange(array.size).reshape(array.shape) == 0, np.nan, array).astype(array.dtype)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_each_array_is_checked(path):
    detector = offbeat.load(path).detector
    arrays = {name: value for name, value in vars(detector).items() if isinstance(value, np.ndarray)}
    assert arrays
    for name, array in arrays.items():
        for wrong in damaged_arrays(array):
            assert_refused(detector, **{name: wrong})
    for shape in ([], [0], [-3], [4, 4], [6, 6, 0]):
        assert_refused(detector, shape=shape)


@pytest.mark.parametrize(
    "path", [path for path in PATHS if issubclass(named(path.stem.partition("-")[2]), Neural)], ids=lambda p: p.stem
)
def test_weights_must_fit_the_architecture(path):
    detector = offbeat.load(path).detector
    weights, chosen = detector.weights, detector.chosen
    name, array = max(weights.items(), key=lambda item: item[1].size)
    for wrong in [*damaged_arrays(array), array.astype(np.int64), array.astype(np.uint8)]:
        assert_refused(detector, weights=weights | {name: wrong})
    assert_refused(detector, weights={key: value for key, value in weights.items() if key != name})
    assert_refused(detector, weights=weights | {"other": array})
    for width in (8192, 10**12, 0, 16.0, "auto", None):
        assert_refused(detector, chosen=chosen | {"width": width})
    assert_refused(detector, chosen=chosen | {"latent": 4096, "width": 8192})
    assert_refused(detector, chosen={})
    for scale in (0.0, -1.0, np.inf, np.nan):
        assert_refused(detector, scale=scale)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("outputs-logits", {"score_": "distance"}),
        ("pictures-anogan", {"starts": np.zeros((0, 4))}),
        ("pictures-anogan", {"inference": "encoder"}),
        ("pictures-capsule", {"known": np.arange(100_000)}),
        ("pictures-confidence", {"hidden": np.zeros((0, 4), np.float32)}),
        ("pictures-confidence", {"known": np.array([1, 1])}),
        ("pictures-patches", {"preset": "fast"}),
        ("pictures-patches", {"bank": np.zeros((0, 17), np.float32)}),
        ("pictures-patches", {"top": 2.0}),
        ("pictures-sparse-coding", {"patch_size": 2}),
        ("pictures-sparse-coding", {"contrast": 0.0}),
        ("series-seq2seq", {"window": 7}),
        ("tables-vae-svdd", {"centre": np.zeros(3), "sphere": np.eye(3, dtype=np.float32)}),
        ("tables-vae-svdd", {"preset": "paper"}),
    ],
)
def test_fields_must_agree(name, changes):
    assert_refused(offbeat.load(FIXTURES / f"format1/{name}.offbeat").detector, **changes)


def test_a_class_auto_needs_a_classifier_of_its_own_columns():
    detector = offbeat.load(FIXTURES / "format1/tables-class-auto.offbeat").detector
    assert isinstance(detector, ClassAuto)
    assert_refused(detector, classifier=offbeat.load(FIXTURES / "format1/pictures-confidence.offbeat").detector)


@pytest.mark.parametrize(
    ("record", "changes"),
    [
        ("preset_values", {"side": 10**6}),
        ("preset_values", {"detail": 10**6}),
        ("preset_values", {"together": 10**6}),
        ("preset_values", {"depths": [0.5, 7.0]}),
        ("preset_values", {"mix": [1.0]}),
        ("preset_values", {"neighbours": 0}),
        ("provenance", {"response": [1.0]}),
    ],
)
def test_what_patches_records_is_checked_on_loading(record, changes, monkeypatch):
    detector = Patches(weights=TINY_WEIGHTS, side=56).fit(discs(3))
    forged = dataclasses.replace(getattr(detector, record), **changes)
    setattr(detector, record, forged)
    with monkeypatch.context() as patch:
        patch.setattr(type(forged), "validate", lambda self: None)
        content = storage.to_bytes(detector)
    with pytest.raises(offbeat.ModelFileError, match="damaged"):
        storage.from_bytes(content, Detector)


def test_loading_and_checking_import_no_pytorch():
    program = "import sys, offbeat; [offbeat.load(p).info() for p in sys.argv[1:]]; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program, *PATHS], check=False).returncode == 0
