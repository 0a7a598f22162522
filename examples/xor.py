"""No line separates XOR. A line in the right features does."""

import numpy as np
from matplotlib import pyplot
from sklearn.pipeline import make_pipeline

from jaxml import estimators, plot

corners = np.array([[0, 0], [1, 1], [0, 1], [1, 0]])
X = corners.repeat(20, axis=0) + 0.07 * np.random.default_rng(0).normal(size=(80, 2))
y = np.repeat(["same", "different"], 40)

bumps = estimators.RBFFeatures(prototypes=corners[:2], gamma=1.0)
classifiers = {
    "products of the inputs": make_pipeline(
        estimators.PolynomialFeatures(2), estimators.LogisticRegression(C=100)
    ),
    "two RBF bumps": make_pipeline(bumps, estimators.LogisticRegression(C=100)),
    "an RBF kernel": estimators.KernelLogisticRegression(C=100, gamma=2.0),
}
_, panels = pyplot.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, (name, classifier) in zip(panels, classifiers.items(), strict=True):
    plot.boundary(classifier.fit(X, y), X, y, ax=ax).set_title(name)
    assert classifier.score(X, y) == 1
pyplot.show()
