"""What every detector in the registry must do."""

import numpy as np
import pytest
from samples import changed, payments
from sklearn.metrics import roc_auc_score

import offbeat
from offbeat.detectors import REGISTRY, Context, create


def rows(n, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, 2)) @ [[1, 2, 0, 1, -1], [0, 1, 2, -1, 1]] + random.normal(size=(n, 5)) * 0.2


TRAIN, NEW = rows(600, 0), rows(200, 1)


def test_finds_planted_anomalies(detector):
    planted = np.random.default_rng(2).uniform(-8, 8, (30, 5))
    scores = create(detector).fit(TRAIN).score(np.vstack([NEW, planted]))
    assert roc_auc_score(np.arange(230) >= 200, scores) > 0.97


def test_a_score_does_not_depend_on_its_batch(detector):
    fitted = create(detector).fit(TRAIN)
    together = fitted.score(np.tile(NEW, (60, 1)))
    assert together == pytest.approx(np.tile([fitted.score(row[None])[0] for row in NEW], 60), rel=1e-5)


def test_a_seed_repeats_and_a_refit_forgets(detector):
    used = create(detector).fit(NEW[:, :3])
    used.score(NEW[:, :3])
    once = create(detector).fit(TRAIN, Context(seed=3)).score(NEW)
    assert np.array_equal(used.fit(TRAIN, Context(seed=3)).score(NEW), once)


def test_the_callers_array_is_neither_changed_nor_kept(detector):
    train = TRAIN.copy()
    fitted = create(detector).fit(train)
    assert np.array_equal(train, TRAIN)
    train[:] = 0
    assert np.array_equal(fitted.score(NEW), create(detector).fit(TRAIN).score(NEW))


def test_save_and_load_change_nothing(detector, tmp_path):
    model, new = offbeat.fit(payments(300), detector), changed(payments(100, seed=1), fee=9000.0)
    model.save(tmp_path / "m")
    loaded = offbeat.load(tmp_path / "m")
    assert loaded.detect(new).equals(model.detect(new))
    assert loaded.info() == model.info()
    assert loaded.detect(new)["reason"][0].startswith("fee 9000")


@pytest.mark.parametrize(("name", "key"), [(name, key) for name, cls in REGISTRY.items() for key in cls.declared()])
def test_each_setting_has_an_effect_and_a_range(name, key):
    declared, default = REGISTRY[name].declared()[key], create(name).settings()[key]
    others = [word for word in declared.words if word != default]
    other = others[0] if others else declared.low if declared.kind is int else 0.3
    usual = create(name).fit(TRAIN).score(NEW)
    assert not np.allclose(create(name, {key: str(other)}).fit(TRAIN).score(NEW), usual)
    for wrong in (-1, "many", float("nan")):
        with pytest.raises(offbeat.OffbeatError, match=f'"{key}" must be'):
            REGISTRY[name](**{key: wrong}).fit(TRAIN)


def test_bad_arrays_get_a_clear_error(detector):
    with pytest.raises(offbeat.OffbeatError, match="not fitted"):
        create(detector).score(NEW)
    fitted = create(detector).fit(TRAIN)
    for bad, message in [
        (NEW[:, :2], "5 columns"),
        (NEW[0], "shape"),
        (NEW * np.nan, "finite"),
        ([["a"] * 5], "numbers"),
    ]:
        with pytest.raises(offbeat.OffbeatError, match=message):
            fitted.score(bad)
    assert fitted.score(NEW[:0]).shape == (0,)
