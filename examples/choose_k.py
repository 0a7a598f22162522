"""How many neighbours should vote on a nursery application? The columns are text."""

import os

import numpy as np
from matplotlib import pyplot

from jaxml import estimators

table = np.genfromtxt(f"{os.environ['JAXML_DATA']}/nursery/nursery.data", str, delimiter=",")
X, y = table[:, :-1], table[:, -1]

search = estimators.KNeighborsClassifierCV(n_neighbors=30, metric="hamming").fit(X, y)
print(f"k = {search.n_neighbors_} is right on {search.best_score_:.1%} of the held-out rows")

_, ax = pyplot.subplots(layout="constrained")
ax.plot(search.ks_, 1 - search.scores_.mean(0), "o-")
ax.set(xlabel="k", ylabel="held-out error")
pyplot.show()
assert 1 < search.n_neighbors_ < 30
