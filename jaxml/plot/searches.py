"""Scores and coefficients against what controls a model's complexity."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxml.core.packing import pack
from jaxml.core.precision import precision
from jaxml.fitting.summary import coefficient_names, penalised_leaves
from jaxml.plot.canvas import axes, legend, name_axes, plain
from jaxml.selection.learning_curve import LearningCurve
from jaxml.selection.path import Path
from jaxml.selection.search import Search

_MOST_NAMED = 10
_MOST_DRAWN = 500


def validation(search: Search, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Training and held-out scores against one hyperparameter, with the others at their best."""
    names = list(search.grid)
    if not names:
        raise ValueError("this search had no grid, so there is no hyperparameter to draw")
    name = names[0] if name is None else name
    if name not in names:
        raise ValueError(f"the search has the hyperparameters {names}, not {name!r}")
    best = np.unravel_index(search.scores.argmin(), search.scores.shape)
    line = tuple(slice(None) if own == name else at for own, at in zip(names, best, strict=True))
    ax = axes(ax)
    across = _places(ax, search.grid[name])
    _scores(ax, across, search.training[line].mean(-1), search.scores[line], search.stderr[line])
    ax.axvline(across[best[names.index(name)]], color="0.6", linestyle=":")
    return name_axes(ax, name, "error per row")


def learning_curve(curve: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Training and held-out scores against the number of training rows."""
    ax = axes(ax)
    _scores(
        ax, _places(ax, curve.sizes.tolist()), curve.training.mean(-1), curve.scores, curve.stderr
    )
    return name_axes(ax, "training rows", "error per row")


def path(fits: Path, *, ax: Axes | None = None) -> Axes:
    """Each penalised coefficient against `lam`. The largest few are named."""
    ax, first = axes(ax), fits[0]
    values = np.array([pack(fit.params) for fit in fits])
    with precision(values.dtype):
        J, example = first.objective, first._structure.x
        names = coefficient_names(J, first.params, example, first.columns, values.shape[1])
        leaves = penalised_leaves(J, first.params)
    order = np.argsort(-np.abs(values).max(0), kind="stable")
    shown = [k for k in order if not leaves or names[k].partition("[")[0] in leaves][:_MOST_DRAWN]
    across = _places(ax, fits.lams.tolist())
    rising = np.argsort(across)
    if rest := shown[_MOST_NAMED:]:
        ax.plot(across[rising], values[rising][:, rest], color="0.75", linewidth=0.6)
    lines = ax.plot(
        across[rising], values[rising][:, shown[:_MOST_NAMED]], "-" if len(fits) > 1 else "o"
    )
    legend(ax, lines, [names[k] for k in shown[:_MOST_NAMED]])
    return name_axes(ax, "lam", "coefficient")


def evidence(
    models: Mapping[Any, Any], name: str = "complexity", *, ax: Axes | None = None
) -> Axes:
    """The log evidence of each `Posterior` or `BayesianRegression`, by its key."""
    if not isinstance(models, Mapping) or not models:
        raise TypeError("models must be a dict with at least one, as in {degree: posterior}")
    ax, values = axes(ax), np.array([model.log_evidence for model in models.values()])
    across = _places(ax, list(models))
    ax.plot(np.sort(across), values[np.argsort(across)], "o-")
    ax.axvline(across[values.argmax()], color="0.6", linestyle=":")
    return name_axes(ax, name, "log evidence")


def _places(ax: Axes, values: Sequence[Any]) -> np.ndarray:
    """Numbers lie on a linear or a log scale, whichever suits. Other values are spaced evenly."""
    if not all(map(_is_finite_number, values)):
        ax.set_xticks(range(len(values)), list(map(plain, values)))
        return np.arange(len(values))
    sizes = [abs(value) for value in values if value] or [1]
    if max(sizes) > 30 * min(sizes) and min(values) > 0:
        ax.set_xscale("log")
    elif max(sizes) > 30 * min(sizes) and np.median(sizes) < max(sizes) / 4:
        ax.set_xscale("symlog", linthresh=min(sizes))
    elif all(isinstance(value, numbers.Integral) for value in values):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return np.array(values)


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _scores(ax: Axes, across: np.ndarray, *scores: np.ndarray) -> None:
    across, training, held_out, stderr = (part[np.argsort(across)] for part in (across, *scores))
    lines = ax.plot(across, training, "o-", across, held_out, "o-", markersize=4)
    ax.fill_between(
        across,
        held_out - stderr,
        held_out + stderr,
        color=lines[1].get_color(),
        alpha=0.2,
        linewidth=0,
    )
    if held_out.min() > 0 and held_out.max() > 30 * held_out.min():
        ax.set_yscale("log")
    legend(ax, lines, ["training", "held out"])
