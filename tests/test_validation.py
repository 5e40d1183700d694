"""A model with a right checksum and wrong contents is refused, or works; and files survive changes to the classes."""

import copy
import dataclasses
import io
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from fixtures.add import NEW
from samples import cloud

import offbeat
from offbeat import migrations, storage
from offbeat.calibration import Calibration
from offbeat.cli.commands import app
from offbeat.detectors import KNN
from offbeat.kernels.neighbours import Index

FORMAT_1 = Path(__file__).parent / "fixtures" / "format1"
MODELS = ["tables-auto", "tables-gaussian", "tables-isolation-forest", "tables-lof", "tables-ocsvm", "tables-pca"]
MODELS += ["tables-samples", "pictures-auto", "pictures-knn", "pictures-samples", "series-auto", "outputs-logits"]


def opened(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return json.loads(archive.read("manifest.json")), safetensors.numpy.load(archive.read("arrays.safetensors"))


def forged(manifest, arrays):
    packed = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(
            "manifest.json", json.dumps(manifest | {"sha256": storage._checksum(manifest["model"], packed)})
        )
        archive.writestr("arrays.safetensors", packed)
    return storage.from_bytes(file.getvalue(), offbeat.Model)


def wrong_arrays(array):
    yield from (array[None], np.zeros(array.shape, np.int8))
    if array.size:
        yield from (array[:0], array[1:], array[..., 1:], np.concatenate([array, array], axis=-1))
        values = {"f": [np.nan, np.inf, np.finfo(array.dtype).max, 0] if array.dtype.kind == "f" else []}
        for value in values.get(array.dtype.kind, [-1, 2**31 - 1]):
            yield np.full(array.shape, value).astype(array.dtype)


def wrong_values(value):
    yield from (None, "x", [])
    if isinstance(value, list):
        yield from (value[1:], value * 2, value[::-1])
    elif isinstance(value, int | float):
        yield from (not value,) if isinstance(value, bool) else (0, -1, value + 1, 10**9, {"float": "nan"})


def places(node, path):
    """Each container in the tree, with its path and each key that holds a field or an item."""
    if isinstance(node, dict):
        node = node.get("fields") or node.get("mapping") or {}
    for key in node if isinstance(node, dict) else range(len(node))[:3] if isinstance(node, list) else ():
        yield path, node, key
        yield from places(node[key], f"{path}.{key}")


def forgeries(manifest, arrays):
    """Each one changes one thing, in place."""
    for name, array in list(arrays.items()):
        for arrays[name] in wrong_arrays(array):
            yield name
        arrays[name] = array
    for path, node, key in list(places(manifest["model"], "model")):
        value = node[key]
        for node[key] in wrong_values(value):
            yield f"{path}.{key}"
        node[key] = value


@pytest.mark.parametrize("name", MODELS)
def test_a_forged_model_is_refused_or_works(name):
    manifest, arrays = opened(storage.to_bytes(offbeat.load(FORMAT_1 / f"{name}.offbeat")))
    new, refused = FORMAT_1 / NEW.get(name.partition("-")[0], "new.csv"), 0
    shared_parts_too = name in ("tables-gaussian", "pictures-knn", "series-auto", "outputs-logits")
    for what in forgeries(manifest, arrays):
        if "detector" not in what and not shared_parts_too:
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # overflow, from huge numbers
                model = forged(manifest, arrays)
                assert not model.detect(new)["anomaly_score"].is_nan().any()
                model.info()
        except offbeat.OffbeatError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("name", "array", "change"),
    [
        ("tables-isolation-forest", "scorer.detector.columns", lambda x: x + 1000),
        ("tables-isolation-forest", "scorer.detector.lengths", lambda x: x[:, :1]),
        ("tables-auto", "scorer.detector.whitening", lambda x: np.tile(x, (2, 1))),
        ("tables-auto", "scorer.detector.rows", lambda x: x * np.nan),
        ("tables-auto", "scorer.features.numbers", lambda x: x + 1),
        ("tables-knn", "scorer.detector.rows", lambda x: x[:, 1:]),
        ("tables-ocsvm", "scorer.detector.weights", lambda x: np.tile(x, 2)),
        ("tables-samples", "scorer.detector.samples.0", lambda x: x[..., :4]),
        ("tables-samples", "scorer.detector.samples.0", lambda x: x.astype(np.float16)),
        ("tables-pca", "examples.averages", lambda x: x[:, 1:]),
        ("tables-confidence", "scorer.detector.known", lambda x: x + 5),
        ("tables-class-auto", "scorer.detector.classifier.known", lambda x: x + 5),
        ("series-auto", "scorer.features.examples", lambda x: x[:, 1:]),
    ],
)
def test_what_would_lead_a_kernel_astray_is_refused_at_load(name, array, change):
    manifest, arrays = opened((FORMAT_1 / f"{name}.offbeat").read_bytes())
    forged(manifest, arrays)
    with pytest.raises(offbeat.ModelFileError, match="do not fit together"):
        forged(manifest, arrays | {f"model.{array}": change(arrays[f"model.{array}"])})


