"""How solvers get to the optimum."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxml.comparison import Comparison
from jaxml.fitting.result import Fit
from jaxml.inference.own_data import task_of, values_at
from jaxml.plot.canvas import Limits, around, axes, grid, legend, name_axes

_SIZE = 80


def convergence(race: Comparison, against: str = "seconds", *, ax: Axes | None = None) -> Axes:
    """Each solver's gap to the lowest J of all, against "seconds", "steps" or "passes"."""
    if against not in ("seconds", "steps", "passes"):
        raise ValueError(f'against must be "seconds", "steps" or "passes", not {against!r}')
    ax, lines = axes(ax), []
    # A solver that diverges must not decide the view.
    ceiling = 1e3 * max(entry.gaps[0] for entry in race.values()) or 1
    for entry in race.values():
        lowest = abs(entry.values[0] - entry.gaps[0])
        floor = np.finfo(entry.fit.history.dtype).eps * (lowest or entry.gaps[0])
        gaps = np.where(entry.gaps <= 1e3 * ceiling, np.maximum(entry.gaps, floor), np.nan)
        lines += ax.semilogy(getattr(entry, against), gaps)
    ax.set_ylim(top=min(ax.get_ylim()[1], ceiling))
    legend(ax, lines, list(race))
    return name_axes(ax, against, "J − lowest J")


def surface(
    found: Fit | Comparison,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """J over two parameters, around a fit, or under the tracks of `compare(..., track=True)`."""
    entries = {} if isinstance(found, Fit) else dict(found)
    fits = [found] if isinstance(found, Fit) else [entry.fit for entry in entries.values()]
    fit = min(fits, key=lambda one: np.nan_to_num(one.value, nan=np.inf))
    task = task_of(fit, X, y, sample_weight)
    if len(best := task.init) != 2:
        raise ValueError(f"a surface is for 2 parameters, and this fit has {len(best)}")
    tracks = [entry.track for entry in entries.values() if entry.track is not None]
    if len(tracks) < len(entries):
        raise ValueError("the tracks were not kept: call compare with track=True")
    if limits is None:
        # A solver that diverges must not decide the view.
        seen = [t[e.values <= e.values[0]] for t, e in zip(tracks, entries.values(), strict=True)]
        limits = around(np.vstack([best, *seen]), 0.3 if tracks else 1).tolist()
    points = grid(limits, _SIZE)
    values = values_at(task, points.reshape(-1, 2)).reshape(_SIZE, _SIZE)
    levels = np.unique(np.quantile(values[np.isfinite(values)], np.linspace(0.05, 1, 14) ** 2))
    ax = axes(ax)
    ax.contour(points[..., 0], points[..., 1], values, levels, colors="0.75", linewidths=0.8)
    if lines := [ax.plot(*track.T, ".-", markersize=4, linewidth=1)[0] for track in tracks]:
        legend(ax, lines, list(entries))
    ax.plot(*best, "k*", markersize=10)
    ax.set(xlim=limits[0], ylim=limits[1])
    return name_axes(ax, *fit._free_names(2))
