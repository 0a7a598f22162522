"""The values that a search tries."""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxml.selection.family import Point


def read_grid(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise TypeError(f'grid must map names to values, as {{"lam": [0.1, 1.0]}} does: {grid!r}')
    return {name: read_values(f"grid[{name!r}]", values) for name, values in grid.items()}


def points_of(grid: Mapping[str, list[Any]]) -> list[Point]:
    """Every combination, in the order of a C array."""
    return [dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())]


def read_values(name: str, given: Any) -> list[Any]:
    """Among floats, whole numbers are floats too."""
    if isinstance(given, str) or not np.iterable(given):
        raise TypeError(f"{name} must be a list of values, not {given!r}")
    values = [
        _plain(value) for value in (np.asarray(given) if isinstance(given, jax.Array) else given)
    ]
    if not values:
        raise ValueError(f"{name} has no values")
    if any(isinstance(value, float) and value != value for value in values):
        raise ValueError(f"{name} holds NaN")
    if {type(value) for value in values} == {int, float}:
        return [float(value) for value in values]
    return values


def _plain(value: Any) -> Any:
    """NumPy's and JAX's scalars as Python's, which take the precision of the data."""
    if isinstance(value, np.generic | np.ndarray | jax.Array):
        return np.array(value) if value.ndim else value.item()
    return value


def describe(point: Point) -> str:
    return ", ".join(
        f"{name}={v:.6g}" if isinstance(v, float) else f"{name}={v}" for name, v in point.items()
    )
