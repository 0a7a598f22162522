"""A gauge that reads no higher than 1. The model learns the line and the noise's scale."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import jaxml
from jaxml import losses, penalties

random = np.random.default_rng(0)
x = random.normal(size=400)
truth = 2 * x + 0.5 * random.normal(size=400)
y = {"reading": np.minimum(truth, 1), "is_censored": truth > 1}


def model(params, x):
    return params["weight"] * x + params["bias"], jnp.exp(params["log_scale"])


def tobit(output, y):
    at_least, exactly = norm.logsf(y["reading"], *output), norm.logpdf(y["reading"], *output)
    return -jnp.where(y["is_censored"], at_least, exactly)


def make(lam):
    return jaxml.Objective(model, losses.Custom(tobit, likelihood=True), penalties.L2(lam))


init = {"weight": 0.0, "bias": 0.0, "log_scale": 0.0}
search = jaxml.cross_validate(make, x, y, grid={"lam": [0.1, 10.0, 1000.0]}, init=init)
posterior = jaxml.posterior(search.fit, x, y)
scale = posterior.interval(lambda params: jnp.exp(params["log_scale"]))
print(posterior.summary(), f"\nThe scale lies between {scale.lower:.2f} and {scale.upper:.2f}.")
assert scale.lower < 0.5 < scale.upper and abs(posterior.params["weight"] - 2) < 0.15
