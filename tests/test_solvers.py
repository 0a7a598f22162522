import dataclasses

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import jaxml
from jaxml import Objective, Status, fit, losses, models, penalties
from jaxml.solvers import LBFGS, Adam, GradientDescent, Newton, Optax, State
from tests.helpers import Reference, linear, sample
from tests.test_objective import LOSSES


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_small_problems_reach_working_precision(loss):
    X, y = sample(loss)
    result, reference = fit(linear(loss, 0.5), X, y), Reference(loss, X, y, 0.5)
    assert result.converged and isinstance(result.solver, Newton)
    assert_allclose(result.value, reference.value, rtol=1e-13)
    found = np.concatenate([result.params["bias"][None], result.params["weights"]])
    assert np.abs(reference.evaluate(found)[1]).max() < 1e-8
    assert_allclose(found, reference.params, atol=1e-6)


@pytest.mark.parametrize(
    "solver",
    [
        GradientDescent(),
        GradientDescent(momentum=0.5),
        GradientDescent(1.0, momentum=0.5),
        Adam(0.05),
        Optax(optax.sgd(1.0)),
        Optax(optax.lbfgs()),
        LBFGS(),
        LBFGS(precondition=False),
    ],
    ids=lambda solver: type(solver).__name__,
)
def test_every_solver_keeps_the_promise(solver):
    X, y = sample(losses.Logistic())
    result = fit(linear(losses.Logistic(), 1.0), X, y, solver=solver, tol=1e-6)
    assert result.converged
    assert Reference(losses.Logistic(), X, y, 1.0).gap(result) <= 1e-6
    assert len(result.history) == result.steps + 1 and result.history[-1] == result.value


