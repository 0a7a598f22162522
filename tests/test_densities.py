"""Mixtures, kernel densities, and the classifiers and outlier detectors made of them."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn import discriminant_analysis, mixture, naive_bayes, neighbors
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxml import estimators as ours


def blobs():
    return make_blobs(300, 5, centers=3, cluster_std=[1, 2, 4], random_state=0)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_old_faithful_matches_scikit_learn(data_dir, kind):
    X = np.loadtxt(data_dir / "prml/faithful.txt")
    options = {"covariance_type": kind, "tol": 1e-12, "max_iter": 500, "random_state": 0}
    mine, theirs = (m.GaussianMixture(2, **options).fit(X) for m in (ours, mixture))
    assert mine.score(X) == pytest.approx(theirs.score(X), abs=1e-9)
    assert (mine.bic(X), mine.aic(X)) == pytest.approx((theirs.bic(X), theirs.aic(X)))
    np.testing.assert_allclose(
        np.sort(mine.precisions_, None), np.sort(theirs.precisions_, None), 1e-4
    )
    assert (
        mine.converged_ and not mine.collapsed_.any() and min(np.diff(mine.lower_bounds_)) > -1e-12
    )
    rows, labels = mine.sample(40_000)
    for k in range(2):
        own = mine.covariances_ if kind == "tied" else mine.covariances_[k]
        own = own if np.ndim(own) == 2 else own * np.eye(2)
        whitened = (rows[labels == k] - mine.means_[k]) @ np.linalg.inv(np.linalg.cholesky(own)).T
        np.testing.assert_allclose(whitened.T @ whitened / len(whitened), np.eye(2), atol=0.05)
        assert np.mean(labels == k) == pytest.approx(mine.weights_[k], abs=0.01)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_far_tight_clusters_in_tiny_units_keep_their_variances(kind):
    X, y = blobs()
    X, weight = (X + 1e6 * y[:, None]) * 1e-9, np.arange(300) % 4
    model = ours.GaussianMixture(3, covariance_type=kind, reg_covar=0, random_state=0)
    order = model.fit(X, sample_weight=weight).means_[:, 0].argsort()
    each = np.array([np.cov(X[y == k].T, fweights=weight[y == k], bias=True) for k in range(3)])
    if kind == "tied":
        np.testing.assert_allclose(
            model.covariances_, np.average(each, 0, np.bincount(y, weight)), 1e-6
        )
    else:
        expected = each if kind == "full" else each.diagonal(0, 1, 2)
        np.testing.assert_allclose(model.covariances_[order], expected, 1e-6)


def test_bic_finds_the_components_in_any_units():
    X = blobs()[0] * 1e-5
    scores = [ours.GaussianMixture(k, random_state=0).fit(X).bic(X) for k in (2, 3, 4)]
    assert np.argmin(scores) == 1


def test_a_collapsing_component_stays_finite_and_is_marked():
    X = np.vstack([blobs()[0][:280], np.full((20, 5), 50.0)])
    model = ours.GaussianMixture(4, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert np.flatnonzero(model.collapsed_).tolist() == [model.predict(X[-1:])[0]]


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tophat", "linear", "epanechnikov"])
def test_a_kernel_density_matches_scikit_learn_and_samples_from_itself(kernel):
    X, weight = blobs()[0], 1 + np.arange(300) % 3
    mine, theirs = (
        m.KernelDensity(bandwidth=4.0, kernel=kernel).fit(X, sample_weight=weight)
        for m in (ours, neighbors)
    )
    np.testing.assert_allclose(mine.score_samples(X + 0.5), theirs.score_samples(X + 0.5), 1e-6)
    bump, grid = ours.KernelDensity(kernel=kernel).fit([[0.0]]), np.linspace(-15, 15, 3000)
    variance = np.exp(bump.score_samples(grid[:, None])) @ grid**2 * (grid[1] - grid[0])
    assert bump.sample(50_000, random_state=0).var() == pytest.approx(variance, rel=0.04)


def test_the_chosen_bandwidth_is_the_leave_one_out_optimum_even_with_copies():
    x = np.random.default_rng(0).normal(size=(200, 1)) * 1e3 + 1e9
    widths = np.geomspace(50, 1000, 300)
    scores = [np.log((norm.pdf(x - x.T, 0, h) * (1 - np.eye(200))).sum(1)).sum() for h in widths]
    for X in (x, np.vstack([x, x])):
        chosen = ours.KernelDensity(bandwidth="cv").fit(X).bandwidth_
        assert chosen == pytest.approx(widths[np.argmax(scores)], rel=0.02)
    assert ours.KernelDensity(bandwidth=[1, 400, 1e5]).fit(x).bandwidth_ == 400


def planted_table():
    random = np.random.default_rng(0)
    y = random.integers(3, size=600)
    codes = np.where(random.random((600, 7)) < 0.8, y[:, None], random.integers(4, size=(600, 7)))
    return pd.DataFrame(np.array(list("abcd"))[codes]).add_prefix("x"), codes, y


def test_a_categorical_mixture_recovers_planted_clusters():
    X, _, y = planted_table()
    model = ours.CategoricalMixture(3, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.predict(X)) > 0.97
    np.testing.assert_allclose([table.max(1) for table in model.probabilities_], 0.85, atol=0.08)
    rows, labels = model.sample(3000)
    assert np.mean(model.predict(pd.DataFrame(rows, columns=X.columns)) == labels) > 0.97
    assert -np.inf < model.score(X[:1].assign(x0="new")) < model.score(X[:1])


def test_bayes_rule_gives_the_classical_classifiers():
    X, y = blobs()
    mine = ours.GenerativeClassifier(ours.GaussianMixture(covariance_type="diag")).fit(X, y)
    np.testing.assert_allclose(
        mine.predict_proba(X), naive_bayes.GaussianNB().fit(X, y).predict_proba(X), atol=1e-5
    )
    theirs = discriminant_analysis.QuadraticDiscriminantAnalysis().fit(X, y)
    assert (ours.GenerativeClassifier().fit(X, y).predict(X) == theirs.predict(X)).all()
    X, codes, y = planted_table()
    mine = ours.GenerativeClassifier(ours.CategoricalMixture(alpha=1.0)).fit(X, y)
    theirs = naive_bayes.CategoricalNB().fit(codes, y)
    np.testing.assert_allclose(mine.predict_proba(X), theirs.predict_proba(codes))


def test_where_no_class_has_density_the_priors_decide():
    model = ours.GenerativeClassifier(ours.KernelDensity(kernel="tophat"))
    model.fit([[0.0], [0.1], [0.2], [5.0]], list("aaab"))
    np.testing.assert_allclose(model.predict_proba([[5.1], [99.0]]), [[0, 1], [0.75, 0.25]])


def test_the_local_outlier_factor_matches_scikit_learn():
    X = blobs()[0]
    mine, theirs = (m.LocalOutlierFactor(contamination=0.1) for m in (ours, neighbors))
    np.testing.assert_array_equal(mine.fit_predict(X), theirs.fit_predict(X))
    np.testing.assert_allclose(mine.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert not hasattr(mine, "predict")
    mine, theirs = (m.LocalOutlierFactor(novelty=True).fit(X) for m in (ours, neighbors))
    np.testing.assert_allclose(
        mine.decision_function(X + 1), theirs.decision_function(X + 1), atol=1e-8
    )


def test_the_neighbour_distance_leaves_out_the_row_itself():
    X = blobs()[0]
    scores = ours.NeighborsOutlierDetector(3).fit(X).score_samples(np.vstack([X, X + 0.5]))
    expected = np.sort(cdist(X, X))[:, 3], np.sort(cdist(X + 0.5, X))[:, 2]
    np.testing.assert_allclose(-scores, np.concatenate(expected))


DETECTORS = [
    ours.DensityOutlierDetector(),
    ours.DensityOutlierDetector(ours.KernelDensity(bandwidth=2.0)),
    ours.ReconstructionOutlierDetector(),
    ours.NeighborsOutlierDetector(),
    ours.LocalOutlierFactor(novelty=True),
]


@pytest.mark.parametrize("detector", DETECTORS, ids=repr)
def test_copies_of_rows_change_no_score(detector):
    X = blobs()[0]
    X[0] = [19, 14, 3, -12, -19]
    alone = detector.fit(X).score_samples(X)
    copied = np.vstack([X, np.repeat(X[:2], 25, axis=0)])
    np.testing.assert_allclose(detector.fit(copied).score_samples(X), alone)
    assert detector.predict(X[:1]) == -1 and np.mean(detector.predict(X) == -1) < 0.15


@pytest.mark.parametrize("detector", DETECTORS, ids=repr)
def test_a_row_that_most_of_the_data_repeat_is_no_outlier(detector):
    X = np.vstack([np.zeros((900, 5)), blobs()[0] + 30])
    assert (detector.fit(X).predict(X[:900]) == 1).all()


def test_an_outlier_among_few_distinct_values_is_found():
    X = np.append(np.random.default_rng(0).poisson(3, 1000), 1000)[:, None]
    for detector in (ours.LocalOutlierFactor(), ours.NeighborsOutlierDetector()):
        assert detector.fit_predict(X)[-1] == -1 and detector.training_scores_.argmin() == 1000


def test_a_kernel_density_in_a_pipeline_scores_training_rows_as_new_ones():
    X = np.random.default_rng(0).normal(size=(400, 12))
    density = make_pipeline(StandardScaler(), ours.KernelDensity(bandwidth=0.5))
    assert np.mean(ours.DensityOutlierDetector(density).fit(X[:200]).predict(X[200:]) < 0) < 0.2


def test_classes_share_their_floor_and_their_categories():
    X, y = np.random.default_rng(0).normal(size=(400, 2)) * 1e-4, np.arange(400) % 2
    X[y == 0, 1] = 0
    assert ours.GenerativeClassifier().fit(X, y).score(X, y) > 0.99
    X, y = [[0]] * 3 + [[k] for k in range(10)], [0] * 3 + [1] * 10
    mine = ours.GenerativeClassifier(ours.CategoricalMixture(alpha=1)).fit(X, y)
    np.testing.assert_allclose(
        mine.predict_proba(X), naive_bayes.CategoricalNB().fit(X, y).predict_proba(X)
    )


def test_redundant_float32_columns_converge():
    X = np.column_stack([blobs()[0], np.eye(3)[np.arange(300) % 3]]).astype(np.float32)
    assert ours.GaussianMixture().fit(X).n_iter_ == 2


def test_a_gaussian_finds_cardios_outliers(data_dir):
    cardio = loadmat(data_dir / "odds/cardio.mat")
    scores = ours.DensityOutlierDetector().fit(cardio["X"]).training_scores_
    assert roc_auc_score(cardio["y"].ravel(), -scores) > 0.88


def test_one_gaussian_has_the_weighted_moments():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 4)) @ random.normal(size=(4, 4)) + [0, 1e6, 0, 0]
    X[:, 3], weight = 7, random.integers(0, 4, 500)
    model = ours.GaussianMixture(reg_covar=1e-6).fit(X, sample_weight=weight)
    covariance = np.cov(X.T, fweights=weight, bias=True) + 1e-6 * np.eye(4)
    np.testing.assert_allclose(model.means_[0], np.average(X, 0, weight), rtol=1e-12)
    np.testing.assert_allclose(model.covariances_[0], covariance, atol=1e-8)
    assert model.lower_bound_ == pytest.approx(np.average(model.score_samples(X), weights=weight))
