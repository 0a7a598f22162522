"""Columns of categories, as they come: text or numbers."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from jaxml.fitting.inputs import as_labels

#: The options with which scikit-learn reads such a table.
AS_THEY_COME: dict[str, Any] = {"dtype": None}


_MOST_LOOKED_UP = 256


def reading_for(estimator: Any) -> dict[str, Any]:
    """The options for an estimator whose tags say whether it takes categories."""
    return AS_THEY_COME if get_tags(estimator).input_tags.string else {}


class TakesCategories:
    """Its columns hold text or numbers, which it takes as they come."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class WrapsDensity:
    """It takes whatever its `density` does."""

    density: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        if hasattr(self.density, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.density).input_tags
        return tags


class Categories:
    """`values` has those of each column, sorted."""

    def __init__(self, values: list[np.ndarray]) -> None:
        self.values, self._table = values, None
        if values and all(_as_bytes(column) is not None for column in values):
            self._table = np.full((len(values), _MOST_LOOKED_UP), -1, np.int32)
            for row, column in zip(self._table, values, strict=True):
                row[column.astype(int)] = range(len(column))

    def extended(self, X: np.ndarray) -> "Categories":
        if (small := _as_bytes(X)) is not None:
            found = [np.flatnonzero(np.bincount(column)) for column in _columns(small)]
        else:
            found = [np.unique(column) for column in _columns(X)]
        return Categories(list(map(np.union1d, self.values, found)) if self.values else found)

    def codes(self, X: np.ndarray) -> np.ndarray:
        """The place of each entry among its column's values, or −1."""
        if self._table is not None and (small := _as_bytes(X)) is not None:
            starts = np.arange(0, self._table.size, _MOST_LOOKED_UP, dtype=np.int32)
            return self._table.take(small + starts)
        codes = np.empty(X.shape[::-1], np.int32)
        for number, (values, column) in enumerate(zip(self.values, _columns(X), strict=True)):
            if (
                values.dtype.kind == "U" != column.dtype.kind
                or column.dtype.kind == "U" != values.dtype.kind
            ):
                raise TypeError(
                    f"column {number} held values such as {values[0]!r}, not {column[0]!r}"
                )
            places = np.searchsorted(values, column).clip(max=len(values) - 1)
            codes[number] = np.where(values[places] == column, places, -1)
        return codes.T


def _as_bytes(values: np.ndarray) -> np.ndarray | None:
    """Categories that are numbered already need no search."""
    if values.dtype.kind not in "iuf":
        return None
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    return small if (small == values).all() else None


def _columns(X: np.ndarray) -> list[np.ndarray]:
    """Each with a type of its own, in place of Python objects."""
    if X.dtype.kind != "O":
        return list(np.ascontiguousarray(X.T))
    return [_typed(f"column {number}", column) for number, column in enumerate(X.T)]


def _typed(name: str, column: np.ndarray) -> np.ndarray:
    typed = np.array(column.tolist())
    is_text = {issubclass(kind, str) for kind in set(map(type, column))}
    if typed.dtype.kind == "O" or len(is_text) > 1:
        as_labels(name, column)
        raise TypeError(f"{name} must hold all text or all numbers")
    return as_labels(name, typed)
