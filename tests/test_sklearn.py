import numpy as np
from samples import changed, cloud, payments
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from offbeat.sklearn import OutlierDetector


@parametrize_with_checks([OutlierDetector()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_raw_frames():
    detector = OutlierDetector().fit(payments(300).to_pandas())
    assert detector.predict(changed(payments(2, seed=1), city="Oslo").to_pandas()).tolist() == [-1, 1]


def test_in_a_pipeline_and_a_grid_search():
    x, y = cloud(320).to_numpy().copy(), np.r_[np.ones(300), -np.ones(20)]
    x[300:] += 6
    split = [(np.arange(200), np.arange(200, 320))]
    pipeline = make_pipeline(StandardScaler(), OutlierDetector())
    search = GridSearchCV(pipeline, {"outlierdetector__detector": ["auto", "knn"]}, scoring="roc_auc", cv=split)
    assert search.fit(x, y).best_score_ > 0.99
