"""What every detector in the registry must do, on each kind of data that it takes."""

from functools import cache

import numpy as np
import pytest
from samples import changed, classes_of, discs, fit_any, payments, quick, scratched
from sklearn.metrics import roc_auc_score

import offbeat
from offbeat.detectors import REGISTRY, Context, create
from offbeat.detectors.base import Reconstructs
from offbeat.detectors.mapping import PartByPart


def rows(n, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, 2)) @ [[1, 2, 0, 1, -1], [0, 1, 2, -1, 1]] + random.normal(size=(n, 5)) * 0.2


TRAIN = {"tables": rows(600, 0), "pictures": discs(300) / 255}
NEW = {"tables": rows(200, 1), "pictures": discs(100, 1) / 255}
PLANTED = {"tables": np.random.default_rng(2).uniform(-8, 8, (30, 5)), "pictures": 1 - scratched(discs(30, 2)) / 255}
PAIRS = [(kind, cls.name) for cls in REGISTRY for kind in cls.takes if kind in TRAIN]
every = pytest.mark.parametrize(("kind", "name"), PAIRS)

#: A setting that only counts beside another.
NEEDS = {
    ("deep-svdd", "nu"): {"objective": "soft-boundary"},
    ("vae-svdd", "sphere_epochs"): {"preset": "paper"},
    ("confidence", "beta"): {"outliers": "synthetic"},
}


def context(x, seed=0):
    return Context(seed=seed, classes=classes_of(x))


def fresh(kind, name, **settings):
    return create(name, quick(name) | settings, kind)


@cache
def fitted(kind, name):
    return fresh(kind, name).fit(TRAIN[kind], context(TRAIN[kind]))


@every
def test_finds_planted_anomalies(kind, name):
    scores = (
        create(name, quick(name) if name == "patches" else {}, kind)
        .fit(TRAIN[kind][:300], context(TRAIN[kind][:300]))
        .score(np.vstack([NEW[kind], PLANTED[kind]]))
    )
    assert roc_auc_score(np.arange(len(scores)) >= len(NEW[kind]), scores) > 0.97


@every
def test_a_score_does_not_depend_on_its_batch(kind, name):
    detector, some = fitted(kind, name), np.vstack([NEW[kind][:18], PLANTED[kind][:3]])
    times = 10 if isinstance(detector, PartByPart) else 300
    alone = [detector.score(item[None])[0] for item in some]
    assert detector.score(np.vstack([some] * times)) == pytest.approx(np.tile(alone, times), rel=1e-5)


@every
def test_a_seed_repeats_and_a_refit_forgets(kind, name):
    used = fresh(kind, name).fit(NEW[kind][:, :3], context(NEW[kind], seed=3))
    used.score(NEW[kind][:, :3])
    assert np.array_equal(
        used.fit(TRAIN[kind], context(TRAIN[kind])).score(NEW[kind]), fitted(kind, name).score(NEW[kind])
    )


@every
def test_the_callers_array_is_neither_changed_nor_kept(kind, name):
    train = TRAIN[kind].astype(np.float32 if kind == "pictures" else float)
    before, detector = train.copy(), fresh(kind, name).fit(train, context(train))
    assert np.array_equal(train, before)
    train[:] = 0
    assert np.array_equal(detector.score(NEW[kind]), fitted(kind, name).score(NEW[kind]))


@every
def test_save_and_load_change_nothing(kind, name, tmp_path):
    normal, new, reason = payments(300), changed(payments(100, seed=1), fee=9000.0), "fee 9000"
    if kind == "pictures":
        normal, new, reason = (
            discs(100),
            np.vstack([discs(1, tint=[1, 0, 0]), discs(9, 1, tint=[1] * 3)]),
            "the picture",
        )
    model = fit_any(normal, fresh(kind, name))
    model.save(tmp_path / "m")
    loaded = offbeat.load(tmp_path / "m")
    assert loaded.detect(new).equals(model.detect(new))
    assert loaded.info() == model.info()
    assert loaded.detect(new)["reason"][0].startswith(reason)


@pytest.mark.parametrize(
    ("kind", "name", "key"),
    [
        (cls.takes[0], cls.name, key)
        for cls in REGISTRY
        if cls.takes[0] in TRAIN
        for key in cls.declared()
        if key != "weights"
    ],
)
def test_each_setting_has_an_effect_and_a_range(kind, name, key):
    beside = NEEDS.get((name, key), {})
    usual = fresh(kind, name, **beside).fit(TRAIN[kind], context(TRAIN[kind])) if beside else fitted(kind, name)
    declared = usual.declared()[key]
    others = [word for word in declared.words if word not in (usual.settings()[key], "auto")]
    number = {"batch_size": 100, "learning_rate": 0.02, "latent": 3, "n_atoms": 3}.get(
        key, declared.low if declared.kind is int else 0.4
    )
    scores = (
        fresh(kind, name, **beside, **{key: str(others[0] if others else number)})
        .fit(TRAIN[kind], context(TRAIN[kind]))
        .score(NEW[kind])
    )
    if declared.changes_scores:
        assert not np.allclose(scores, usual.score(NEW[kind]))
    for wrong in (-1, "many", float("nan")):
        with pytest.raises(offbeat.OffbeatError, match=f'"{key}" must be'):
            type(usual)(**{key: wrong}).fit(TRAIN[kind], context(TRAIN[kind]))


@pytest.mark.parametrize(("kind", "name"), [pair for pair in PAIRS if isinstance(fresh(*pair), Reconstructs)])
def test_a_reconstruction_is_closer_than_the_mean(kind, name):
    rebuilt = create(name, kind=kind).fit(TRAIN[kind], context(TRAIN[kind])).reconstruct(NEW[kind])
    assert rebuilt.shape == NEW[kind].shape
    assert np.mean((rebuilt - NEW[kind]) ** 2) < 0.7 * NEW[kind].var(axis=0).mean()


@every
def test_bad_arrays_get_a_clear_error(kind, name):
    new = NEW[kind]
    with pytest.raises(offbeat.OffbeatError, match="not fitted"):
        fresh(kind, name).score(new)
    for bad, message in [
        (new[:, :2], "fitted on"),
        (new[0], "shape"),
        (new * np.nan, "finite"),
        ([["a"] * 5], "numbers"),
    ]:
        with pytest.raises(offbeat.OffbeatError, match=message):
            fitted(kind, name).score(bad)
    assert fitted(kind, name).score(new[:0]).shape == (0,)


@pytest.mark.parametrize("shape", [(1, 9, 1), (3, 50, 1), (33, 17, 3), (5, 5, 2)])
def test_pictures_of_any_size(picture_detector, shape):
    x = np.random.default_rng(0).uniform(0.4, 0.5, (41, *shape))
    x[0] = np.random.default_rng(1).choice([0, 1], shape)
    short = {key: 1 for key in quick(picture_detector) if "epochs" in key}
    model = fit_any(x[1:], fresh("pictures", picture_detector, **short), false_alarm_rate=0.2)
    assert model.detect(x[:1])["is_anomaly"].item()
