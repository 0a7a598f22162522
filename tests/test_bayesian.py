import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import linear_model, preprocessing

import jaxml
from jaxml import BayesianRegression, features, fit, losses
from jaxml.estimators import BayesianRidge
from tests.helpers import flat, linear, sample, with_ones

CENTRES = np.linspace(0, 1, 9)
BUMPS = features.Gaussian(CENTRES, 0.1)


def bumps(x):
    return np.exp(-0.5 * ((x[:, None] - CENTRES) / 0.1) ** 2)


TABLE = {
    3: "0.31 7.99 -25.43 17.37",
    9: "0.35 232.37 -5321.83 48568.31 -231639.30 640042.26 -1061800.52 1042400.18 -557682.99 "
    "125201.43",
}


@pytest.mark.parametrize(("degree", "tolerance"), [(3, 0), (9, 1e-5)])
def test_bishops_table_1_1(data_dir, degree, tolerance):
    x, t = np.loadtxt(data_dir / "prml/curvefitting.txt")
    table = np.array(TABLE[degree].split(), float)
    result = fit(linear(losses.Squared(), basis=features.Polynomial(degree)), x, t)
    np.testing.assert_allclose(flat(result.params), table, rtol=tolerance, atol=0.005)


def test_polynomials_match_scikit_learn_and_have_slopes_at_zero():
    X, _ = sample(losses.Squared(), rows=4)
    found = jax.vmap(features.Polynomial(3, constant=True))(X)
    np.testing.assert_allclose(found, preprocessing.PolynomialFeatures(3).fit_transform(X), 1e-5)
    assert jax.jacfwd(features.Polynomial(3))(0.0).tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="monomials"):
        features.Polynomial(4)(jnp.zeros(784))


def test_updates_equal_the_closed_form_all_at_once():
    random = np.random.default_rng(0)
    x, y, mean = random.random(30), random.normal(size=30), random.normal(size=9)
    prior = np.cov(random.normal(size=(9, 20)))
    belief = BayesianRegression(BUMPS, beta=25.0, prior_mean=mean, prior_covariance=prior)
    np.testing.assert_allclose(belief.covariance, prior)
    for part in np.split(np.arange(30), [0, 1, 2, 2, 16]):
        belief = belief.update(x[part], y[part])
    design = bumps(x)
    covariance = np.linalg.inv(np.linalg.inv(prior) + 25 * design.T @ design)
    np.testing.assert_allclose(belief.covariance, covariance)
    np.testing.assert_allclose(
        belief.mean, covariance @ (np.linalg.solve(prior, mean) + 25 * y @ design)
    )
    density = stats.multivariate_normal(design @ mean, np.eye(30) / 25 + design @ prior @ design.T)
    assert belief.log_evidence == pytest.approx(density.logpdf(y))
    new = belief.predict(x)
    np.testing.assert_allclose(new.std**2, 1 / 25 + np.diag(design @ covariance @ design.T))
    np.testing.assert_allclose(new.noise, 0.2)
    np.testing.assert_allclose(np.cov(belief.sample(0, 20_000).T), covariance, atol=3e-3)


def test_unseen_directions_keep_the_prior():
    x, y = np.array([0.1, 0.4, 0.45, 0.9]), np.array([0.6, 0.5, 0.3, -0.6])
    prior = BayesianRegression(BUMPS, alpha=2.0, beta=25.0)
    np.testing.assert_allclose(prior.predict(x).stderr ** 2, np.sum(bumps(x) ** 2, axis=1) / 2)
    assert prior.log_evidence == 0 and not prior.update([], []).mean.any()
    belief = prior.update(x, y)
    np.testing.assert_allclose(np.linalg.eigvalsh(belief.covariance)[4:], 0.5)
    density = stats.multivariate_normal(None, np.eye(4) / 25 + bumps(x) @ bumps(x).T / 2)
    assert belief.log_evidence == pytest.approx(density.logpdf(y))


