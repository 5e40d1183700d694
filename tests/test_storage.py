import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fixtures.add import NEW
from samples import cloud

import offbeat
from offbeat import storage

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    offbeat.fit(cloud(30, 2)).save(tmp_path / "m.offbeat")
    return tmp_path / "m.offbeat"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.offbeat")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models_of_every_format_still_open(path, monkeypatch):
    monkeypatch.chdir(FIXTURES.parent)
    expected = json.loads(path.with_suffix(".json").read_text())
    results = offbeat.load(path).detect(path.with_name(NEW.get(path.name.partition("-")[0], "new.csv")))
    assert results["anomaly_score"].to_list() == pytest.approx(
        expected["anomaly_score"], rel=1e-2 if "patches" in path.name else 1e-4
    )
    assert results["is_anomaly"].to_list() == expected["is_anomaly"]


def test_each_detector_has_a_fixture_of_the_current_format():
    saved = {path.stem for path in (FIXTURES / f"format{storage.VERSION}").glob("*.offbeat")}
    assert saved == {f"{kind}-{cls.name}" for cls in offbeat.detectors.REGISTRY for kind in cls.takes}


def test_the_file_is_a_manifest_and_arrays_and_repeats_exactly(saved, tmp_path):
    with zipfile.ZipFile(saved) as archive:
        assert archive.namelist() == ["manifest.json", "arrays.safetensors"]
    offbeat.load(saved).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_truncated_file(saved):
    whole = saved.read_bytes()
    for size in (2, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:size])
        with pytest.raises(offbeat.ModelFileError, match="damaged or cut short"):
            offbeat.load(saved)


def test_a_flipped_bit_is_an_error_or_harmless(saved):
    whole, new = saved.read_bytes(), cloud(3, 2, seed=1)
    expected, refused = offbeat.load(saved).score(new), 0
    for at in [*range(0, len(whole), 37), *range(len(whole) - 150, len(whole))]:
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert np.array_equal(offbeat.load(saved).score(new), expected)
        except offbeat.ModelFileError:
            refused += 1
    assert refused > len(whole) // 50


@pytest.mark.parametrize(
    ("member", "manifest", "message"),
    [
        ("other.txt", {}, "not an Offbeat model"),
        ("manifest.json", {"format": "other"}, "not an Offbeat model"),
        ("manifest.json", {"format": storage.FORMAT, "version": storage.VERSION + 1}, "Upgrade Offbeat"),
        ("manifest.json", {"format": storage.FORMAT, "version": 1}, "damaged"),
    ],
)
def test_other_zips(tmp_path, member, manifest, message):
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr(member, json.dumps(manifest))
    with pytest.raises(offbeat.ModelFileError, match=message):
        offbeat.load(tmp_path / "m")


def test_an_edit_in_a_sound_zip_is_refused(saved):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    random, start = np.random.default_rng(0), members["manifest.json"].index(b'"model"')
    digits = [
        at
        for at, byte in enumerate(members["manifest.json"])
        if at > start and 49 <= byte <= 56 and not members["manifest.json"][at - 1 : at].isdigit()
    ]
    places = [("manifest.json", at) for at in random.choice(digits, 60)]
    for name, at in places + [
        ("arrays.safetensors", at) for at in random.integers(len(members["arrays.safetensors"]), size=60)
    ]:
        edited = members | {name: members[name][:at] + bytes([(members[name][at] + 1) % 256]) + members[name][at + 1 :]}
        with zipfile.ZipFile(saved, "w") as archive:
            for member, content in edited.items():
                archive.writestr(member, content)
        with pytest.raises(offbeat.ModelFileError, match="damaged"):
            offbeat.load(saved)


def test_foreign_and_missing_files(tmp_path):
    with pytest.raises(offbeat.ModelFileError, match="Cannot read the model"):
        offbeat.load(tmp_path / "m")
    (tmp_path / "m").write_text("a,b\n1,2\n")
    with pytest.raises(offbeat.ModelFileError, match="not an Offbeat model"):
        offbeat.load(tmp_path / "m")


def test_a_format_1_model_learns_which_fields_records_may_leave_out():
    model = offbeat.load(FIXTURES / "format1" / "tables-auto.offbeat")
    record = pl.read_csv(FIXTURES / "format1" / "new.csv").row(5, named=True)
    without = {name: value for name, value in record.items() if name != "balance"}
    assert model.schema.optional == ["balance"]
    assert model.score([without]) == model.score([record | {"balance": None}])