@pytest.mark.parametrize(
    ("loss", "rows", "columns", "lam", "solver", "most_steps"),
    [
        (losses.Logistic(), 60_000, 30, 1.0, None, 12),
        (losses.Poisson(), 20_000, 50, None, None, 15),
        (losses.Softmax(), 60, 700, 1.0, None, 40),
        (losses.Softmax(), 3000, 20, 1.0, None, 30),
        (losses.Softmax(), 2000, 50, 1.0, Newton(), 12),
    ],
    ids=["tall", "unpenalised", "wide", "many classes", "matrix-free"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_correlated_problems_take_few_steps(
    loss, rows, columns, lam, solver, most_steps, dtype
):
    X, y = sample(loss, rows, columns, classes=3 if columns > rows else 25)
    X = (np.cumsum(X, axis=1) / columns**0.5 + 1).astype(dtype)
    result = fit(linear(loss, lam), X, y, solver=solver)
    reference = Reference(loss, X, y, lam)
    assert result.converged and result.steps <= most_steps
    assert reference.gap(result) <= 1e-6
    assert reference.gap(result) * reference.scale <= result.gap + 1e-12 * reference.scale


def test_a_column_that_only_a_few_rows_have_is_fitted():
    X, y = sample(losses.Squared(), 100_000, 20)
    X[:, 0] = 0
    X[[11, 50_007], 0], y[[11, 50_007]] = 1e-3, 300
    result = fit(linear(losses.Squared()), X, y)
    assert result.converged and result.steps < 15
    assert Reference(losses.Squared(), X, y).gap(result) <= 1e-6


def test_softmax_matches_scikit_learn():
    X, y = load_digits(return_X_y=True)
    peer = LogisticRegression(C=0.01, solver="newton-cholesky", tol=1e-12).fit(X, y)
    result = fit(linear(losses.Softmax(), 100.0), X, y, tol=1e-14)
    assert_allclose(result.params["weights"], peer.coef_.T, atol=1e-7)
    assert_allclose(result.predict_proba(X), peer.predict_proba(X), atol=1e-6)


def test_a_quadratic_penalty_gives_the_closed_form():
    X, y = sample(losses.Squared(), columns=6)
    Y, rough = np.column_stack([y, -X[:, 0]]), np.diff(np.eye(6), axis=0)
    matrix = 50 * rough.T @ rough
    J = Objective(models.Linear(bias=False), losses.Squared(), penalties.Quadratic(matrix))
    assert_allclose(fit(J, X, Y).params["weights"], np.linalg.solve(X.T @ X + matrix, X.T @ Y))


def test_a_fixed_step_acts_on_the_mean_loss():
    X, y = sample(losses.Squared())
    weights, velocity = np.zeros(3), np.zeros(3)
    for _ in range(3):
        velocity = 0.9 * velocity - X.T @ (X @ weights - y) / len(X)
        weights = weights + 0.1 * velocity
    J, solver = linear(losses.Squared(), bias=False), GradientDescent(0.1, momentum=0.9)
    with pytest.warns(jaxml.ConvergenceWarning, match="MAX_STEPS"):
        result = fit(J, X, y, solver=solver, sample_weight=np.full(len(X), 7), max_steps=3)
    assert_allclose(result.params["weights"], weights)


def test_an_epoch_visits_each_row_once():
    """Each row has a parameter of its own, which one visit moves by a known amount."""
    J = Objective(lambda p, x: p[x["row"]], lambda output, y: -output)
    solver = Optax(optax.sgd(1.0), batch_size=4)
    result = fit(
        J, {"row": np.arange(10)}, np.zeros(10), init=np.zeros(10), solver=solver, max_steps=1
    )
    assert_allclose(np.sort(result.params), [1 / 4] * 8 + [1 / 2] * 2)
    assert result.status == Status.MAX_STEPS
    assert_allclose(result.value, -3)


def test_minibatches_follow_the_seed_and_approach_the_optimum():
    X, y = sample(losses.Logistic())
    J = linear(losses.Logistic(), 20.0)
    first, again, other = (
        fit(J, X, y, solver=Adam(0.01, batch_size=32, seed=seed), max_steps=100)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first.params["weights"], again.params["weights"])
    assert (first.params["weights"] != other.params["weights"]).all()
    assert first.steps == 100
    assert Reference(losses.Logistic(), X, y, 20.0).gap(first) < 5e-3


def test_an_mlp_learns_what_no_plane_can():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    J = Objective(models.MLP((8,), activation=jnp.tanh), losses.Logistic(), penalties.L2(0.03))
    result = fit(J, X, y, max_steps=5000)
    assert result.converged
    assert np.mean(result.predict(X) == y) > 0.96


def test_a_solver_of_ones_own_is_two_methods():
    @dataclasses.dataclass(frozen=True)
    class Descent:
        rate: float

        def init(self, problem, params):
            return State(problem.evaluate(params))

        def step(self, problem, state):
            params, _, grad = state.point
            return State(problem.evaluate(params - self.rate * grad / problem.total_weight))

    X, y = sample(losses.Squared())
    result = fit(linear(losses.Squared()), X, y, solver=Descent(0.5))
    assert result.converged
    assert Reference(losses.Squared(), X, y).gap(result) < 1e-12


def test_lbfgs_steps_along_the_dense_update_of_its_last_pairs():
    X, y = sample(losses.Logistic(), 100, 8)
    J, solver = linear(losses.Logistic(), 0.5), LBFGS(memory=3, precondition=False)
    gradient = Reference(losses.Logistic(), X, y, 0.5).evaluate
    track = [np.zeros(9)]
    for steps in range(1, 8):
        with pytest.warns(jaxml.ConvergenceWarning):
            params = fit(J, X, y, solver=solver, max_steps=steps, tol=1e-15).params
        track.append(np.append(params["bias"], params["weights"]))
    grads = [gradient(params)[1].ravel() for params in track]
    moves, changes = np.diff(track, axis=0), np.diff(grads, axis=0)
    for step in range(1, 7):
        pairs = list(zip(moves[:step], changes[:step], strict=True))[-3:]
        inverse = np.eye(9) * (pairs[-1][0] @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
        for move, change in pairs:
            left = np.eye(9) - np.outer(move, change) / (move @ change)
            inverse = left @ inverse @ left.T + np.outer(move, move) / (move @ change)
        expected = -inverse @ grads[step]
        assert_allclose(*(v / np.linalg.norm(v) for v in (moves[step], expected)), atol=1e-7)