@pytest.mark.parametrize("query", [np.full((1, 2), np.nan), np.zeros((1, 3))])
def test_the_index_refuses_what_it_cannot_search(query):
    with pytest.raises(offbeat.OffbeatError):
        Index(np.eye(2), 1).query(query)


def test_save_refuses_what_load_would_and_keeps_the_old_file(tmp_path, monkeypatch):
    model, path = offbeat.fit(cloud(60), "knn"), tmp_path / "m.offbeat"
    model.save(path)
    before, broken = path.read_bytes(), copy.deepcopy(model)
    broken.detector.rows = broken.detector.rows[:, 1:]
    with pytest.raises(offbeat.OffbeatError, match=r"Did not write .* \"rows\""):
        broken.save(path)
    monkeypatch.setattr(storage, "MOST_BYTES", len(before) // 2)
    with pytest.raises(offbeat.OffbeatError, match=r"Did not write .* the limit"):
        model.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize("name", ["m.onnx", "m.PKL", "m.pt", "m.json", "m.offbeat.gz"])
def test_a_name_that_promises_another_format_is_refused(name, model, tmp_path):
    with pytest.raises(offbeat.OffbeatError, match="own format"):
        model.save(tmp_path / name)
    with pytest.raises(offbeat.OffbeatError, match="own format"):  # before the data is even looked for
        app(["fit", "absent.csv", "-o", str(tmp_path / name)], standalone_mode=False)
    assert not list(tmp_path.iterdir())


def test_a_field_with_a_default_can_be_added(monkeypatch):
    @dataclasses.dataclass
    class Later(Calibration):
        window: int = 7
        levels: list[float] = dataclasses.field(default_factory=list)

    monkeypatch.setitem(storage._classes, "calibration", Later)
    calibration = offbeat.load(FORMAT_1 / "tables-auto.offbeat").calibration
    assert (calibration.window, calibration.levels, len(calibration.scores)) == (7, [], 120)


def test_every_step_from_the_files_version_runs_in_order(monkeypatch):
    def rename(model, arrays):
        for fields in migrations.records(model, "detector.knn"):
            fields["k"] = fields.pop("n_neighbors")

    def rename_back(model, arrays):
        for fields in migrations.records(model, "detector.knn"):
            fields["n_neighbors"] = fields.pop("k") + 1

    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, rename, rename_back])
    assert offbeat.load(FORMAT_1 / "tables-knn.offbeat").detector.n_neighbors == KNN().n_neighbors + 1


def test_a_field_from_a_later_version_is_not_dropped_silently():
    manifest, arrays = opened((FORMAT_1 / "tables-knn.offbeat").read_bytes())
    manifest["model"]["fields"]["profile"] = 1
    with pytest.raises(offbeat.ModelFileError, match="Upgrade Offbeat"):
        forged(manifest, arrays)


def test_a_report_is_not_written_under_the_name_of_a_pdf(model, fresh, tmp_path):
    with pytest.raises(offbeat.OffbeatError, match="written as HTML"):
        offbeat.report.save(model.examine(fresh), tmp_path / "page.pdf")
    with pytest.raises(offbeat.OffbeatError, match="written as HTML"):
        app(["detect", "absent.offbeat", "absent.csv", "--report", "page.pdf"], standalone_mode=False)
