"""Densities over two parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxml.fitting.inputs import as_numbers
from jaxml.inference.conjugate import BayesianRegression
from jaxml.inference.gram_root import shortened
from jaxml.inference.posterior import Posterior
from jaxml.plot.canvas import Limits, axes, grid, name_axes

_SIZE = 200
_NAMES = ["w₀", "w₁"]


def belief(
    model: Posterior | BayesianRegression, *, limits: Limits | None = None, ax: Axes | None = None
) -> Axes:
    """The density of two parameters: a posterior, or before any rows, the prior."""
    if isinstance(model, BayesianRegression):
        mean, names = model.mean, _NAMES
    elif isinstance(model, Posterior):
        mean, names = model._mean, model.fit._free_names(2)
    else:
        raise TypeError(f"this needs a Posterior or a BayesianRegression, not {model!r}")
    if np.shape(covariance := model.covariance) != (2, 2) or not np.isfinite(covariance).all():
        raise ValueError(
            f"this needs 2 parameters with a finite covariance, and there are {len(mean)}"
        )
    reach = 3.5 * np.sqrt(covariance.diagonal())
    points = grid(
        np.column_stack([mean - reach, mean + reach]) if limits is None else limits, _SIZE
    )
    squares = np.sum((points - mean) @ np.linalg.inv(covariance) * (points - mean), axis=-1)
    return _density(axes(ax), points, squares, names)


def likelihood(
    model: BayesianRegression, X: Any, y: Any, *, limits: Limits, ax: Axes | None = None
) -> Axes:
    """p(y | X, w) of these rows alone, over a model's two weights."""
    rows, y = model.features(X), as_numbers("y", y).ravel()
    if rows.shape != (len(y), 2):
        raise ValueError(
            f"this needs 2 weights, and a y for each row: the features have shape {rows.shape}"
        )
    points, root = grid(limits, _SIZE), shortened(np.column_stack([rows, y]))
    squares = model.beta * np.sum((points @ root[:, :2].T - root[:, 2]) ** 2, axis=-1)
    return _density(axes(ax), points, squares, _NAMES)


def _density(ax: Axes, points: np.ndarray, squares: np.ndarray, names: list[str]) -> Axes:
    ax.pcolormesh(
        points[..., 0], points[..., 1], np.exp((squares.min() - squares) / 2), rasterized=True
    )
    return name_axes(ax, *names)
