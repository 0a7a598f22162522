"""Users' functions whose gradients are wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxml import ConvergenceWarning, Objective, check, fit, losses, models, penalties
from tests.helpers import sample

X, y = sample(losses.Logistic())
ZEROS = {"weights": np.zeros(3), "bias": 0.0}
AWAY = {"weights": np.array([0.3, -2, 1]), "bias": 0.5}


def tied_loss(z, y):
    return jnp.maximum(z, 0) - y * z + jnp.log1p(jnp.exp(-jnp.abs(z)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_loss_with_the_wrong_gradient_at_zero_is_named(dtype):
    J = Objective(models.Linear(), tied_loss)
    with pytest.raises(ValueError, match="the loss's gradient is wrong"):
        fit(J, X.astype(dtype), y)
    check(J, AWAY, X, y)


def test_a_kink_in_a_plain_penalty_points_to_l1():
    J = Objective(models.Linear(), losses.Logistic(), lambda p: 20 * jnp.abs(p["weights"]).sum())
    with pytest.warns(ConvergenceWarning, match=r"penalties\.L1"):
        fit(J, X, y)
    with pytest.raises(ValueError, match=r"penalties\.L1"):
        check(J, ZEROS, X, y)


def test_a_slightly_wrong_derivative_is_traced_to_its_leaf():
    @jax.custom_jvp
    def wave(b):
        return jnp.sin(b)

    wave.defjvp(lambda b, db: (jnp.sin(b[0]), 1.01 * jnp.cos(b[0]) * db[0]))
    J = Objective(lambda p, x: x @ p["weights"] + wave(p["bias"]), losses.Logistic())
    with pytest.raises(ValueError, match="the model's gradient in bias is wrong"):
        check(J, AWAY, X, y)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_right_gradients_pass_in_any_units(scale):
    net = models.MLP((8,))
    check(Objective(net, losses.Logistic()), net.init(3, ()), scale * X, y)
    J = Objective(lambda p, x: jnp.tanh(x @ p["weights"]) + p["bias"], losses.Huber())
    check(J, ZEROS, scale * X, y)


@pytest.mark.parametrize("threshold", [lambda s: 50, lambda s: s, lambda s: 100 * s])
def test_a_prox_that_does_not_match_its_value_is_refused(threshold):
    lasso = penalties.Custom(
        lambda w: 50 * jnp.abs(w).sum(),
        lambda w, step: jnp.sign(w) * jnp.maximum(jnp.abs(w) - threshold(step), 0),
    )
    with pytest.raises(ValueError, match="prox does not match"):
        fit(Objective(models.Linear(), losses.Logistic(), lasso), X, y)


def test_a_model_may_index_but_not_out_of_range():
    group, J = np.arange(200) % 3, Objective(lambda p, group: p[group], losses.Squared())
    assert fit(J, group, 2 * group, init=np.zeros(3)).predict([2, 0]).round(9).tolist() == [4, 0]
    with pytest.raises(ValueError, match="out of range in row 2"):
        fit(J, group, y, init=np.zeros(2))
    with pytest.raises(ValueError, match="out of range"):
        fit(Objective(lambda p, x: p[2] * x, losses.Squared()), X[:, 0], y, init=np.zeros(2))


def test_a_model_whose_gradient_fails_in_one_row_is_named():
    J = Objective(lambda p, x: (x / p[0]) ** p[1], losses.Squared())
    with pytest.raises(ValueError, match=r"the model's gradient is NaN.* in row 1"):
        fit(J, [1.0, 0, 2], [1, 0, 2], init=[1, 0.8])
