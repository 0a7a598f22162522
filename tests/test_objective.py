import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import Objective, losses, models, penalties, solvers
from tests.helpers import linear, row_losses, sample

LOSSES = [
    losses.Squared(),
    losses.Huber(0.7),
    losses.Poisson(),
    losses.Logistic(),
    losses.Softmax(),
    losses.SquaredHinge(),
]


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_objective_is_the_weighted_sum_plus_the_penalty(loss):
    X, y = sample(loss)
    random = np.random.default_rng(1)
    shape = (3,) if isinstance(loss, losses.Softmax) else ()
    params = {"weights": random.normal(size=(3, *shape)), "bias": random.normal(size=shape)}
    weight = random.random(len(X))
    values, _ = row_losses(loss, X @ params["weights"] + params["bias"], y)
    expected = weight @ values + 1.5 * np.sum(params["weights"] ** 2)
    assert_allclose(jax.jit(linear(loss, 3.0))(params, X, y, weight), expected, rtol=1e-5)


def test_losses_are_stable_far_out_and_right_at_zero():
    assert losses.Logistic()(-1e4, 1) == 1e4
    assert losses.Logistic()(1e4, -1) == 1e4
    assert jax.grad(losses.Logistic())(0.0, 1) == -0.5
    assert losses.Softmax()(jnp.array([1e4, 0.0]), 1) == 1e4
    assert jax.hessian(losses.Huber())(0.0, 0.0) == 1


def test_labels_out_of_range_give_nan_and_not_a_wrong_number():
    assert jnp.isnan(losses.Logistic()(0.0, 2))
    assert jnp.isnan(losses.Softmax()(jnp.zeros(3), 3))
    assert jnp.isnan(losses.Softmax()(jnp.zeros(3), -1))


PARAMS = {
    "first": {"kernel": jnp.array([[1.0, 2.0], [3.0, 0.0]]), "bias": jnp.array([5.0])},
    "weights": jnp.array([1.0, 3.0]),
    "log_scale": jnp.array(7.0),
}


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [
        (penalties.L2(2), 14 + 10),
        (penalties.L2(2, on="log_scale"), 49),
        (penalties.L2(2, on=["first", "log_scale"]), 14 + 25 + 49),
        (penalties.L2([2, 0]), 5 + 1),
        (penalties.Quadratic([[2, -2], [-2, 2]]), (4 + 4) + 4),
        (penalties.L2(2) + penalties.L2(2, on="bias"), 24 + 25),
        ((lambda params: params["log_scale"]) + penalties.L2(2), 7 + 24),
    ],
)
def test_penalties_act_on_the_named_leaves(penalty, expected):
    assert penalty(PARAMS) == expected


def test_a_penalty_acts_on_a_bare_array():
    assert penalties.L2(2)(jnp.array([3.0, 4.0])) == 25


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: penalties.L2(-1), "lam must be zero or more"),
        (lambda: penalties.L2(np.nan), "lam must be"),
        (lambda: penalties.L2("1"), "lam must be a number"),
        (lambda: penalties.L2(1)({"w": jnp.ones(2)}), "no leaf named weights.*on="),
        (lambda: penalties.L2(1, on=["weights", "typo"])(PARAMS), "no leaf named typo"),
        (lambda: penalties.L2([1, 2, 3])(PARAMS), "lam has shape"),
        (lambda: penalties.Quadratic([[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda: penalties.Quadratic(np.eye(3))(PARAMS), "matrix has shape"),
        (lambda: losses.Huber(0), "delta must be positive"),
        (lambda: models.MLP(hidden=(0,)), "at least 1"),
        (lambda: solvers.GradientDescent(momentum=1), "below 1"),
        (lambda: solvers.Adam(batch_size=1.5), "whole number"),
        (lambda: solvers.Optax("adam"), "transformation"),
        (lambda: Objective(models.Linear, losses.Squared()), "call it"),
        (lambda: Objective(models.Linear(), "squared"), "loss must be a function"),
    ],
)
def test_bad_parts_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
