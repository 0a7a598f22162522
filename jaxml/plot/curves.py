"""A prediction over one input, with its uncertainty."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxml.fitting.inputs import as_labels, as_numbers, column_names
from jaxml.inference.conjugate import BayesianRegression
from jaxml.inference.intervals import quantile
from jaxml.inference.posterior import Posterior
from jaxml.objective import count_rows
from jaxml.plot.asking import has_proba, like, predicted
from jaxml.plot.canvas import around, axes, legend, name_axes

_SIZE = 200
Belief = Posterior | BayesianRegression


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
    """A line for each output, or for each class's probability, and the points (x, y).

    A `Posterior` or a `BayesianRegression` also gets the band in which a new y falls with
    probability `level`, or where y's noise is unknown, that of the mean; and curves from `samples`
    draws of the parameters. `span` is the range of x, by default that of the points.
    """
    given = as_numbers("x", x).astype(float)
    if given.shape[1:] not in ((), (1,)) or (span is None and not given.size):
        raise ValueError(
            f"a curve needs one input, and a span if there are no rows: x has shape {given.shape}"
        )
    if samples and not isinstance(model, Belief):
        raise TypeError("samples need a Posterior or a BayesianRegression")
    given = given.reshape(-1, 1)
    low, high = around(given, 0 if np.ptp(given) else 1)[0] if span is None else span
    across = np.linspace(low, high, _SIZE)
    asked = like(x, across[:, None], model)
    values, classes = predicted(model, asked)
    # Of two classes, the second's probability says all.
    shown = np.arange(values.shape[1])[int(classes is not None and len(classes) == 2) :]
    points = _heights(y, len(given), classes, values.shape[1])
    is_belief = isinstance(model, Belief)
    bands = _band(model, asked, level) if is_belief else None
    draws = _drawn(model, asked, samples, seed) if samples else []
    ax, lines = axes(ax), []
    for k in shown:
        lines += ax.plot(across, values[:, k])
        colour = lines[-1].get_color()
        if bands is not None:
            ax.fill_between(across, *bands[..., k], color=colour, alpha=0.2, linewidth=0)
        for drawn in draws:
            ax.plot(across, drawn[:, k], color=colour, alpha=0.5, linewidth=0.6)
        if points is not None:
            edge = colour if len(shown) > 1 else "k"
            ax.scatter(given, points[:, k], 18, facecolors="none", edgecolors=edge, zorder=3)
    names = (column_names(y) or shown) if classes is None else classes[shown]
    up = getattr(y, "name", None) or "y"
    if len(shown) > 1:
        legend(ax, lines, list(names))
    if classes is not None:
        up = "probability" if len(shown) > 1 else f"probability of {names[0]}"
    return name_axes(ax, (column_names(x) or [getattr(x, "name", None) or "x"])[0], up)


def _heights(y: Any, count: int, classes: np.ndarray | None, width: int) -> np.ndarray | None:
    """Of the points, for each line. Of many classes, each shows only its own rows."""
    if y is None or not count:
        return None
    y = as_numbers("y", y) if classes is None else as_labels("y", y)
    count_rows(x=np.empty(count), y=y)
    if classes is None:
        return np.broadcast_to(y.reshape(count, -1), (count, width))
    is_own = y.reshape(count, 1).astype(object) == classes.astype(object)
    if not is_own.any(1).all():
        raise ValueError(f"y has labels that are not among the model's classes, {classes}")
    return np.where(is_own, 1, 0 if len(classes) == 2 else np.nan)


def _band(model: Belief, x: Any, level: float) -> np.ndarray | None:
    """By (end, point, line)."""
    if isinstance(model, Posterior) and model.fit.classes is not None and not has_proba(model):
        return None
    found = model.predict(x)
    if found.noise is not None:
        return np.reshape(found.interval(level), (2, _SIZE, -1))
    reach = quantile(level, found._freedom) * found.stderr
    ends = np.reshape([found.mean - reach, found.mean + reach], (2, _SIZE, -1))
    return ends.clip(0, 1) if has_proba(model) else ends


def _drawn(model: Belief, x: Any, count: int, seed: int) -> Any:
    draws = model.sample(seed, count)
    if isinstance(model, BayesianRegression):
        return (draws @ model.features(x).T)[..., None]
    each = (jax.tree.map(lambda leaf, k=k: leaf[k], draws) for k in range(count))
    return [predicted(replace(model.fit, params=params), x)[0] for params in each]
