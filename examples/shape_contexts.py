"""The digits that shape contexts get wrong. An argument sets the number of training digits."""

import os
import sys

from matplotlib import pyplot

import jaxml
from jaxml import estimators, plot

digits = int(sys.argv[1]) if sys.argv[1:] else 60_000
folder = os.path.join(os.environ["JAXML_DATA"], "mnist") if "JAXML_DATA" in os.environ else None
X, y, X_test, y_test = jaxml.datasets.mnist(folder)
X, y, X_test, y_test = X[:digits], y[:digits], X_test[: digits // 3], y_test[: digits // 3]

read = estimators.ShapeContextClassifier().fit(X, y).predict(X_test)
wrong = read != y_test
titles = [f"{true} as {seen}" for true, seen in zip(y_test[wrong], read[wrong], strict=True)]
plot.images(X_test[wrong], titles).set_title(f"{wrong.sum()} wrong of {len(wrong):,}")
pyplot.show()
assert wrong.mean() < 0.05
