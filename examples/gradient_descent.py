"""A line has two parameters, so its loss is a surface on which solvers can be watched."""

import numpy as np
from matplotlib import pyplot

import jaxml
from jaxml import losses, models, plot, solvers

random = np.random.default_rng(0)
x = random.uniform(0, 3, 30)
y = 1 + 2 * x + 0.5 * random.normal(size=30)

J = jaxml.Objective(models.Linear(), losses.Squared())
field = {
    "small steps": solvers.GradientDescent(0.05),
    "large steps": solvers.GradientDescent(0.4),
    "Newton": solvers.Newton(),
}
race = jaxml.compare(J, x, y, solvers=field, init={"weights": [-1.0], "bias": -2.0}, track=True)

_, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.surface(race, x, y, ax=left)
plot.curve(race["Newton"].fit, x, y, ax=right)
pyplot.show()
assert all(
    np.allclose(entry.track[-1], np.polyfit(x, y, 1)[::-1], atol=0.02) for entry in race.values()
)
