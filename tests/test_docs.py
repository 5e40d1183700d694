"""The manual's examples run, each page's in order, on small stand-ins for the files that they name."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from samples import changed, digits, discs, labelled, payments, pump, scratched, write_pictures

import offbeat
from offbeat import detectors, storage
from offbeat.cli.commands import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = ("serve", "reproduce", "--cluster", "cluster.detect_files")  # they need a server, or a download


def lay_out(photographs):
    for name, rows in {
        "normal": payments(300),
        "new": labelled(60),
        "labelled": labelled(),
        "everything": labelled(),
    }.items():
        rows.drop("kind", strict=False).write_csv(f"{name}.csv")
    pump(400).rename({"when": "datetime"}).write_csv("healthy.csv")
    changed(pump(600)[400:], 90, flow=60.0).rename({"when": "datetime"}).with_columns(
        anomaly=np.arange(200) == 90
    ).write_csv("today.csv")
    Path("logs").mkdir()
    labelled().write_csv("logs/1.csv")
    side = 112 if photographs else 12
    for name, pictures in {"good": discs(6, 0, side), "new": discs(1, 1, side), "test/good": discs(1, 2, side)}.items():
        write_pictures(Path(name), pictures)
    write_pictures(Path("test/scratch"), scratched(discs(1, 3, side)))
    write_pictures(Path("masks"), (scratched(np.zeros((1, side, side), np.uint8)) > 0).astype(np.uint8) * 255)
    for name, tint in (("known/red", [1, 0.2, 0.2]), ("known/blue", [0.2, 0.2, 1]), ("missed", [0.2, 1, 0.2])):
        write_pictures(Path(name), discs(10, tint=tint))
    np.save("logits.npy", digits()[0][:, 3] / 20)


@pytest.fixture(autouse=True)
def forget_example_classes():
    """Offbeat's own classes register on import, perhaps during a test, and must stay."""
    yield
    for name in [name for name, cls in storage._classes.items() if cls.__module__ == __name__]:
        del storage._classes[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_and_links(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    monkeypatch.chdir(tmp_path)
    lay_out(page.stem == "photographs")
    names = {"__name__": __name__}
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        pieces = [code] if language == "python" else re.findall(r"^offbeat (.*)", code, re.MULTILINE)
        for piece in (piece for piece in pieces if not any(word in piece for word in TESTED_ELSEWHERE)):
            if language == "python":
                exec(piece, names)
            else:
                app(shlex.split(piece, comments=True), standalone_mode=False)
    if page.stem == "CONTRIBUTING":
        monkeypatch.setattr(detectors, "REGISTRY", (*detectors.REGISTRY, names["RobustZ"]))
        app(shlex.split("fit normal.csv --detector robust-z --set coverage=0.8 -o m"), standalone_mode=False)
        model = offbeat.load("m")
        assert model.info()["settings"] == {"coverage": 0.8}
        assert model.detect(changed(payments(1), fee=95.0))["reason"][0].startswith("fee 95")


def test_the_manual_names_every_command_and_detector():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [
        name for name in [*app.commands, *(cls.name for cls in detectors.REGISTRY)] if f"`{name}" not in manual
    ] == []
