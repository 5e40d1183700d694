import numpy as np
import pytest
from samples import classes_of, quick
from scipy import stats
from sklearn import decomposition, ensemble, svm
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from offbeat import OffbeatError, detectors
from offbeat.detectors import ocsvm
from offbeat.detectors.isolation_forest import unbuilt_length

RANDOM = np.random.default_rng(0)
MIX = RANDOM.normal(size=(8, 8))
TRAIN, NEW = RANDOM.normal(size=(900, 8)) @ MIX + 3, RANDOM.normal(size=(300, 8)) @ MIX * 1.5 + 3


def test_knn():
    expected = NearestNeighbors(n_neighbors=5).fit(TRAIN).kneighbors(NEW)[0].mean(axis=1)
    assert detectors.KNN().fit(TRAIN).score(NEW) == pytest.approx(expected, rel=1e-12)


def test_auto_does_not_depend_on_units():
    scale = 10.0 ** np.arange(-4, 4)
    expected = detectors.Auto().fit(TRAIN).score(NEW)
    assert detectors.Auto().fit(TRAIN * scale + 5).score(NEW * scale + 5) == pytest.approx(expected, rel=1e-4)


def test_auto_keeps_a_bounded_set_with_the_common_rows_in_it():
    fitted = detectors.Auto(max_rows=50).fit(np.vstack([TRAIN, np.tile(NEW[0], (200, 1))]))
    assert len(fitted.rows) == 50
    assert fitted.score(NEW[:1])[0] == 0


def test_gaussian_against_scipy():
    covariance = np.cov(TRAIN.T, bias=True)
    for kind, matrix in (("full", covariance), ("diagonal", np.diag(np.diag(covariance)))):
        expected = -stats.multivariate_normal(TRAIN.mean(axis=0), matrix).logpdf(NEW)
        assert detectors.Gaussian(covariance=kind).fit(TRAIN).score(NEW) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kind", ["full", "diagonal"])
def test_a_singular_gaussian_ranks_as_without_the_flat_column(kind):
    def padded(x, value=0.1):
        return np.column_stack([x, np.full(len(x), value)])

    fitted = detectors.Gaussian(covariance=kind).fit(padded(TRAIN))
    difference = fitted.score(padded(NEW)) - detectors.Gaussian(covariance=kind).fit(TRAIN).score(NEW)
    assert np.ptp(difference) < 1e-6
    assert fitted.score(padded(NEW, 0.2)).min() > fitted.score(padded(NEW)).max()


@pytest.mark.parametrize(("own", "theirs"), [(1, 1), (7, 7), ("auto", 0.9)])
def test_pca(own, theirs):
    peer = decomposition.PCA(theirs, svd_solver="full").fit(TRAIN)
    expected = ((NEW - peer.inverse_transform(peer.transform(NEW))) ** 2).sum(axis=1)
    assert detectors.PCA(n_components=own).fit(TRAIN).score(NEW) == pytest.approx(expected, rel=1e-8, abs=1e-12)


def test_pca_refuses_to_keep_every_axis():
    with pytest.raises(OffbeatError, match="below the number of features, 8"):
        detectors.PCA(n_components=8).fit(TRAIN)


@pytest.mark.parametrize("k", [1, 20, 45])
def test_lof(k):
    expected = -LocalOutlierFactor(k, novelty=True).fit(TRAIN).score_samples(NEW)
    assert detectors.LOF(n_neighbors=k).fit(TRAIN).score(NEW) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("settings", [{}, {"nu": 0.1, "gamma": 0.05}])
def test_ocsvm(settings):
    expected = -svm.OneClassSVM(**settings).fit(TRAIN).decision_function(NEW)
    assert detectors.OneClassSVM(**settings).fit(TRAIN).score(NEW) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("nu", [0.1, 0.5])
def test_the_approximate_ocsvm_follows_the_exact_one(monkeypatch, nu):
    train = np.random.default_rng(1).normal(size=(3000, 8)) @ MIX + 3
    exact = detectors.OneClassSVM(nu=nu).fit(train).score(NEW)
    monkeypatch.setattr(ocsvm, "EXACT_ROWS", 1000)
    fitted = detectors.OneClassSVM(nu=nu).fit(train)
    assert len(fitted.support) == ocsvm.LANDMARKS
    assert np.corrcoef(fitted.score(NEW), exact)[0, 1] > 0.98
    assert (fitted.score(train) > 0).mean() == pytest.approx(nu, abs=0.01)


def test_isolation_trees_by_hand():
    """With two distinct values every tree makes one cut: three rows on one side, one on the other."""
    c3, c4 = 2 * (np.log(2) + 0.5772157) - 4 / 3, 2 * (np.log(3) + 0.5772157) - 6 / 4
    scores = detectors.IsolationForest().fit([[0, 7], [0, 7], [0, 7], [1, 7]]).score([[0, 7], [1, 7], [1e6, 0]])
    assert scores == pytest.approx(2 ** -(np.array([1 + c3, 1, 1]) / c4))


def test_isolation_cuts_are_uniform():
    """On 0, 1, 10 the first cut isolates 10 nine times in ten, and 0 once; the others need two cuts."""
    scores = detectors.IsolationForest(n_trees=10_000).fit([[0], [1], [10]]).score([[0], [1], [10]])
    assert -np.log2(scores) * unbuilt_length(3) == pytest.approx([1.9, 2, 1.1], abs=0.01)


def test_isolation_forest_against_scikit_learn():
    expected = -ensemble.IsolationForest(n_estimators=400, random_state=0).fit(TRAIN).score_samples(NEW)
    scores = detectors.IsolationForest(n_trees=2000).fit(TRAIN).score(NEW)
    assert scores == pytest.approx(expected, abs=0.025)
    assert scores.mean() == pytest.approx(expected.mean(), abs=0.005)


def test_an_offset_of_1e9_changes_no_score(detector):
    train, new = np.round(TRAIN * 64) / 64, np.round(NEW * 64) / 64
    short = quick(detector) and quick(detector) | {"epochs": 1}  # longer training amplifies rounding
    context = detectors.Context(classes=classes_of(train))
    expected = detectors.create(detector, short).fit(train, context).score(new)
    assert detectors.create(detector, short).fit(train + 1e9, context).score(new + 1e9) == pytest.approx(
        expected, rel=1e-3, abs=2e-3
    )
