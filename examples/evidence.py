"""The evidence chooses a polynomial's degree from the training points alone."""

import numpy as np
from matplotlib import pyplot

import jaxml
from jaxml import features, plot

random = np.random.default_rng(0)
x = random.uniform(-1, 1, 40)
y = 4 * x**3 - 3 * x + 0.2 * random.normal(size=40)

beliefs = {
    degree: jaxml.BayesianRegression(features.Polynomial(degree, constant=True))
    .update(x, y)
    .maximise_evidence()
    for degree in range(9)
}
best = max(beliefs, key=lambda degree: beliefs[degree].log_evidence)

_, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.evidence(beliefs, "degree", ax=left)
plot.curve(beliefs[best], x, y, ax=right).set_title(f"degree {best}")
pyplot.show()
assert best == 3
