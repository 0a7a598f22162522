"""Uncertainty: about a curve, and about two parameters."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxml.core.packing import pack
from jaxml.fitting.inputs import as_numbers, column_names
from jaxml.fitting.result import Fit
from jaxml.inference.conjugate import BayesianRegression
from jaxml.inference.gram_root import shortened
from jaxml.inference.intervals import quantile
from jaxml.inference.posterior import Posterior
from jaxml.plot.canvas import Limits, around, axes, grid, name_axes

_SIZE = 200


def curve(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    samples: int = 0,
    level: float = 0.95,
    span: tuple[float, float] | None = None,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The prediction over one input, and the points (x, y).

    A `Posterior` or a `BayesianRegression` also gets the band in which a new y falls with
    probability `level`, or where y's noise is unknown, that of the mean; and curves from `samples`
    draws of the parameters. A `Fit` or an estimator gets the curve alone.
    """
    given = as_numbers("x", x).astype(float)
    if given.shape[1:] not in ((), (1,)) or (span is None and not given.size):
        raise ValueError(
            f"a curve needs one input, and a span if there are no rows: x has shape {given.shape}"
        )
    low, high = around(given.reshape(-1, 1), 0.05)[0] if span is None else span
    across = np.linspace(low, high, _SIZE)
    asked, ax = across.reshape(-1, *given.shape[1:]), axes(ax)
    if isinstance(model, Posterior | BayesianRegression):
        found = model.predict(asked)
        reach = quantile(level, np.inf) * found.stderr
        band = (
            (found.mean - reach, found.mean + reach)
            if found.noise is None
            else found.interval(level)
        )
        (line,) = ax.plot(across, _last(found.mean))
        ax.fill_between(
            across, _last(band[0]), _last(band[1]), color=line.get_color(), alpha=0.2, linewidth=0
        )
        for drawn in _drawn(model, asked, samples, seed) if samples else ():
            ax.plot(across, _last(drawn), color=line.get_color(), alpha=0.5, linewidth=0.6)
    else:
        ax.plot(across, _last(_mean(model, asked)))
    if y is not None:
        ax.scatter(
            given.ravel(), as_numbers("y", y), 18, facecolors="none", edgecolors="k", zorder=3
        )
    return name_axes(
        ax,
        (column_names(x) or [getattr(x, "name", None) or "x"])[0],
        getattr(y, "name", None) or "y",
    )


def _last(values: np.ndarray) -> np.ndarray:
    """Of two classes' probabilities, the second's."""
    return np.reshape(values, (_SIZE, -1))[:, -1]


def _mean(model: Any, x: np.ndarray) -> np.ndarray:
    has_proba = isinstance(model, Fit) and model.objective.loss.has_proba
    return model.predict_proba(x) if has_proba else model.predict(x)


def _drawn(model: Posterior | BayesianRegression, x: np.ndarray, count: int, seed: int) -> Any:
    draws = model.sample(seed, count)
    if isinstance(model, BayesianRegression):
        return draws @ model.features(x).T
    each = (jax.tree.map(lambda leaf, k=k: leaf[k], draws) for k in range(count))
    return [_mean(replace(model.fit, params=params), x) for params in each]


def belief(
    model: Posterior | BayesianRegression, *, limits: Limits | None = None, ax: Axes | None = None
) -> Axes:
    """The density of two parameters: a posterior, or before any rows, the prior."""
    mean = model.mean if isinstance(model, BayesianRegression) else pack(model.params)
    if (
        np.shape(covariance := model.covariance) != (2, 2)
        or len(mean) != 2
        or not np.isfinite(covariance).all()
    ):
        raise ValueError(
            f"this needs 2 parameters with a finite covariance, and there are {len(mean)}"
        )
    reach = 3.5 * np.sqrt(covariance.diagonal())
    points = grid(
        np.column_stack([mean - reach, mean + reach]) if limits is None else limits, _SIZE
    )
    squares = np.sum((points - mean) @ np.linalg.inv(covariance) * (points - mean), axis=-1)
    return _density(axes(ax), points, squares)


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
    return _density(
        axes(ax), points, model.beta * np.sum((points @ root[:, :2].T - root[:, 2]) ** 2, axis=-1)
    )


def _density(ax: Axes, points: np.ndarray, squares: np.ndarray) -> Axes:
    ax.pcolormesh(
        points[..., 0], points[..., 1], np.exp((squares.min() - squares) / 2), rasterized=True
    )
    return name_axes(ax, "w₀", "w₁")
