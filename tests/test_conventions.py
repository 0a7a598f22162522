"""scikit-learn's own checks. They compile for many shapes, so `.ci/run` runs them apart."""

import warnings

import pytest
from sklearn.utils.estimator_checks import check_estimator

from jaxml import estimators as ours
from jaxml import losses
from tests.helpers import linear

SETTINGS = {
    "Classifier": {"J": linear(losses.Softmax(), 1.0)},
    "Regressor": {"J": linear(losses.Squared(), 1.0)},
    "MLPClassifier": {"hidden_layer_sizes": 10, "max_iter": 100, "learning_rate_init": 0.02},
    "MLPRegressor": {"hidden_layer_sizes": 10, "max_iter": 100, "learning_rate_init": 0.02},
    "LassoCV": {"alphas": 5, "cv": 3},
    "LogisticRegressionCV": {"Cs": [0.01, 1.0], "cv": 3, "scoring": "neg_log_loss"},
    "KMeans": {"n_clusters": 3},
    "MiniBatchKMeans": {"n_clusters": 3},
    "VectorQuantizer": {"n_codes": 3},
    "ProductQuantizer": {"n_codes": 3, "n_subvectors": 2},
    "LocalOutlierFactor": {"novelty": True, "n_neighbors": 5},
    "Perceptron": {"max_iter": 20, "average": True},
    "QuadraticDiscriminantAnalysis": {"reg_param": 0.01},
}
# scikit-learn's own estimators fail this too, where the order of the rows matters.
ORDER_MATTERS = {"check_sample_weight_equivalence_on_dense_data": "a row's repeats are apart"}
RANDOM_STARTS = "KMeans", "MiniBatchKMeans", "VectorQuantizer", "ProductQuantizer"
EXPECTED = dict.fromkeys(["Perceptron", *RANDOM_STARTS], ORDER_MATTERS)
EXPECTED["PCA"] = dict.fromkeys(ORDER_MATTERS, "a wide table has a component for each row")
NO_TABLES = "AssociationRules", "Forecaster", "ShapeContextClassifier"


@pytest.mark.conventions
@pytest.mark.parametrize("name", [name for name in ours.__all__ if name not in NO_TABLES])
def test_an_estimator_passes_scikit_learns_checks(name):
    estimator = getattr(ours, name)(**SETTINGS.get(name, {}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(
            estimator, expected_failed_checks=EXPECTED.get(name), on_fail=None
        )
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    assert not failed, "\n".join(
        f"{check}: {str(error)[:300]!r}" for check, error in failed.items()
    )
