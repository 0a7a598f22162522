"""Derivatives of `argmin`, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import Objective, argmin, losses, models
from jaxml.penalties import L1, L2, Bounds, GroupLasso
from tests.helpers import sample


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    ("loss", "make", "columns"),
    [
        (losses.Poisson(), L2, 5),
        (losses.Poisson(), L2, 250),
        (losses.Squared(), L1, 5),
        (losses.Poisson(), lambda lam: Bounds(-1 / lam, 2 / lam), 5),
        (losses.Squared(), lambda lam: GroupLasso(2 * lam, [0, 0, 1, 1, 2]), 5),
        (losses.Quantile(0.3), L2, 5),
    ],
    ids=["smooth", "large", "L1", "bounds", "groups", "quantile"],
)
@pytest.mark.slow
def test_derivatives_in_hyperparameters_data_and_weights(loss, make, columns):
    X, y = sample(loss, 100, columns)
    random = np.random.default_rng(1)
    inputs = (np.float64(15), X, y + 0.5, 1 + random.random(100))
    init = {"weights": jnp.zeros(columns), "bias": 0.0}

    def score(lam, *data, tol):
        solution = argmin(Objective(models.Linear(), loss, make(lam)), init, *data, tol=tol)
        return jnp.sin(solution.params["weights"] + 1).sum() + solution.value / 100

    both = jax.jit(jax.value_and_grad(score, (0, 1, 2, 3)))
    _, gradients = both(*inputs, tol=1e-6 if columns > 200 else 1e-15)
    for which, gradient in enumerate(gradients):
        direction = random.normal(size=gradient.shape)
        up, down = (
            both(
                *(v + step * direction if i == which else v for i, v in enumerate(inputs)),
                tol=1e-15,
            )[0]
            for step in (1e-5, -1e-5)
        )
        assert_allclose(np.sum(gradient * direction), (up - down) / 2e-5, rtol=1e-4)


def test_jvp_vmap_and_second_derivatives_through_a_kink():
    def shrunk(a):
        return argmin(lambda p: (p - a**2) ** 2 / 2, 0.0, penalty=L1(1.0)).params

    points = jnp.array([0.5, 2.0])
    assert_allclose(jax.jvp(jax.vmap(shrunk), (points,), (jnp.ones(2),)), [[0, 3], [0, 4]])
    assert_allclose(jax.grad(jax.grad(shrunk))(2.0), 2)


def test_a_cox_partial_likelihood_matches_scipy():
    from scipy.optimize import minimize

    X, y = sample(losses.Squared(), 60)
    X = X[np.argsort(-y)]  # the longest survivor first, so each risk set is a prefix

    def cox(beta):
        return jnp.sum(jax.lax.cumlogsumexp(X @ beta) - X @ beta)

    solution = argmin(cox, jnp.zeros(3))
    peer = minimize(lambda b: np.sum(np.logaddexp.accumulate(X @ b) - X @ b), np.zeros(3))
    assert solution.converged
    assert_allclose(solution.params, peer.x, atol=1e-5)
