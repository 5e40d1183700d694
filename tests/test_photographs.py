"""Defects in large pictures: `patches`, `sparse-coding`, heat maps and masks."""

import os
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from samples import TINY_WEIGHTS, quick, write_pictures
from scipy.spatial.distance import cdist
from sklearn.decomposition import sparse_encode
from sklearn.metrics import roc_auc_score

import offbeat
from offbeat.detectors.neural import pretrained
from offbeat.detectors.sparse_coding import lasso
from offbeat.kernels.coreset import coreset

BLOT = np.s_[18:34, 120:140]


def cloth(n, seed=0, *, torn=False):
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:128, :160][:, None] + random.uniform(0, 8, (2, n, 1, 1))
    pictures = 128 + 40 * np.sin(x * np.pi / 4) + 40 * np.sin(y * np.pi / 4) + random.normal(0, 4, x.shape)
    if torn:
        pictures[:, *BLOT] = random.uniform(0, 255, (n, 4, 5)).repeat(4, 1).repeat(4, 2)
    return pictures.astype(np.uint8)


@pytest.fixture(scope="module")
def model():
    return offbeat.fit(cloth(20), "sparse-coding")


@pytest.fixture
def folders(tmp_path):
    mask = np.zeros((3, 128, 160), np.uint8)
    mask[:, *BLOT] = 255
    write_pictures(tmp_path / "test/good", cloth(4, 1))
    write_pictures(tmp_path / "test/torn", cloth(3, 2, torn=True))
    write_pictures(tmp_path / "masks/torn", mask, "_mask.png")
    return tmp_path


def test_the_coreset_covers_about_as_well_as_the_exact_greedy_one():
    x = np.random.default_rng(0).standard_t(3, (5000, 6)).astype(np.float32)
    nearest = cdist(x, x[:1])[:, 0]
    for _ in range(399):
        nearest = np.minimum(nearest, cdist(x, x[[nearest.argmax()]])[:, 0])
    chosen = coreset(x, 400)
    assert len(set(chosen)) == 400
    assert cdist(x, x[chosen]).min(axis=1).max() < 1.1 * nearest.max()
    assert len(coreset(np.tile(x[:7], (50, 1)), 400)) == 7


def test_the_lasso_against_scikit_learn():
    x, atoms = np.random.default_rng(0).normal(size=(2, 20, 30)).astype(np.float32)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    assert lasso(x, atoms, 0.5) == pytest.approx(sparse_encode(x, atoms, algorithm="lasso_lars", alpha=0.5), abs=0.01)


@pytest.mark.parametrize(("detector", "settings"), [("auto", {"preset": "fast"}), ("sparse-coding", {})])
def test_the_defect_is_found_and_placed(detector, settings):
    """With the real DINOv2, which is downloaded once."""
    model = offbeat.fit(cloth(12), detector, settings=settings)
    new = np.vstack([cloth(3, 1), cloth(2, 2, torn=True)])
    results = model.detect(new)
    assert model.detector.name == detector.replace("auto", "patches")
    assert results["anomaly_score"][3:].min() > 1.3 * results["anomaly_score"][:3].max()
    assert results["reason"][4].startswith("top right is unlike the normal pictures")
    heat = model.maps(new)[4]
    assert heat.shape == (128, 160)
    assert heat[BLOT].max() == heat.max()


def test_each_training_picture_goes_through_the_network_once(monkeypatch):
    pretrained.backbone(TINY_WEIGHTS)
    calls, features = [], pretrained.Backbone.features
    monkeypatch.setattr(pretrained.Backbone, "features", lambda *a, **k: calls.append(1) or features(*a, **k))
    offbeat.fit(cloth(20), settings=quick("patches"), trim=0.1)
    assert len(calls) == 20


