import base64
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from samples import changed, cloud, digits, discs, labelled, payments, pump, scratched

import offbeat
from offbeat import report
from offbeat.report import plots
from offbeat.report.alarms import top_alarms

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>$\\frac 北京'


def marked_up():
    names = {"x0": MARKUP, "x1": "y"}
    model = offbeat.fit(cloud(300, 2).rename(names), "gaussian")
    rows = changed(changed(cloud(60, 2, seed=1), 0, x0=9.0), 1, x1="</td><b>bold</b>").rename(names)
    return model.evaluate(rows, [MARKUP, "<i>b</i>", *["ok"] * 58], normal="ok")


PAGES = {
    "detect": lambda model: model.examine(changed(changed(labelled(), 3, city="Oslo"), 4, when=None)),
    "nothing flagged": lambda model: model.examine(payments(1), fdr=0.01),
    "scan": lambda model: offbeat.survey(labelled()),
    "evaluate": lambda model: model.evaluate(labelled(), "kind", normal="ok", cost_miss=9, cost_false_alarm=1),
    "compare": lambda model: offbeat.compare(
        payments(200), labelled(), label="fraud", detectors="pca", grid={"n_components": "1:4"}
    ),
    "picture classes": lambda model: offbeat.fit(*digits()[:1], classes=digits()[1], settings={"epochs": 5}).evaluate(
        np.vstack([digits()[2][:50], digits()[4][:20]]), [0] * 50 + [1] * 20
    ),
    "table classes": lambda model: offbeat.fit(
        payments(200).with_columns(kind=pl.col("city") + MARKUP),
        "confidence",
        classes="kind",
        settings={"outliers": "gan", "epochs": 50},
    ).examine(labelled()),
    "logits": lambda model: offbeat.fit(cloud(200).to_numpy() * 9, "logits").examine(cloud(50).to_numpy()),
    "series": lambda model: offbeat.fit(
        pump(500).with_columns(unit=pl.lit(MARKUP)), time="when", group="unit"
    ).evaluate(
        changed(pump(2500)[500:], 900, flow=50.0).with_columns(unit=pl.lit(MARKUP)), np.arange(2000) // 10 == 90
    ),
    "quiet series": lambda model: offbeat.fit(pump(500).drop("when"), time=True).examine(pump(1)),
    "maps": lambda model: offbeat.fit(discs(20, side=48), "sparse-coding").examine(scratched(discs(3, side=48))),
    "markup": lambda model: marked_up(),
    "pictures": lambda model: offbeat.fit(discs(60), "pca").evaluate(
        np.vstack([discs(20, 1), scratched(discs(5, 2))]), [0] * 20 + [1] * 5
    ),
}


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.mark.parametrize("name", PAGES)
def test_in_a_browser(browser, model, tmp_path, name):
    result = PAGES[name](model)
    report.save(result, tmp_path / "page.html")
    page, requests, errors = browser.new_context(offline=True).new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto((tmp_path / "page.html").as_uri())
    assert page.inner_text("h1") == result.verdict()
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert errors == []
    assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 0)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    if name == "markup":
        assert page.locator("script, img[onerror], td b, td i").count() == 0
        assert MARKUP in page.inner_text("main")
        assert page.locator("img[alt='The two columns']").count() == 1


def test_the_curves_enclose_the_reported_areas(model):
    evaluation = model.evaluate(labelled(), "fraud", cost_miss=9, cost_false_alarm=1)
    x, y = plots.roc(evaluation).axes[0].lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(evaluation.auroc, abs=0.005)
    x, y = plots.precision_recall(evaluation).axes[0].lines[1].get_data()
    assert np.diff(x, prepend=0) @ y == pytest.approx(evaluation.average_precision, abs=0.005)
    cheapest = model.tune(labelled(), "fraud", cost_miss=9, cost_false_alarm=1).tuning.after["cost"]
    assert plots.cost(evaluation).axes[0].lines[0].get_ydata().min() == cheapest
    assert isinstance(plots.scores(evaluation), Figure)
    with pytest.raises(offbeat.OffbeatError, match="two number columns"):
        plots.contours(evaluation.detection)


def test_a_value_is_placed_against_normal(model, fresh):
    (finding, *_) = top_alarms(model.examine(changed(fresh, balance=-90_000.0)), 1)[0].findings
    *quantiles, value = finding.marks
    assert value < quantiles[0] < quantiles[2] < quantiles[4]
    low, high = (float(word) for word in finding.context.split(": ")[1].split(" to "))
    assert (low, high) == pytest.approx(np.quantile(payments(1200)["balance"], [0.01, 0.99]), rel=0.02)


def test_a_million_rows_give_a_small_page():
    rows = cloud(1_000_000, 2, seed=1)
    evaluation = offbeat.fit(cloud(500, 2), "gaussian").evaluate(rows, rows.select(pl.col("x0") > 1.5))
    assert len(report.render(evaluation).encode()) < 1_000_000


def test_long_names_and_control_characters_leave_a_small_page_with_sound_figures():
    names = {"x0": "w" * 300_000, "x1": "y\x1b[2J\x00\u202e"}
    model = offbeat.fit(cloud(300, 2).rename(names), "gaussian")
    rows = changed(changed(cloud(60, 2, seed=1), 0, x0=9.0), 1, x1=9.0).rename(names)
    page = report.render(model.examine(rows))
    assert len(page) < 200_000
    assert r"y\x1b[2J\x00\u202e" in page
    figures = [base64.b64decode(text) for text in re.findall(r'base64,([^"]+)"', page)]
    assert [ElementTree.fromstring(figure).tag.rpartition("}")[2] for figure in figures] == ["svg"] * 3


@pytest.mark.parametrize("time", [None, "t"])
def test_a_long_heading_is_not_copied_into_every_reason(time):
    def rows(shift):
        return cloud(400, 2).select((pl.col("x0") + shift).alias("w" * 100_000), "x1", t=np.arange(400))

    found = offbeat.fit(rows(0), "gaussian", time=time).examine(rows(50))
    assert found.flagged.mean() > 0.9
    assert found.results["reason"].str.len_chars().max() < 1000
