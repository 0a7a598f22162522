"""Belief about a line after 0, 1, 2 and 20 points: each likelihood narrows the one before."""

import numpy as np
from matplotlib import pyplot

import jaxml
from jaxml import features, plot

random, truth = np.random.default_rng(0), [-0.3, 0.5]
x = random.uniform(-1, 1, 20)
y = truth[0] + truth[1] * x + 0.2 * random.normal(size=20)

prior = jaxml.BayesianRegression(features.Polynomial(1, constant=True), alpha=2.0, beta=25.0)
square = [(-1, 1), (-1, 1)]
_, panels = pyplot.subplots(4, 3, figsize=(8, 9), layout="constrained")
for (left, middle, right), count in zip(panels, [0, 1, 2, 20], strict=True):
    belief, last = prior.update(x[:count], y[:count]), slice(count - 1, count)
    if count:
        plot.likelihood(prior, x[last], y[last], limits=square, ax=left).set_title("the last point")
    left.set_visible(count > 0)
    plot.belief(belief, limits=square, ax=middle).plot(*truth, "w+")
    middle.set_title(f"after {count}" if count else "the prior")
    plot.curve(belief, x[:count], y[:count], samples=6, span=(-1, 1), ax=right).set_ylim(-1.2, 1.2)
pyplot.show()
assert (abs(belief.mean - truth) < 3 * np.sqrt(belief.covariance.diagonal())).all()
