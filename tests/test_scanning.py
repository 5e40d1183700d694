import itertools

import numpy as np
import polars as pl
import pytest
from samples import changed, cloud, payments

import offbeat


@pytest.mark.parametrize("shape", [(30, 2), (200, 1), (3000, 1), (3000, 4), (1000, 40)])
@pytest.mark.parametrize("form", [np.asarray, np.exp, np.sign, np.round])
def test_a_clean_file_gets_almost_no_flags(shape, form):
    shares = [offbeat.scan(form(cloud(*shape, seed).to_numpy()))["is_anomaly"].mean() for seed in range(5)]
    assert np.mean(shares) < 0.01


@pytest.mark.parametrize("spread", [0, 0.05, 1])
@pytest.mark.parametrize("count", [1, 20, 200])
def test_anomalies_do_not_hide_each_other(count, spread):
    x = cloud(2000, 6).to_numpy().copy()
    x[:count, :2] = 9
    x[:count, 2:] *= spread
    results = offbeat.scan(x)
    assert results["is_anomaly"][:count].all()
    assert results["is_anomaly"][count:].sum() <= 2
    assert results["reason"][:count].str.contains("^column_[12] 9 ").all()
    assert results["p_value"].is_null().all()


def test_a_rare_combination_among_repeated_rows():
    every = pl.DataFrame(list(itertools.product("abc", [1, 2, 3], [10, 20])), ["mode", "level", "speed"], orient="row")
    rows = every[np.random.default_rng(0).permutation(18)][[12, *range(12)] + [*range(12)] * 300]
    assert offbeat.scan(rows)["is_anomaly"].arg_true().to_list() == [0]


def test_top_flags_exactly_the_oddest():
    results = offbeat.scan(payments(500).to_pandas(), top=7)
    assert set(results.index[results["is_anomaly"]]) == set(results["anomaly_score"].nlargest(7).index)
    assert (results["reason"] != "").equals(results["is_anomaly"])
    with pytest.raises(offbeat.OffbeatError, match="--top"):
        offbeat.scan(cloud(50), top=0)


def test_text_among_numbers_is_flagged():
    assert offbeat.scan(changed(cloud(300), x1="oops"))["reason"][0].startswith('x1 "oops" is not')


def test_other_detectors_and_settings():
    x = cloud(1000).with_columns(x1=pl.col("x0") + pl.col("x1") / 100)
    rows = changed(x, x0=1.0, x1=-1.0)
    for detector, settings in (("gaussian", {}), ("pca", {"n_components": 3})):
        assert offbeat.scan(rows, detector, settings=settings)["is_anomaly"].arg_true().to_list() == [0]
    assert not offbeat.scan(rows, "gaussian", settings={"covariance": "diagonal"})["is_anomaly"][0]


def test_every_detector_can_scan(detector):
    if offbeat.detectors.named(detector).needs_classes:
        with pytest.raises(offbeat.OffbeatError, match="known to be normal"):
            offbeat.scan(payments(600), detector)
    else:
        assert offbeat.scan(payments(600), detector)["is_anomaly"].mean() < 0.03


def test_counts_are_clean_and_a_lone_category_is_not():
    assert offbeat.scan(np.random.default_rng(0).poisson(0.3, (3000, 3)))["is_anomaly"].mean() < 0.005
    assert offbeat.scan(changed(cloud(1000, 2).with_columns(k=pl.lit("ok")), k="FAIL"))["reason"][0].startswith(
        'k "FAIL"'
    )
