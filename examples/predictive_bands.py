"""A sine, nine Gaussian bases, and 1, 2, 4 and 25 points. The band is narrow where the data are."""

import numpy as np
from matplotlib import pyplot

import jaxml
from jaxml import features, plot

random = np.random.default_rng(0)
x, across = random.random(25), np.linspace(0, 1, 100)
y = np.sin(2 * np.pi * x) + 0.2 * random.normal(size=25)

prior = jaxml.BayesianRegression(features.Gaussian(np.linspace(0, 1, 9), 0.1), alpha=2.0, beta=25.0)
_, panels = pyplot.subplots(2, 2, figsize=(9, 6), sharey=True, layout="constrained")
for ax, count in zip(panels.flat, [1, 2, 4, 25], strict=True):
    belief = prior.update(x[:count], y[:count])
    plot.curve(belief, x[:count], y[:count], samples=5, span=(0, 1), ax=ax)
    ax.plot(across, np.sin(2 * np.pi * across), "g--")
    ax.set_title(f"n = {count}")
pyplot.show()
assert (belief.predict(across).std < prior.predict(across).std / 2).all()