@pytest.mark.parametrize("unit", [1, 1e-8])
def test_the_evidence_is_maximised_in_any_units(unit):
    X, y = sample(losses.Squared(), rows=30)
    belief = BayesianRegression().update(X, unit * y).maximise_evidence()

    def misfit(logs):
        alpha, beta = np.exp(logs)
        return -stats.multivariate_normal.logpdf(y, None, np.eye(30) / beta + X @ X.T / alpha)

    best = optimize.minimize(misfit, [0, 0], method="Nelder-Mead", tol=1e-9)
    np.testing.assert_allclose([belief.alpha, belief.beta], np.exp(best.x) / unit**2, 1e-5)


def test_the_spread_is_least_among_the_data_and_includes_the_intercept():
    x, y = 100 + np.arange(-2.0, 3)[:, None], np.array([1.1, 1.9, 3.2, 3.9, 5.1])
    model, grid = BayesianRidge().fit(x, y), np.linspace(0, 200, 201)[:, None]
    spread = model.predict(grid, return_std=True)[1]
    precision = model.alpha_ * with_ones(x).T @ with_ones(x) + np.diag([0, model.lambda_])
    expected = np.sum(with_ones(grid) @ np.linalg.inv(precision) * with_ones(grid), axis=1)
    np.testing.assert_allclose(spread**2, 1 / model.alpha_ + expected)
    assert spread.argmin() == 100


@pytest.mark.parametrize(("rows", "dtype"), [(200, np.float64), (30_000, np.float32)])
def test_bayesian_ridge_matches_scikit_learn(rows, dtype):
    X, y = sample(losses.Squared(), rows, columns=20)
    X[:, 0], X[:, 1], X[:, 2] = X[:, 3] + 1e-3 * X[:, 0], 0, X[:, 2] + 1000
    X, y, weight = X.astype(dtype), y + 1000 * (X[:, 0] - X[:, 3]), np.arange(rows) % 3
    ours = BayesianRidge().fit(X, y, weight)
    theirs = linear_model.BayesianRidge(tol=1e-10).fit(X.astype(float), y, weight)
    np.testing.assert_allclose([ours.alpha_, ours.lambda_], [theirs.alpha_, theirs.lambda_], 1e-3)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(ours.sigma_.diagonal(), theirs.sigma_.diagonal(), rtol=1e-3)


@pytest.mark.parametrize("rows", [200, 30_000])
def test_redundant_columns_cannot_explain_the_noise(rows):
    X, y = sample(losses.Squared(), rows, columns=20)
    X[:, :4], X[:, 4:8] = 0, (X[:, 8:12] + X[:, 12:16]).round()
    X[:, 16:] = X[:, 4:8] * 3
    ours = BayesianRidge().fit(X.astype(np.float32), y)
    assert ours.alpha_ == pytest.approx(linear_model.BayesianRidge().fit(X, y).alpha_, rel=1e-3)


def test_error_intervals_and_bounds():
    for wrong in (0, 7, 50):
        expected = stats.binomtest(wrong, 50).proportion_ci(0.9)
        np.testing.assert_allclose(jaxml.error_interval(wrong / 50, 50, 0.9), expected)
    margin = jaxml.finite_class_bound(0.1, 500, 10**40, 0.99) - 0.1
    assert 1e40 * np.exp(-2 * 500 * margin**2) == pytest.approx(0.01)  # Hoeffding, and a union
    margin = jaxml.vc_bound(0.1, 5000, 20, 0.99) - 0.1
    assert 4 * (2 * np.e * 5000 / 20) ** 20 * np.exp(-5000 * margin**2) == pytest.approx(0.01)
    assert jaxml.vc_bound(0.0, 10, 1000) == 1
    with pytest.raises(ValueError, match="rate from 0 to 1"):
        jaxml.error_interval(7, 50)
