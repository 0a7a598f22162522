import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn import decomposition

import jaxml
from jaxml.estimators import PCA


def table(rows, columns, decay=0.7):
    random, rank = np.random.default_rng(0), min(rows, columns)
    axes = np.linalg.qr(random.normal(size=(columns, rank)))[0].T
    return random.normal(size=(rows, rank)) * decay ** np.arange(rank) @ axes + random.normal(
        size=columns
    )


@pytest.mark.parametrize("shape", [(500, 12), (20, 200), (600, 150)])
@pytest.mark.parametrize("options", [{"n_components": 5, "whiten": True}, {"n_components": 0.9}])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_it_matches_scikit_learns_svd(shape, options, offset):
    X = table(*shape) + offset
    mine, theirs = PCA(**options).fit(X), decomposition.PCA(svd_solver="full", **options).fit(X)
    names = "components_", "explained_variance_", "explained_variance_ratio_", "noise_variance_"
    for name in (*names, "singular_values_", "mean_"):
        np.testing.assert_allclose(getattr(mine, name), getattr(theirs, name), 1e-7, 1e-7)
    np.testing.assert_allclose(Z := mine.transform(X), theirs.transform(X), atol=1e-6)
    np.testing.assert_allclose(mine.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-6)


def test_the_density_is_probabilistic_pcas():
    X = table(500, 12)
    expected = decomposition.PCA(3).fit(X).score_samples(X)
    np.testing.assert_allclose(PCA(3).fit(X).score_samples(X), expected)


def test_small_variances_keep_their_digits_and_whiten():
    X = table(2000, 12, decay=0.15)
    model = PCA(whiten=True).fit(X)
    np.testing.assert_allclose(model.singular_values_, np.linalg.svd(X - X.mean(0))[1], rtol=1e-4)
    np.testing.assert_allclose(np.cov(model.transform(X).T), np.eye(12), atol=1e-4)


def test_constant_and_redundant_columns_whiten_to_zero():
    X = table(100, 3)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.full(100, 0.1)])
    model = PCA(whiten=True).fit(X)
    assert not model.transform(X)[:, 3:].any()
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X)


@pytest.mark.parametrize("solver", ["full", "randomized"])
def test_weights_are_repeats(solver):
    X, weight = table(300, 40), np.arange(300) % 3
    mine = PCA(4, svd_solver=solver, random_state=0).fit(X, sample_weight=weight)
    theirs = decomposition.PCA(4).fit(np.repeat(X, weight, axis=0))
    np.testing.assert_allclose(mine.components_, theirs.components_, atol=1e-5)
    np.testing.assert_allclose(
        mine.explained_variance_ratio_, theirs.explained_variance_ratio_, 1e-6
    )


AUTOENCODER = jaxml.Objective(
    lambda p, x: x @ p["in"] @ p["out"] + p["bias"], jaxml.losses.Squared()
)


@pytest.mark.parametrize("seed", range(6))
def test_a_linear_autoencoder_converges_to_the_same_subspace(seed):
    X, random = table(200, 6), np.random.default_rng(seed)
    init = {
        "in": random.normal(size=(6, 2)),
        "out": random.normal(size=(2, 6)),
        "bias": np.zeros(6),
    }
    fit, pca = jaxml.fit(AUTOENCODER, X, init=init), PCA(2).fit(X)
    assert subspace_angles(fit.params["out"].T, pca.components_.T).max() < 1e-5
    np.testing.assert_allclose(fit.predict(X), pca.inverse_transform(pca.transform(X)), atol=1e-5)


def test_the_noise_beside_timestamps_and_weights_that_make_no_rows():
    X = np.random.default_rng(0).normal(size=(500, 4)) * [3e10, 1, 1, 1] + [1.7e12, 0, 0, 0]
    expected = decomposition.PCA(2, svd_solver="full").fit(X).noise_variance_
    assert PCA(2).fit(X).noise_variance_ == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="frequencies"):
        PCA(2).fit(X, sample_weight=np.full(500, 1 / 500))
