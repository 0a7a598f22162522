"""Penalties and losses with kinks, against SciPy and scikit-learn."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression, lsq_linear, minimize
from sklearn import linear_model
from sklearn.svm import SVC

from jaxml import ConvergenceWarning, Objective, Status, argmin, compare, fit, losses, models
from jaxml.penalties import (
    L1,
    L2,
    Bounds,
    Custom,
    ElasticNet,
    GroupLasso,
    Ordered,
    Positive,
    Simplex,
)
from jaxml.solvers import LBFGS, Adam, GaussNewton, Newton, ProximalGradient, ProximalNewton
from tests.helpers import compilations, quantile_program, sample

X, y = sample(losses.Squared(), columns=12)
X = X + 0.5 * X[:, :1]
PRECISE = {"tol": 1e-13, "max_iter": 10**5}


def penalised(penalty, loss=None, **model):
    return Objective(models.Linear(**model), loss or losses.Squared(), penalty)


def assert_same_fit(result, peer, atol=1e-6):
    assert_array_equal(result.params["weights"] == 0, peer.coef_.T == 0)
    assert 0 < np.count_nonzero(peer.coef_) < peer.coef_.size
    assert_allclose(result.params["weights"], peer.coef_.T, atol=atol)


@pytest.mark.parametrize("solver", [None, ProximalGradient(), GaussNewton()], ids=repr)
def test_the_lasso_has_scikit_learns_exact_zeros(solver):
    peer = linear_model.Lasso(30 / len(X), **PRECISE).fit(X, y)
    assert_same_fit(fit(penalised(L1(30.0)), X, y, solver=solver), peer)


def test_the_elastic_net_and_the_positive_lasso():
    peer = linear_model.ElasticNet(40 / len(X), l1_ratio=0.7, **PRECISE).fit(X, y)
    assert_same_fit(fit(penalised(ElasticNet(40.0, 0.7)), X, y), peer)
    assert_same_fit(fit(penalised(L1(28.0) + L2(12.0)), X, y), peer)
    peer = linear_model.Lasso(3 / len(X), positive=True, **PRECISE).fit(X, y)
    assert_same_fit(fit(penalised(L1(3.0) + Bounds(0)), X, y), peer)


def test_a_new_lam_compiles_nothing_and_a_huge_one_zeroes_all():
    fit(penalised(L1(30.0)), X, y)
    with compilations() as compiled:
        result = fit(penalised(L1(1e9)), X, y)
    assert not compiled and not result.params["weights"].any()
    assert_allclose(result.params["bias"], y.mean())


@pytest.mark.parametrize(("rows", "columns"), [(80, 3000), (30_000, 60)])
def test_large_lassos_use_working_sets_and_samples(rows, columns):
    X, y = sample(losses.Squared(), rows, columns)
    X[3:, 1], y[:3] = 0, y[:3] + 2000 * np.sign(X[:3, 1]) * (rows > columns)  # a rare column
    lam = 0.05 * np.abs(X.T @ (y - y.mean())).max()
    J, peer = penalised(L1(lam)), linear_model.Lasso(lam / rows, **PRECISE).fit(X, y)
    best = np.sum((peer.predict(X) - y) ** 2) / 2 + lam * np.abs(peer.coef_).sum()
    result = fit(J, X, y)
    assert result.steps < 25
    assert_allclose(result.value, best, rtol=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(300, 8), (900, 500)])
@pytest.mark.slow
def test_l1_softmax_meets_its_optimality_conditions(rows, columns):
    X, y = sample(losses.Softmax(), rows, columns)
    result = fit(penalised(L1(15.0), losses.Softmax()), X, y, tol=1e-12)
    weights, grad = result.params["weights"], X.T @ (result.predict_proba(X) - np.eye(3)[y])
    assert weights.any() and np.abs(grad[weights == 0]).max() <= 15
    assert_allclose(grad[weights != 0], -15 * np.sign(weights[weights != 0]), rtol=1e-4)


def test_the_group_lasso_zeroes_whole_groups():
    Y = np.column_stack([y, y * X[:, 0]])
    peer = linear_model.MultiTaskLasso(60 / len(X), **PRECISE).fit(X, Y)
    assert_same_fit(fit(penalised(GroupLasso(60.0)), X, Y), peer)

    labels, lam = np.array(list("abcd") * 3), np.array([10.0, 500, 20, 30])
    result = fit(penalised(GroupLasso(lam, labels)), X, y)
    weights, grad = result.params["weights"], X.T @ (result.predict(X) - y)
    assert not weights[labels == "b"].any() and np.linalg.norm(grad[labels == "b"]) < 500
    for label, strength in zip("acd", lam[[0, 2, 3]], strict=True):
        group = weights[labels == label]
        assert_allclose(grad[labels == label], -strength * group / np.linalg.norm(group), atol=1e-5)


@pytest.mark.parametrize("solver", [None, ProximalGradient()], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_hold_exactly(solver, dtype):
    upper = np.linspace(0.1, 0.3, 12)
    J = penalised(Bounds({"weights": -0.1}, {"weights": upper, "bias": 0.7}))
    params = fit(J, X.astype(dtype), y, solver=solver).params
    found = np.append(params["weights"], params["bias"]).astype(float)
    limits = np.append(np.full(12, -0.1), -np.inf), np.append(upper, 0.7)
    peer = lsq_linear(np.column_stack([X, np.ones(len(X))]), y, limits, "bvls")
    assert ((limits[0] <= found) & (found <= limits[1])).all() and peer.active_mask.any()
    assert_allclose(found, peer.x, atol=2e-3 if dtype == np.float32 else 1e-7)


def test_bounds_on_plain_functions_of_any_size():
    def rosenbrock(p):
        return 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2

    solution = argmin(rosenbrock, jnp.array([-1.2, 1]), penalty=Bounds(upper=[0.5, None]))
    assert solution.converged
    assert_allclose(solution.params, [0.5, 0.25], rtol=1e-5)
    target = jnp.sin(jnp.arange(3000.0))
    solution = argmin(lambda p: jnp.cosh(p - target).sum(), 0 * target, penalty=Bounds(0, 0.5))
    assert solution.converged
    assert_allclose(solution.params, target.clip(0, 0.5), atol=2e-3)


def test_bounds_can_stop_an_escape_or_leave_it_open():
    x = np.array([-3.0, -2, -1, 1, 2, 3])
    assert fit(penalised(Bounds(upper=5), losses.Logistic()), x, x > 0).params["weights"] == 5
    with pytest.warns(ConvergenceWarning):
        assert fit(penalised(Bounds(0), losses.Logistic()), x, x > 0).status == Status.UNBOUNDED


def test_minibatches_are_clipped_to_bounds():
    weights = fit(penalised(Bounds(0)), X, y, solver=Adam(0.01, batch_size=20)).params["weights"]
    assert weights.min() == 0
    assert_allclose(weights, fit(penalised(Bounds(0)), X, y).params["weights"], atol=0.1)


def test_a_positive_scale_is_the_standard_deviation():
    def loss(output, y):
        return jnp.log(output["scale"]) + ((y - output["mean"]) / output["scale"]) ** 2 / 2

    J = Objective(lambda params, x: params, loss, Positive(on="scale"))
    params = fit(J, y / 100, init={"mean": 0, "scale": 1}).params
    assert_allclose([params["mean"], params["scale"]], [y.mean() / 100, y.std() / 100])


def test_ordered_parameters_give_isotonic_regression():
    level = np.arange(len(y)) % 10
    J = Objective(lambda w, x: w[x["level"]], losses.Squared(), Ordered())
    found = fit(J, {"level": level}, y + level / 10, init=np.zeros(10)).params
    means = [np.mean((y + level / 10)[level == each]) for each in range(10)]
    assert np.diff(found).min() == 0
    assert_allclose(found, isotonic_regression(means).x, atol=1e-8)


def test_a_simplex_reaches_its_boundary():
    found = fit(penalised(Simplex(), bias=False), X, y).params["weights"]
    sums_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1}
    peer = minimize(
        lambda w: np.mean((X @ w - y) ** 2),
        np.full(12, 1 / 12),
        bounds=[(0, 1)] * 12,
        constraints=sums_to_one,
        tol=1e-14,
    )
    assert found.min() == 0 and abs(found.sum() - 1) < 1e-14
    assert_allclose(found, peer.x, atol=1e-6)


def test_a_users_penalty_is_a_value_and_a_prox():
    own = Custom(
        lambda w: 30 * jnp.abs(w).sum(),
        lambda w, step: jnp.sign(w) * jnp.maximum(jnp.abs(w) - 30 * step, 0),
    )
    peer = linear_model.Lasso(30 / len(X), **PRECISE).fit(X, y)
    assert_same_fit(fit(penalised(own), X, y), peer)


def test_l1_on_a_nonlinear_model_meets_its_optimality_conditions():
    J = Objective(lambda w, x: jnp.tanh(x @ w), losses.Squared(), L1(12.0))
    weights = fit(J, X, y - 1, init=np.zeros(12)).params
    output = np.tanh(X @ weights)
    grad = X.T @ ((output - y + 1) * (1 - output**2))
    assert np.abs(grad[weights == 0]).max() <= 12
    assert_allclose(grad[weights != 0], -12 * np.sign(weights[weights != 0]), rtol=1e-6)


@pytest.mark.parametrize(("quantile", "lam"), [(0.5, None), (0.9, None), (0.2, 5.0)])
def test_quantiles_match_a_linear_program(quantile, lam):
    result = fit(penalised(lam and L1(lam), losses.Quantile(quantile)), X, y)
    value, weights = quantile_program(X, y, quantile, lam or 0)
    assert_allclose(result.value, value, rtol=1e-11)
    assert_allclose(result.params["weights"], weights, atol=1e-8)
    assert_array_equal(result.params["weights"] == 0, weights == 0)


def test_the_absolute_loss_ignores_outliers_and_fits_exact_data():
    line = X @ np.arange(12) + 1
    for target in line, np.where(np.arange(len(X)) < 20, 1e4, line):
        assert_allclose(
            fit(penalised(None, losses.Absolute()), X, target).predict(X), line, atol=1e-6
        )


def test_medians_converge_at_zero_and_far_from_it():
    J = penalised(None, losses.Absolute())
    assert_allclose(fit(J, X, np.where(np.arange(200) < 20, y, 0)).predict(X), 0, atol=1e-9)
    shifted = fit(J, X + 2000, y)
    assert shifted.steps < 300
    assert_allclose(shifted.value, 2 * quantile_program(X, y, 0.5)[0], rtol=1e-9)


def test_a_factorisation_leaves_its_start_at_zero():
    table = np.outer([1.0, 2, 3], [2, 1, 4])
    J = Objective(lambda p, at: p[0, at[0]] * p[1, at[1]], losses.Squared(), Bounds(0))
    assert fit(J, np.argwhere(table), table.ravel(), init=np.zeros((2, 3))).value < 1e-20


@pytest.mark.parametrize("lam", [1.0, 100.0])
def test_the_hinge_matches_a_quadratic_program(lam):
    peer = SVC(kernel="linear", C=1 / lam, tol=1e-10).fit(X, y > 1)
    result = fit(penalised(L2(lam), losses.Hinge()), X, y > 1)
    dual = np.abs(peer.dual_coef_).sum() - np.sum(peer.coef_**2) / 2
    assert_allclose(result.value, lam * dual, rtol=1e-7)
    assert_array_equal(result.predict(X), peer.predict(X))


@pytest.mark.parametrize(
    ("J", "solver", "message"),
    [
        (penalised(L1()), LBFGS(), r"LBFGS .* L1: use solvers.ProximalNewton\(\)"),
        (penalised(Bounds(0)), Newton(), "Bounds: use solvers.ProximalNewton"),
        (penalised(L1()), Adam(batch_size=8), "L1: use solvers.ProximalNewton"),
        (penalised(L1(), losses.Absolute()), ProximalNewton(), "solvers.AugmentedLagrangian"),
        (penalised(Bounds(1, 0)), None, "no room"),
        (penalised(Bounds({"slope": 0})), None, "an entry at slope"),
        (penalised(Bounds(np.zeros(5))), None, r"shape \(5,\)"),
        (penalised(GroupLasso(1, [0, 1])), None, "2 labels"),
        (penalised(Simplex() + L1()), None, "no known prox"),
    ],
)
def test_misfits_are_refused_up_front(J, solver, message):
    with pytest.raises(ValueError, match=message):
        fit(J, X, y, solver=solver)


def test_compare_picks_solvers_that_fit():
    race = compare(penalised(L1(30.0)), X, y)
    assert [entry.fit.converged for entry in race.values()] == [True, True]
