"""Pictures as people save them, through `offbeat.fit`."""

import gzip
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image
from samples import alarm_rate, cloud, discs, fit_any, idx, quick, scratched, write_pictures

import offbeat
from offbeat import report
from offbeat.io.atomic import check_target

ORANGE = [1, 0.6, 0.2]
ODD = scratched(discs(1, 9))[0]


@pytest.fixture(scope="module")
def grey():
    return offbeat.fit(discs(300))


@pytest.fixture(scope="module")
def coloured():
    return offbeat.fit(discs(300, tint=ORANGE))


def turned(image):
    exif = Image.Exif()
    exif[0x112] = 6
    return image.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


SAVED = {
    "plain.png": lambda image: (image, {}),
    "rgb.bmp": lambda image: (image.convert("RGB"), {}),
    "rgba.png": lambda image: (image.convert("RGBA"), {}),
    "grey-alpha.png": lambda image: (image.convert("LA"), {}),
    "palette.png": lambda image: (image.convert("P"), {}),
    "cmyk.tif": lambda image: (image.convert("CMYK"), {}),
    "16-bit.png": lambda image: (Image.fromarray(np.asarray(image, np.uint16) * 257), {}),
    "16-bit.tiff": lambda image: (Image.fromarray((np.asarray(image, np.uint16) * 257).astype(">u2")), {}),
    "float.tif": lambda image: (Image.fromarray(np.asarray(image, np.float32) / 255), {}),
    "lossless.webp": lambda image: (image, {"lossless": True}),
    "larger.PNG": lambda image: (image.resize((60, 36), Image.Resampling.NEAREST), {}),
    "bad-exif.png": lambda image: (image, {"exif": b"Exif\0\0garbage"}),
    "cut-exif.webp": lambda image: (image, {"exif": b"Exif\0\0II*\0\x08\0\0\0\x05\0\1", "lossless": True}),
    "turned.png": turned,
    "turned.tif": turned,
    "turned.jpg": lambda image: (turned(image.resize((960, 960), 0))[0], turned(image)[1] | {"quality": 100}),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_arrays_score(grey, tmp_path, name):
    image, options = SAVED[name](Image.fromarray(ODD))
    image.save(tmp_path / name, **options)
    assert grey.score(tmp_path / name) == pytest.approx(grey.score(ODD[None]), rel=2e-3)


FORMS = {
    "0 to 1": lambda x: x / 255,
    "0 to 255": lambda x: x.astype(float),
    "wide integers": lambda x: x.astype(int),
    "one channel": lambda x: x[..., None],
    "three equal channels": lambda x: np.stack([x] * 3, axis=3),
    "a list of arrays": list,
    "nested lists": lambda x: x.tolist(),
    "images": lambda x: [Image.fromarray(one) for one in x],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_in_memory_gives_the_same_model(grey, form):
    new, expected = discs(9, 1), pytest.approx(grey.score(discs(9, 1)), rel=1e-3)
    assert grey.score(FORMS[form](new)) == expected
    assert offbeat.fit(FORMS[form](discs(300))).score(new) == expected


def test_array_files(grey, tmp_path):
    new = discs(6, 1)
    np.save(tmp_path / "x.npy", new)
    (tmp_path / "a-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(new)))
    (tmp_path / "a-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(np.arange(6) % 2)))
    assert np.array_equal(grey.score(tmp_path / "x.npy"), grey.score(new))
    assert np.array_equal(grey.score(tmp_path / "a-images-idx3-ubyte.gz"), grey.score(new))
    assert grey.evaluate(tmp_path / "a-images-idx3-ubyte.gz", "label").anomalies == 3
    (tmp_path / "cut").write_bytes(idx(new)[:-1])
    with pytest.raises(offbeat.OffbeatError, match="incomplete IDX"):
        grey.score(tmp_path / "cut")


def test_a_folder_with_clutter_and_a_corrupt_picture(tmp_path):
    folder = write_pictures(tmp_path / "p", discs(120))
    for junk in ("Thumbs.db", ".DS_Store", "._000.png", "photo.heic"):
        (folder / junk).write_bytes(b"junk")
    (folder / "cut.png").write_bytes((folder / "000.png").read_bytes()[:80])
    (folder / "again").symlink_to(folder)
    model = offbeat.fit(folder)
    assert np.array_equal(model.score(ODD[None]), offbeat.fit(discs(120)).score(ODD[None]))
    assert '1 file(s) that are not PNG, JPEG, TIFF, BMP or WebP: "photo.heic"' in model.notices[0]
    assert "cut.png" in model.notices[1]
    for found in (model.examine(folder), offbeat.survey(folder)):
        assert len(found.scores) == 121
        assert found.scores.argmax() == 120
        assert found.results["reason"][120].startswith("the picture is unreadable")
        assert "cut.png" in found.notices[-1] + found.notices[1]
        assert "cut.png" in report.render(found)


def test_sub_folders_are_labels_and_groups(tmp_path):
    write_pictures(tmp_path / "good", discs(110))
    write_pictures(tmp_path / "<b>scratch", scratched(discs(8, 1)))
    model = offbeat.fit(tmp_path, label="folder", normal="good")
    assert model.training_rows == 110
    evaluation = model.evaluate(tmp_path, "folder", normal="good")
    assert (evaluation.auroc, evaluation.recall) == (1, 1)
    assert "<b>scratch" not in report.render(evaluation)
    assert offbeat.fit(tmp_path, group="folder").info()["calibration"].endswith("by group")
    best = offbeat.compare(tmp_path, tmp_path, label="folder", normal="good", detectors=["auto", "pca"])
    assert best.leaderboard["auroc"].to_list() == [1, 1]


@pytest.mark.parametrize("name", ["auto", "vae-svdd"])
def test_the_promised_rate_holds(name):
    model = offbeat.fit(discs(2000, side=8), name, settings=quick(name), false_alarm_rate=0.1)
    assert alarm_rate(model, discs(3000, 1, side=8)) == pytest.approx(0.1, abs=0.035)


def test_repeated_training_pictures_do_not_raise_the_rate():
    model = offbeat.fit(np.vstack([discs(200)] * 4), false_alarm_rate=0.1)
    assert alarm_rate(model, discs(1000, 1)) == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize("name", ["auto", "pca"])
def test_calibrating_leaves_out_training_pictures(name):
    model = offbeat.fit(discs(300), name).calibrate(np.vstack([discs(300)[:20], discs(150, 1)]))
    assert len(model.calibration.scores) == 150


@pytest.mark.parametrize("name", ["auto", "vae-svdd"])
def test_colour_and_brightness_count(name):
    model = offbeat.fit(discs(600, tint=ORANGE), name, settings=quick(name))
    for tint, words in (([0.2, 0.6, 1], "unexpected colour"), ([0.5, 0.3, 0.1], "")):
        found = model.detect(discs(20, 1, tint=tint))
        assert found["is_anomaly"].all()
        assert found["reason"].str.contains(words).all()


@pytest.mark.parametrize("name", ["auto", "pca", "knn"])
def test_the_reason_says_where(name):
    model, odd = offbeat.fit(discs(300), name), scratched(discs(10, 1))
    for pictures, region in ((odd, "top left"), (odd[:, ::-1], "bottom left"), (odd[:, :, ::-1], "top right")):
        assert model.detect(pictures)["reason"].str.starts_with(f"{region} is brighter").sum() >= 9


def test_plain_breaches_are_flagged_by_every_detector(picture_detector):
    model, new = fit_any(discs(60) / 255, picture_detector, settings=quick(picture_detector)), discs(3, 1) / 255
    new[0, 5, 5], new[1, 0, 0] = 1e30, np.nan
    found = model.detect(new)
    assert found["reason"][0].startswith("pixels run from")
    assert found["reason"][1] == "the picture is unreadable: some pixels are not finite numbers"
    assert found["anomaly_score"][2] == pytest.approx(model.score(new[2:])[0], rel=1e-5)


def test_one_colour_picture_among_grey_ones_makes_a_colour_model():
    pictures = [*discs(200), *discs(1, tint=ORANGE), *discs(100, 1)]
    assert offbeat.fit(pictures, "knn").info()["data"].startswith("colour pictures")


def test_transparent_parts_hide_what_is_under_them(coloured):
    layers = np.zeros((2, 12, 12, 4), np.uint8)
    layers[1, ..., :3], layers[:, 0, 0], plain = 200, 255, np.full((1, 12, 12), 0.5)
    plain[0, 0, 0] = 1
    assert coloured.score(layers) == pytest.approx(coloured.score(plain)[0])
    padded = np.pad(discs(2, tint=ORANGE), [(0, 0)] * 3 + [(0, 1)])
    assert coloured.score(padded) == pytest.approx(coloured.score(padded[..., :3]))


def test_white_follows_the_training_pictures():
    fractions, new = discs(300) / 255, discs(9, 1)
    fractions[0, 0, 0] = 3
    model = offbeat.fit(fractions)
    assert model.score(new) == pytest.approx(model.score(new / 255), rel=1e-3)
    assert model.score(new) == pytest.approx(model.score(new.astype(int)))
    dim = offbeat.fit(discs(100).astype(np.uint16) * 2)
    assert dim.score(new * 2.0) == pytest.approx(dim.score(new.astype(np.uint16) * 2))


def test_corrupt_files_do_not_set_the_size(tmp_path):
    for i, path in enumerate(sorted(write_pictures(tmp_path, discs(300)).iterdir())):
        if i % 50 != 3:
            path.write_bytes(b"")
    assert offbeat.fit(tmp_path).info()["data"].endswith("12 x 12 pixels")


def test_compare_takes_a_plain_training_folder_and_nested_labelled_ones(tmp_path):
    write_pictures(tmp_path / "train", discs(60))
    write_pictures(tmp_path / "test" / "good" / "monday", discs(10, 1))
    write_pictures(tmp_path / "test" / "bad", scratched(discs(4, 2)))
    found = offbeat.compare(tmp_path / "train", tmp_path / "test", label="folder", normal="good", detectors="auto")
    assert (found.evaluation.anomalies, found.evaluation.auroc) == (4, 1)
    paths = sorted((tmp_path / "train").iterdir())
    for given in (iter(paths), np.array(paths), pl.Series(map(str, paths))):
        assert np.array_equal(found.best.score(given), found.best.score(tmp_path / "train"))


def test_scan_finds_odd_pictures():
    found = offbeat.scan(np.vstack([discs(300), 255 - discs(6, 1)]))
    assert found["is_anomaly"][300:].all()
    assert found["is_anomaly"][:300].sum() <= 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((12, 12, 3)), r"one picture.*x\[None\]"),
        (np.zeros((12, 12)), "takes pictures"),
        (np.zeros((2, 12, 12, 2)), "2 channel"),
        (np.zeros((0, 12, 12)), "no pictures"),
        (np.full((2, 12, 12), "a"), "not real numbers"),
        ("absent.png", "No such file"),
    ],
)
def test_bad_input(grey, data, message):
    with pytest.raises(offbeat.OffbeatError, match=message):
        grey.score(data)


def test_bad_folders_and_kinds(model, tmp_path):
    with pytest.raises(offbeat.OffbeatError, match="There are no PNG"):
        offbeat.fit(tmp_path)
    for i in range(6):
        (tmp_path / f"{i}.jpg").write_text("no picture")
    with pytest.raises(offbeat.OffbeatError, match=r"only 0 picture.*0\.jpg \(damaged"):
        offbeat.fit(tmp_path)
    with pytest.raises(offbeat.OffbeatError, match="among the input files"):
        check_target(tmp_path / "0.jpg", tmp_path)
    with pytest.raises(offbeat.OffbeatError, match="takes a table"):
        model.score(discs(2))
    with pytest.raises(offbeat.OffbeatError, match='"dcae" takes pictures, not tables'):
        offbeat.fit(cloud(50), "dcae")


def test_the_command_line_repeats_the_librarys_scores(picture_detector, tmp_path):
    model = fit_any(discs(40), picture_detector, settings=quick(picture_detector))
    model.save(tmp_path / "m")
    write_pictures(tmp_path / "new" / "a", [ODD, ODD])
    command = [sys.executable, "-m", "offbeat", "detect", "m", "new"]
    written = pl.read_csv(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert written.columns[:6] == ["path", "folder", "anomaly_score", "p_value", "is_anomaly", "reason"]
    assert written.row(1)[:2] == ("new/a/001.png", "a")
    assert written["anomaly_score"].to_list() == pytest.approx([model.score(ODD[None])[0]] * 2, rel=1e-6)


def test_the_demo():
    shown = subprocess.run([sys.executable, "-m", "offbeat", "demo", "images"], capture_output=True, text=True).stdout
    caught = next(line for line in shown.splitlines() if "caught" in line)
    assert int(caught.split(":")[1].split()[0]) >= 24


def test_large_pictures_are_shrunk_alike_from_files_and_arrays(tmp_path):
    pictures = discs(30, side=150, tint=ORANGE)
    model = offbeat.fit(write_pictures(tmp_path, pictures), "knn")
    assert (model.schema.height, model.schema.width, model.schema.channels) == (64, 64, 3)
    assert model.score(tmp_path) == pytest.approx(model.score(pictures), rel=1e-5)
