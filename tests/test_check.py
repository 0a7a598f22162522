"""Users' functions whose gradients are wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxml import ConvergenceWarning, Objective, check, fit, losses, models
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
