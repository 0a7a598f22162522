"""Five solvers on MNIST's softmax regression. An argument sets the number of digits."""

import os
import sys

from matplotlib import pyplot

import jaxml
from jaxml import losses, models, penalties, plot, solvers

digits = int(sys.argv[1]) if sys.argv[1:] else 60_000
folder = os.path.join(os.environ["JAXML_DATA"], "mnist") if "JAXML_DATA" in os.environ else None
X, y, _, _ = jaxml.datasets.mnist(folder)

J = jaxml.Objective(models.Linear(), losses.Softmax(), penalties.L2(1.0))
field = {
    "L-BFGS, the default": solvers.LBFGS(),
    "L-BFGS, as in the textbook": solvers.LBFGS(precondition=False),
    "Newton": solvers.Newton(),
    "gradient descent with momentum": solvers.GradientDescent(momentum=0.9),
    "Adam": solvers.Adam(batch_size=128),
}
race = jaxml.compare(J, X[:digits], y[:digits], solvers=field, time_budget=max(digits / 6000, 2))
print(race)

_, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
plot.convergence(race, "seconds", ax=left)
plot.convergence(race, "passes", ax=right).get_legend().remove()
pyplot.show()
assert all(entry.gaps[-1] < entry.gaps[0] for entry in race.values())
