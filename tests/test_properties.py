"""Seeded properties, over losses, penalties, solvers and dtypes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import Objective, fit, losses, models, penalties
from jaxml.solvers import LBFGS, GaussNewton, GradientDescent, Newton, ProximalGradient
from tests.helpers import Reference, quantile_program, quietly, sample

PENALTIES = {
    "none": lambda lam: (None, {}),
    "L2": lambda lam: (penalties.L2(lam), {"lam": lam}),
    "L1": lambda lam: (penalties.L1(lam), {"l1": lam}),
    "ElasticNet": lambda lam: (penalties.ElasticNet(lam), {"lam": lam / 2, "l1": lam / 2}),
    "Bounds": lambda lam: (penalties.Bounds(-1 / lam, 1 / lam), {"limit": 1 / lam}),
}
# Each case is a program to compile, so they cover the pairs of factors and not all their products.
CASES = [
    (losses.Squared(), "none", GaussNewton(), np.float32),
    (losses.Squared(), "L1", None, np.float32),
    (losses.Squared(), "Bounds", ProximalGradient(), np.float64),
    (losses.Logistic(), "L2", LBFGS(), np.float32),
    (losses.Logistic(), "ElasticNet", ProximalGradient(), np.float32),
    (losses.Logistic(), "L1", None, np.float64),
    (losses.Poisson(), "L2", GradientDescent(), np.float64),
    (losses.Poisson(), "Bounds", None, np.float32),
    (losses.Huber(), "none", Newton(), np.float32),
    (losses.Huber(), "ElasticNet", None, np.float64),
    (losses.SquaredHinge(), "L1", GaussNewton(), np.float64),
    (losses.Softmax(), "L2", None, np.float32),
    (losses.Softmax(), "L1", None, np.float64),
]


def awkward(loss, seed, dtype):
    """Near-collinear, shifted or rescaled columns, and rows of high leverage."""
    random, (X, y) = np.random.default_rng(seed), sample(loss, 150, 6, seed=seed)
    if seed % 2:
        X = X[:, :1] + 10 ** random.uniform(-2.5, 0) * X
    if seed % 3 == 0:
        X = X + 10 * random.normal(size=6)
    if seed % 4 == 1:
        X[:3] *= 10
    if seed % 4 >= 2:
        X = X * 10 ** random.uniform(-3, 3, 6)
    return (
        X.astype(dtype),
        y.astype(dtype if y.dtype.kind == "f" else int),
        10 ** random.uniform(-1, 1),
    )


@pytest.mark.parametrize(("loss", "penalty", "solver", "dtype"), CASES, ids=str)
@pytest.mark.slow
def test_converged_implies_the_promised_gap(loss, penalty, solver, dtype):
    converged = 0
    for seed in range(12):
        X, y, lam = awkward(loss, seed, dtype)
        part, settings = PENALTIES[penalty](lam)
        result = quietly(Objective(models.Linear(), loss, part), X, y, solver=solver)
        converged += result.converged
        assert not result.converged or Reference(loss, X, y, **settings).gap(result) <= 1e-6, seed
    assert converged >= (11 if solver is None else 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_converged_quantiles_are_optimal(dtype):
    converged = 0
    for seed in range(12):
        X, y, _ = awkward(losses.Squared(), seed, dtype)
        result = quietly(Objective(models.Linear(), losses.Quantile(0.7)), X, y)
        residual = y - X.astype(float) @ result.params["weights"] - result.params["bias"]
        value = np.maximum(0.7 * residual, -0.3 * residual).sum()
        converged += result.converged
        assert not result.converged or value <= (1 + 1e-6) * quantile_program(X, y, 0.7)[0], seed
    assert converged >= (12 if dtype == np.float64 else 6)


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        (losses.Logistic(), "none"),
        (losses.Huber(), "none"),
        (losses.Quantile(0.37), "none"),
        (losses.Poisson(), "L1"),
        (losses.Hinge(), "L2"),
    ],
    ids=str,
)
def test_order_repeats_and_units_change_nothing(loss, penalty):
    J = Objective(models.Linear(), loss, PENALTIES[penalty](3.0)[0])
    for seed in range(5):
        random, (X, y) = np.random.default_rng(seed), sample(loss, 120, 4, seed=seed)
        weight = random.permutation(np.arange(120) % 3)  # as many repeats as rows
        repeated, ones = random.permutation(np.repeat(np.arange(120), weight)), np.ones(120)
        output = fit(J, X, y, sample_weight=weight).output(X)
        again = fit(J, X[repeated], y[repeated], sample_weight=ones)
        assert_allclose(again.output(X), output, atol=1e-6)
        if penalty == "none":
            moved = (X + 100 * random.normal(size=4)) * 10 ** random.uniform(-5, 5, 4)
            assert_allclose(fit(J, moved, y, sample_weight=weight).output(moved), output, atol=1e-6)
