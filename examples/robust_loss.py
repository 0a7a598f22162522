"""A loss of one's own: Student's t shrugs off outliers that ruin least squares."""

import jax.numpy as jnp
import numpy as np

import jaxml
from jaxml import losses, models, penalties

random = np.random.default_rng(0)
x = random.uniform(0, 10, 200)
y = 2 * x + 1 + random.normal(size=200)
y[x > 9] = -99  # a sensor that fails at the top of its range


def student(output, y):
    return 2 * jnp.log1p((y - output) ** 2 / 3)


def make(lam):
    return jaxml.Objective(models.Linear(), student, penalties.L2(lam))


search = jaxml.cross_validate(make, x, y, grid={"lam": [0.1, 10.0, 1000.0]})
posterior = jaxml.posterior(search.fit, x, y)
print(search.summary(), posterior.summary(), sep="\n\n")

squared = jaxml.fit(jaxml.Objective(models.Linear(), losses.Squared()), x, y)
print(f"\nThe true slope is 2. Least squares finds {squared.params['weights'][0]:.2f}.")
assert abs(posterior.params["weights"][0] - 2) < 3 * posterior.stderr["weights"][0] < 0.2
