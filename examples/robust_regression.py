"""A loss of one's own: Student's t shrugs off outliers that ruin least squares."""

import jax.numpy as jnp
import numpy as np

import jaxml
from jaxml import losses, models

random = np.random.default_rng(0)
x = random.uniform(0, 10, 200)
y = 2 * x + 1 + random.normal(size=200)
y[x > 9] = -99  # a sensor that fails at the top of its range


def student(output, y):
    return 2 * jnp.log1p((y - output) ** 2 / 3)


for name, loss in {"squared": losses.Squared(), "student": student}.items():
    fit = jaxml.fit(jaxml.Objective(models.Linear(), loss), x, y)
    print(f"{name}: slope {fit.params['weights'][0]:.2f}, {fit.status}")
assert abs(fit.params["weights"][0] - 2) < 0.1
