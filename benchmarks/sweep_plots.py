"""The sweep's pictures. A job draws one from results that are ready, and renders it."""

from functools import partial
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression

import jaxml
from benchmarks.sweep_estimators import MIDDLING, Jobs
from benchmarks.sweep_functions import LAMS, make, on_labels
from jaxml import plot


def _race(X: Any, y: Any) -> Any:
    return jaxml.compare(make(), X[:, 0], y, solvers=[jaxml.solvers.LBFGS()], track=True)


def _belief(X: Any, y: Any) -> Any:
    return jaxml.BayesianRegression(bias=True).update(X, y)


_ARGUMENTS = {
    "convergence": lambda X, y: [_race(X, y)],
    "surface": lambda X, y: [_race(X, y), X[:, 0], y],
    "boundary": lambda X, y: [jaxml.fit(make(), X[:, :2], y), X[:, :2], y],
    "curve": lambda X, y: [_belief(X[:, 0], y), X[:, 0], y],
    "belief": lambda X, y: [_belief(X[:, 0], y)],
    "likelihood": lambda X, y: [_belief(X[:, 0], y), X[:, 0], y],
    "validation": lambda X, y: [jaxml.cross_validate(make, X, y, {"lam": LAMS})],
    "path": lambda X, y: [jaxml.path(make, X, y, LAMS)],
    "learning_curve": lambda X, y: [jaxml.learning_curve(make(), X, y, [0.5, 1.0])],
    "evidence": lambda X, y: [{width: _belief(X[:, :width], y) for width in range(1, 10)}],
    "images": lambda X, y: [X.ravel()[: X.size // 784 * 784].reshape(-1, 784)],
}


def _rendered(draw: Any, *arguments: Any, **options: Any) -> None:
    canvas = FigureCanvasAgg(Figure())
    draw(*arguments, ax=canvas.figure.subplots(), **options)
    canvas.draw()


def _their_boundary(model: Any, X: Any, y: Any, ax: Any) -> None:
    DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=256, ax=ax)
    ax.scatter(*X.T, 14, y)


def _jobs(name: str, X: Any, y: Any) -> Jobs:
    options = {"limits": [(-1, 1), (-1, 1)]} if name == "likelihood" else {}
    ours = partial(_rendered, getattr(plot, name), *_ARGUMENTS[name](X, y), **options)
    if name != "boundary":
        return ours, {}
    model = LogisticRegression().fit(X[:, :2], y)
    return ours, {"scikit-learn": partial(_rendered, _their_boundary, model, X[:, :2], y)}


CASES = {
    f"plot.{name}": (partial(on_labels, partial(_jobs, name)), MIDDLING) for name in _ARGUMENTS
}
