"""What the pictures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

#: ((left, right), (bottom, top))
Limits = Sequence[Sequence[float]]


def axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def plain(text: Any) -> str:
    """A user's text, which matplotlib must not read as a formula."""
    return str(text).replace("$", r"\$")


def name_axes(ax: Axes, across: Any, up: Any) -> Axes:
    ax.set(xlabel=plain(across), ylabel=plain(up))
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    ax.legend(handles, list(map(plain, labels)), fontsize="small")


def around(points: np.ndarray, margin: float) -> np.ndarray:
    """Limits for each column."""
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    spare = margin * np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    return np.column_stack([low - spare, high + spare])


def grid(limits: Any, size: int) -> np.ndarray:
    """Points by (row, column, coordinate)."""
    if np.shape(limits) != (2, 2):
        raise ValueError(f"limits must be ((left, right), (bottom, top)), not {limits!r}")
    return np.stack(np.meshgrid(*(np.linspace(low, high, size) for low, high in limits)), axis=-1)
