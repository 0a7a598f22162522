"""Three ways to place a line. Far points of the right class pull the discriminant's."""

import numpy as np
from matplotlib import pyplot

from jaxml import estimators, plot

random = np.random.default_rng(0)
centres = np.repeat([[-1.5, 1], [1.5, -1], [2, -9]], [50, 40, 10], axis=0)
X, y = centres + random.normal(size=(100, 2)) @ [[1, 0.8], [0, 0.5]], np.arange(100) >= 50

classifiers = {
    "perceptron": estimators.Perceptron(random_state=0),
    "linear discriminant": estimators.LinearDiscriminantAnalysis(),
    "logistic regression": estimators.LogisticRegression(),
}
_, panels = pyplot.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, (name, classifier) in zip(panels, classifiers.items(), strict=True):
    plot.boundary(classifier.fit(X, y), X, y, ax=ax).set_title(name)
    assert classifier.score(X, y) > 0.9
pyplot.show()
