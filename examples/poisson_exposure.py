"""Counts over unequal times: the expected claims are years · exp(x·w + b)."""

import jax.numpy as jnp
import numpy as np

import jaxml
from jaxml import losses, penalties

random = np.random.default_rng(0)
policies = {"x": random.normal(size=(500, 2)), "years": random.uniform(0.1, 5, 500)}
claims = random.poisson(policies["years"] * np.exp(policies["x"] @ [0.5, -0.3] - 1))


def log_rate(params, policy):
    return jnp.log(policy["years"]) + policy["x"] @ params["weights"] + params["bias"]


def make(lam):
    return jaxml.Objective(log_rate, losses.Poisson(), penalties.L2(lam))


init = {"weights": np.zeros(2), "bias": 0.0}
search = jaxml.cross_validate(make, policies, claims, grid={"lam": [1.0, 1e2, 1e4]}, init=init)
posterior = jaxml.posterior(search.fit, policies, claims)
print(search.summary(), posterior.summary(), sep="\n\n")
assert (abs(posterior.params["weights"] - [0.5, -0.3]) < 3 * posterior.stderr["weights"]).all()
