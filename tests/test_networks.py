"""Other libraries' modules and losses, dropout, early stopping and fixed leaves."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxml import Objective, Status, fit, losses, models, penalties
from jaxml.solvers import Adam
from tests.helpers import linear, sample

X, y = sample(losses.Softmax(), 300, 4)


class LinenNet(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(3)(nn.Dropout(self.rate, deterministic=not train)(x))


def nnx_net(rate):
    # It uses private parts of jax, so it can lag behind the newest.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.Dropout(rate, rngs=rngs), nnx.Linear(4, 3, rngs=rngs))


def equinox_net(rate):
    layer = eqx.nn.Linear(4, 3, key=jax.random.key(0))
    return eqx.nn.Sequential([eqx.nn.Dropout(rate), eqx.nn.Lambda(lambda x: x), layer])


@pytest.mark.parametrize("make", [LinenNet, nnx_net, equinox_net])
def test_modules_fit_as_a_linear_model_does_and_drop_out_only_in_minibatches(make):
    J = Objective(make(0.8), losses.Softmax(), penalties.L2(1.0))
    exact = fit(linear(losses.Softmax(), 1.0), X, y)
    assert_allclose(fit(J, X, y).predict_proba(X), exact.predict_proba(X), atol=1e-8)

    dropped = fit(J, X.astype(np.float32), y, solver=Adam(0.02, batch_size=30))
    assert_array_equal(dropped.output(X), dropped.output(X[::-1])[::-1])
    assert dropped.predict_proba(X).std() < 0.6 * exact.predict_proba(X).std()


def test_groups_are_features_in_an_equinox_layer_too():
    penalty = penalties.GroupLasso([1.0, 1e3], [0, 0, 1, 1]) + penalties.L2([1, 50, 1, 1])
    own, built_in = (
        fit(Objective(model, losses.Squared(), penalty), X, X[:, ::-1])
        for model in (eqx.nn.Linear(4, 4, key=jax.random.key(0)), models.Linear())
    )
    assert_allclose(own.params.weight.T, built_in.params["weights"], atol=1e-8)


def test_dropout_in_the_built_in_network_and_in_a_function():
    solver = Adam(0.02, batch_size=30)
    plain, dropped = (
        fit(Objective(models.MLP((32,), dropout=rate), losses.Softmax()), X, y, solver=solver)
        for rate in (0.0, 0.7)
    )
    assert plain.value < dropped.value < dropped.history[-2]

    def noisy(mean, x, key):
        return mean if key is None else mean + jax.random.uniform(key)

    result = fit(Objective(noisy, losses.Squared()), np.zeros(300), init=0.0, solver=solver)
    assert_allclose(result.predict([0.0]), -0.5, atol=0.05)


def test_an_optax_loss_is_a_loss():
    loss = optax.softmax_cross_entropy_with_integer_labels
    result = fit(Objective(models.Linear(3), loss, penalties.L2(1.0)), X, y)
    assert_allclose(result.value, fit(linear(losses.Softmax(), 1.0), X, y).value, rtol=1e-12)


def test_early_stopping_returns_the_best_epoch():
    J, labels = Objective(models.MLP((64,)), losses.Softmax()), np.array(list("abc"))[y]
    solver, is_held_out = Adam(0.02, batch_size=10), (np.arange(300) >= 50) & (y > 0)
    held_out = X[is_held_out], labels[is_held_out]
    result = fit(J, X[:50], labels[:50], solver=solver, max_steps=500, validation=held_out)
    best = np.argmin(result.validation_history)
    assert (result.status, result.steps) == (Status.STOPPED_EARLY, best + 5)
    chances = result.predict_proba(held_out[0])[np.arange(is_held_out.sum()), y[is_held_out]]
    assert_allclose(-np.log(chances).mean(), result.validation_history[best])
    assert_allclose(result.value, fit(J, X[:50], y[:50], solver=solver, max_steps=best).value)
    with pytest.raises(ValueError, match="labels must be among"):
        fit(J, X, labels, solver=solver, validation=(X, y))
    with pytest.raises(ValueError, match="minibatch"):
        fit(J, X, y, validation=(X, y))


@pytest.mark.parametrize("fixed", [0, [True, False]])
def test_a_network_with_its_first_layer_fixed_is_a_linear_model(fixed):
    net = models.MLP((5,), activation=jnp.tanh)
    first, lasso = net.init(4, (3,))[0], penalties.L1(2.0)
    result = fit(Objective(net, losses.Softmax(), lasso), X, y, fixed=fixed)
    last = fit(
        Objective(models.Linear(), losses.Softmax(), lasso), np.tanh(X @ first["weights"]), y
    )
    assert_array_equal(result.params[0]["weights"], first["weights"])
    assert_allclose(result.predict_proba(X), last.predict_proba(np.tanh(X @ first["weights"])))
    assert_allclose(result.value, last.value + 2 * np.abs(first["weights"]).sum())


def test_fixed_takes_names():
    J, init = linear(losses.Squared(), 1.0), {"weights": np.zeros(4), "bias": 2}
    result = fit(J, X, y, init=init, fixed="bias")
    assert result.params["bias"] == 2
    assert_allclose(result.params["weights"], np.linalg.solve(X.T @ X + np.eye(4), X.T @ (y - 2)))
    for fixed, message in ("offset", "no leaf named offset"), (["bias", "weights"], "every leaf"):
        with pytest.raises(ValueError, match=message):
            fit(J, X, y, fixed=fixed)
