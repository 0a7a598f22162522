"""Inputs on which solvers are known to call a wrong answer converged."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import ConvergenceWarning, Objective, Status, argmin, fit, losses, models, penalties
from jaxml.solvers import (
    LBFGS,
    Adam,
    GaussNewton,
    GradientDescent,
    Newton,
    ProximalGradient,
    ProximalNewton,
)
from tests.helpers import Reference, linear, quietly, sample

DTYPES = [np.float32, np.float64]


@pytest.mark.parametrize("solver", [None, LBFGS(), GradientDescent(0.1)], ids=repr)
@pytest.mark.parametrize("dtype", DTYPES)
def test_separable_classes_are_unbounded(solver, dtype):
    x = np.array([-3, -2, -1, 1, 2, 3, -4, 4, -5, 5], dtype)
    with pytest.warns(ConvergenceWarning, match="Add a penalty"):
        assert fit(linear(losses.Logistic()), x, x > 0, solver=solver).status == Status.UNBOUNDED
    x, y = np.repeat([0, 1], [6, 4]).astype(dtype), np.array([0, 1, 0, 1, 0, 1, 1, 1, 1, 1]) > 0
    with pytest.warns(ConvergenceWarning, match=r"UNBOUNDED.*holds back weights\[0\]\.$"):
        fit(linear(losses.Logistic()), x, y, solver=solver)


@pytest.mark.parametrize("loss", [losses.Softmax(), losses.Poisson()], ids=repr)
@pytest.mark.parametrize("rows", [200, 40_000])
def test_a_group_with_one_outcome_is_unbounded(loss, rows):
    X, y = sample(loss, rows, columns=30)
    X[:, 0] = np.arange(rows) < 5
    y[:5] = 0
    assert quietly(linear(loss), X, y).status == Status.UNBOUNDED


def test_a_tiny_penalty_or_a_flat_floor_is_not_unbounded():
    x = np.array([-3.0, -2, -1, 1, 2, 3])
    slope = fit(linear(losses.Logistic(), 1e-12), x, x > 0).params["weights"][0]
    assert_allclose(2 * np.sum(x[3:] / (1 + np.exp(slope * x[3:]))), 1e-12 * slope, rtol=1e-6)
    own_hinge = Objective(models.Linear(), lambda f, y: jax.nn.relu(1 - y * f) ** 2)
    assert fit(own_hinge, x, np.sign(x)).value < 1e-20


def test_a_function_that_falls_forever_is_unbounded():
    for fun in (lambda p: -p, lambda p: jnp.exp(-p), lambda p: -jnp.log(p)):
        assert argmin(fun, 1.0).status == Status.UNBOUNDED


@pytest.mark.parametrize("loss", [losses.Logistic(), losses.Squared(), losses.Huber()], ids=repr)
@pytest.mark.parametrize("dtype", DTYPES)
def test_units_and_origins_of_columns_change_nothing(loss, dtype):
    X, y = sample(loss)
    reference = Reference(loss, X, y)
    for scale, shift in ([1e6, 1, 1e-4], 0), (1, [2000, 0, -100]):
        moved = (X * scale + shift).astype(dtype)
        result = fit(linear(loss), moved, y)
        assert Reference(loss, moved, y).gap(result) <= 1e-6
        assert_allclose(result.value, reference.value, rtol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_fits_and_redundant_columns_converge(dtype):
    X, y = sample(losses.Squared())
    J, units = linear(losses.Squared()), np.array([1e7, 1, 1])
    exact = fit(J, (X * units).astype(dtype), X @ [2, 3, 0] + 1)
    assert_allclose(exact.params["weights"] * units, [2, 3, 0], atol=1e-5)
    dummy = X[:, 0] > 0
    redundant = np.column_stack([dummy, ~dummy, np.zeros(len(X))]).astype(dtype)
    means = np.where(dummy, y[dummy].mean(), y[~dummy].mean())
    assert_allclose(fit(J, redundant, y).predict(redundant), means, rtol=1e-5)
    assert fit(J, X.astype(dtype), np.zeros(len(X))).value == 0


def test_a_degree_nine_polynomial_gets_bishops_coefficients(data_dir):
    x, t = np.loadtxt(data_dir / "prml/curvefitting.txt")
    result = fit(linear(losses.Squared()), x[:, None] ** np.arange(1, 10), t)
    assert_allclose(result.params["weights"][[0, 4, 8]], [232.37, 640042.26, 125201.43], rtol=1e-4)


def test_huber_in_raw_units_reaches_its_optimum(data_dir):
    table = np.loadtxt(data_dir / "california/cal_housing.data", delimiter=",")[::10]
    X, y = table[:, :-1], table[:, -1]
    result = fit(linear(losses.Huber()), X, y)
    slopes = np.clip(result.predict(X) - y, -1, 1)
    assert np.abs(slopes @ ((X - X.mean(0)) / X.std(0))).max() < 1e-6


@pytest.mark.parametrize("solver", [Newton(), LBFGS(), GradientDescent()], ids=repr)
def test_factors_and_constants_in_j_change_nothing(solver):
    def fun(p, factor, constant):
        return factor * (p - 3) ** 2 + constant

    for factor, constant in (1e-8, 0.0), (1.0, -9.0), (1e12, 0.0), (1.0, 1e6):
        solution = argmin(fun, 0.0, factor, constant, solver=solver)
        assert solution.converged
        assert_allclose(solution.params, 3, rtol=1e-3)


@pytest.mark.parametrize(
    "solver",
    [
        GradientDescent(),
        Adam(),
        LBFGS(),
        Newton(),
        GaussNewton(),
        ProximalGradient(),
        ProximalNewton(),
    ],
    ids=lambda solver: type(solver).__name__,
)
def test_a_huge_penalty_leaves_the_base_rate(solver):
    X, _ = sample(losses.Logistic())
    result = quietly(linear(losses.Logistic(), 1e12), X, np.arange(200) % 5 > 0, solver=solver)
    assert_allclose(
        result.predict_proba(X)[:, 1], 0.8, atol=1e-3 if result.solver == Adam() else 1e-6
    )


def test_overflowing_trial_steps_shrink():
    X, y = sample(losses.Logistic())
    X = (100 * X).astype(np.float32)
    J = Objective(models.Linear(), lambda f, y: -jnp.log(jnp.exp(y * f) / (1 + jnp.exp(f))))
    result = fit(J, X, y, solver=LBFGS(precondition=False))
    assert Reference(losses.Logistic(), X, y).gap(result) <= 1e-6


def test_a_tolerance_of_zero_ends_cleanly():
    solution = argmin(lambda p: jnp.arange(1, 6) @ p**2, jnp.ones(5), solver=LBFGS(), tol=0)
    assert int(solution.status) in (Status.CONVERGED, Status.PRECISION_LIMIT)
    assert jnp.abs(solution.params).max() < 1e-10


def test_a_tolerance_beyond_float32_is_a_precision_limit():
    X, y = sample(losses.Logistic())
    with pytest.warns(ConvergenceWarning, match="float64"):
        result = fit(linear(losses.Logistic()), X.astype(np.float32), y, tol=1e-20)
    assert result.status == Status.PRECISION_LIMIT and result.steps < 20


@pytest.mark.parametrize("size", [2, 1500])
def test_newton_leaves_a_saddle(size):
    solution = argmin(
        lambda p: (p[0] ** 2 - 1) ** 2 + p[1:] @ p[1:], jnp.zeros(size), solver=Newton()
    )
    assert solution.converged
    assert_allclose(abs(solution.params[0]), 1, rtol=1e-3)


def test_a_solver_that_cannot_leave_a_maximum_says_so():
    assert not argmin(jnp.cos, 0.0, solver=LBFGS()).converged


def test_steps_too_short_or_too_long_are_reported():
    X, y = sample(losses.Squared())
    J = linear(losses.Squared())
    assert quietly(J, X, y, solver=GradientDescent(1e-12)).status == Status.MAX_STEPS
    diverged = quietly(J, X, y, solver=GradientDescent(1e3))
    assert diverged.status == Status.NON_FINITE
    assert np.isfinite(diverged.params["weights"]).all()


def test_a_warm_start_does_not_loosen_or_tighten_the_promise():
    X, y = sample(losses.Logistic())
    J = linear(losses.Logistic(), 1.0)
    first = fit(J, X, y)
    assert fit(J, X, y, init=first.params).steps <= 2
    far = fit(J, X, y, init={"weights": np.full(3, 300.0), "bias": -500})
    assert_allclose(far.value, first.value, rtol=1e-12)


def test_a_kink_is_never_called_converged_away_from_the_optimum():
    X, y = sample(losses.Squared())
    J = Objective(models.Linear(), losses.Squared(), lambda p: 1e3 * jnp.abs(p["weights"]).sum())
    result = quietly(J, X, y)
    assert not result.converged or result.value <= (1 + 1e-6) * np.sum((y - y.mean()) ** 2) / 2


def test_the_certificate_sees_directions_that_the_preconditioner_misjudges():
    """Two far groups of close classes: moving a group together is nearly free."""
    X, y = sample(losses.Softmax(), 3000, 30, classes=2)
    group = np.arange(3000) % 2
    X, y = X + 1.5 * group[:, None], y + 2 * group
    result = fit(linear(losses.Softmax(), 1e-3), X, y)
    assert Reference(losses.Softmax(), X, y, 1e-3).gap(result) <= 1e-6


def test_a_non_convex_loss_ends_at_a_local_minimum():
    X, y = sample(losses.Squared(), 20_000, 50)
    J = Objective(models.Linear(), lambda f, y: jnp.log1p((f - y) ** 2), penalties.L2(1.0))
    result = fit(J, X, y)
    residual = result.predict(X) - y
    grad = X.T @ (2 * residual / (1 + residual**2)) + result.params["weights"]
    hessian = X.T * (2 * (1 - residual**2) / (1 + residual**2) ** 2) @ X + np.eye(50)
    assert 0 < grad @ np.linalg.solve(hessian, grad) / 2 <= 1e-6 * result.value


def curve(model):
    return Objective(model, losses.Squared())


@pytest.mark.parametrize(("dtype", "offsets"), [(np.float32, [100, 1e3]), (np.float64, [1e3, 1e7])])
def test_the_floor_of_a_curved_valley_is_no_minimum(dtype, offsets):
    J, x = curve(lambda p, x: p[0] * jnp.exp(-p[1] * x) + p[2]), np.linspace(0, 10, 60)
    for offset in offsets:
        result = quietly(J, x.astype(dtype), 3 * np.exp(-0.7 * x) + offset, init=[1, 1, 0])
        assert not result.converged or result.value < 1e-3


def test_flat_saddles_are_left_and_plateaus_reported():
    x = np.linspace(0, 3, 60)
    assert fit(curve(lambda p, x: p.prod() * x), x, -2 * x, init=np.zeros(3)).value < 1e-20
    peak = curve(lambda p, x: p[0] * jnp.exp(-(((x - p[1]) / p[2]) ** 2)))
    assert not quietly(peak, x + 6565, np.exp(-(x**2)), init=np.ones(3)).converged


def test_an_exact_fit_converges_where_j_at_zero_is_undefined():
    J, x = curve(lambda p, x: p[0] * jnp.log(x + p[1])), np.linspace(0, 3, 60)
    assert_allclose(fit(J, x, np.log(x + 0.1), init=[1, 1e-8]).params, [1, 0.1])


def test_an_infinite_hessian_at_the_start_is_stepped_past():
    X, y = sample(losses.Poisson())
    J = Objective(models.Linear(), lambda f, y: jnp.abs(y - f) ** 1.5)
    residual = fit(J, X, y).predict(X) - y
    assert_allclose(X.T @ (np.sign(residual) * np.abs(residual) ** 0.5), 0, atol=1e-6)


def test_a_column_that_varies_only_in_its_last_bits_is_not_dropped_in_silence():
    X, y = sample(losses.Squared())
    stamps = (X * [1e3, 1, 1] + [1.7e9, 0, 0]).astype(np.float32)
    result = quietly(linear(losses.Squared()), stamps, y + 2 * X[:, 0])
    assert result.status == Status.PRECISION_LIMIT