def test_other_weights_are_refused_and_moved_ones_can_be_named(tmp_path, monkeypatch):
    folder = shutil.copytree(TINY_WEIGHTS, tmp_path / "weights")
    model = offbeat.fit(cloth(8), settings=quick("patches") | {"weights": folder})
    model.save(tmp_path / "m")
    expected, data = model.score(cloth(2, 1)), (folder / "model.safetensors").read_bytes()
    (folder / "model.safetensors").write_bytes(data[:-4] + bytes(4 - 1) + b"\x01")
    with pytest.raises(offbeat.OffbeatError, match="not those that the model was fitted with"):
        offbeat.load(tmp_path / "m").score(cloth(2, 1))
    monkeypatch.setenv("OFFBEAT_WEIGHTS", TINY_WEIGHTS)
    assert np.array_equal(offbeat.load(tmp_path / "m").score(cloth(2, 1)), expected)
    for wrong, message in ((tmp_path, "no .safetensors"), (tmp_path / "absent", "Cannot get the weights")):
        with pytest.raises(offbeat.OffbeatError, match=message):
            offbeat.fit(cloth(8), settings={"weights": wrong})


def test_a_convolutional_network_serves_too(tmp_path):
    import transformers

    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32, 64, 64], "depths": [1] * 4, "layer_type": "basic"}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.ResNetModel(transformers.ResNetConfig(**sizes)).save_pretrained(tmp_path)
    model = offbeat.fit(
        cloth(1).repeat(8, 0) + np.arange(8, dtype=np.uint8)[:, None, None], settings={"weights": tmp_path}
    )
    odd = cloth(1)
    odd[:, *BLOT] = 255
    assert model.detect(odd)["reason"][0].startswith("top right")


def test_without_the_extra_auto_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, pretrained.__name__)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(offbeat.OffbeatError, match=r"pip install.*\[vision\]"):
        offbeat.fit(cloth(6))


def test_pixel_auroc_against_scikit_learn(model, folders):
    judged = model.evaluate(folders / "test", "folder", normal="good", masks=folders / "masks")
    truth = np.zeros((7, 128, 160), bool)
    truth[4:, *BLOT] = True
    assert judged.pixel_auroc == pytest.approx(
        roc_auc_score(truth.ravel(), np.ravel(model.maps(folders / "test"))), abs=1e-4
    )
    assert judged.pixel_auroc > 0.98
    (folders / "masks/torn/001_mask.png").unlink()
    with pytest.raises(offbeat.OffbeatError, match=r"no mask.* for torn.001\.png"):
        model.evaluate(folders / "test", "folder", normal="good", masks=folders / "masks")


def test_maps_as_files(model, folders):
    model.save(folders / "m")
    Image.fromarray(cloth(1)[0]).save(folders / "test/good/000.jpg")
    (folders / "test/good/broken.png").write_text("x")

    def run(line):
        return subprocess.run(
            [sys.executable, "-m", "offbeat", *line.split()], cwd=folders, capture_output=True, text=True
        )

    assert run("detect m test --maps maps").returncode == 0
    assert len(list((folders / "maps").rglob("*.png"))) == 8
    picture = np.asarray(Image.open(folders / "maps/torn/000.png")).astype(int)
    redness = picture[..., 0] - picture[..., 2]
    assert redness[BLOT].mean() > 100 > 10 > redness[70:].mean()
    assert run("detect m test --maps maps").returncode == 0
    assert "not a heat map" in run(f"detect m test/torn --maps {write_pictures(folders / 'own', cloth(1))}").stderr
    for place in ("test", "test/maps", "."):
        assert "among the input pictures" in run(f"detect m test --maps {place}").stderr


def test_any_picture_detector_has_maps():
    heat = offbeat.fit(cloth(1).repeat(9, 0) + np.arange(9, dtype=np.uint8)[:, None, None], "knn").maps(
        cloth(1, torn=True)
    )[0]
    assert heat[BLOT].max() == heat.max()


def test_an_absurd_picture_is_refused_from_its_header(model, tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    for side in (11_000, 90_000):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
        (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", os.urandom(9)))
        assert "huge.png (it has more than 100 million pixels" in " ".join(model.examine(tmp_path).notices)
