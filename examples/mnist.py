"""Four ways to read digits. An argument sets the number of training digits."""

import os
import sys

import numpy as np
from matplotlib import pyplot

import jaxml
from jaxml import estimators, losses, models, penalties, plot, solvers

digits = int(sys.argv[1]) if sys.argv[1:] else 60_000
folder = os.path.join(os.environ["JAXML_DATA"], "mnist") if "JAXML_DATA" in os.environ else None
X, y, X_test, y_test = jaxml.datasets.mnist(folder)
X, y, X_test, y_test = X[:digits], y[:digits], X_test[: digits // 3], y_test[: digits // 3]

softmax = jaxml.fit(jaxml.Objective(models.Linear(), losses.Softmax(), penalties.L2(1.0)), X, y)
network = jaxml.Objective(models.MLP(hidden=(256,)), losses.Softmax())
kernel = estimators.KernelLogisticRegression(C=30, gamma=0.02, n_components=digits // 30 + 200)
readers = {
    "softmax regression": softmax,
    "an RBF kernel": kernel.fit(X, y),
    "a network": jaxml.fit(network, X, y, solver=solvers.Adam(batch_size=64), max_steps=10),
    "three neighbours": estimators.KNeighborsClassifier(3).fit(X, y),
}
for name, reader in readers.items():
    print(f"{name}: {(error := np.mean(reader.predict(X_test) != y_test)):.2%} wrong")
    assert error < 0.2

_, (top, bottom) = pyplot.subplots(2, figsize=(9, 3), layout="constrained")
plot.images(softmax.params["weights"].T, softmax.classes, ax=top).set_title("Softmax's weights")
centres = estimators.KMeans(10, random_state=0).fit(X).cluster_centers_
plot.images(centres, ax=bottom).set_title("Ten centres, found without the labels")
pyplot.show()
