"""Nonlinear least squares: one curve with a bound, and then a thousand at once."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxml
from jaxml import losses, penalties


def decay(params, t):
    return params["height"] * jnp.exp(-params["rate"] * t)


random, t = np.random.default_rng(0), np.linspace(0, 4, 40)
rates = random.uniform(0.5, 2, 1000)
curves = 3 * np.exp(-rates[:, None] * t) + 0.05 * random.normal(size=(1000, 40))
init = {"height": 1.0, "rate": 1.0}

bounded = jaxml.Objective(decay, losses.Squared(), penalties.Bounds({"rate": 0}, {"height": 2.5}))
print(jaxml.fit(bounded, t, curves[0], init=init).summary())

J = jaxml.Objective(decay, losses.Squared())
solutions = jax.vmap(lambda y: jaxml.argmin(J, init, t, y))(curves)
error = np.abs(solutions.params["rate"] - rates).mean()
print(f"{solutions.converged.sum()} of 1000 converged; the rates are off by {error:.3f}")
assert solutions.converged.all() and error < 0.02
