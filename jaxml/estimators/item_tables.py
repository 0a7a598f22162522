"""The X of association rules, as users hold it."""

import datetime
import numbers
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from jaxml.fitting.inputs import column_names, require
from jaxml.methods.rules.items import Column, Items, is_item


def read_items(X: Any) -> Items | list[Column]:
    """Baskets and flags are items already. A table's depend on thresholds yet to be chosen."""
    if scipy.sparse.issparse(X):
        if np.isnan(X.tocoo().data).any():
            raise ValueError("a sparse X marks the items that are present, and cannot hold NaN")
        return Items.of_matrix(list(range(X.shape[1])), X)
    if column_names(X) is not None:
        table = [_series(series) for series in nw.from_native(X, eager_only=True).iter_columns()]
    elif (isinstance(X, np.ndarray) and X.ndim == 2) or _are_flags(X):
        table = [_column(*pair) for pair in enumerate(np.asarray(X).T)]
    else:
        return Items.of_baskets(X)
    if not table or not len(table[0].values):
        raise ValueError("X has no rows, or no columns")
    if all(column.categories is not None and set(column.categories) <= {0, 1} for column in table):
        flags = [np.append(column.categories or [], 0)[column.values] != 0 for column in table]
        return Items.of_matrix([column.name for column in table], np.column_stack(flags))
    return table


def _are_flags(X: Any) -> bool:
    """Lists of one length with only 0 and 1, and too many of them to be baskets of two items."""
    if not isinstance(X, list | tuple) or not all(isinstance(row, list | tuple) for row in X):
        return False
    is_flag = (
        isinstance(entry, int | np.integer | np.bool_) and entry in (0, 1)
        for row in X
        for entry in row
    )
    return (
        len(set(map(len, X))) == 1 and all(is_flag) and any(len(set(row)) < len(row) for row in X)
    )


def _series(series: Any) -> Column:
    if series.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean):
        return _categorical(series.name, series.to_list())
    return _column(series.name, series.to_numpy())


def _column(name: Any, values: np.ndarray) -> Column:
    """Numbers with more than two values get thresholds. Anything else is categories."""
    kinds = set(map(type, filter(is_item, values))) if values.dtype.kind == "O" else set()
    are_numbers = {issubclass(kind, numbers.Number) and kind is not bool for kind in kinds}
    if values.dtype.kind in "mM" or any(issubclass(kind, datetime.date) for kind in kinds):
        raise TypeError(f"column {name!r} holds times: make numbers or categories of them")
    if len(are_numbers) > 1:
        raise TypeError(
            f"column {name!r} mixes numbers with other values: mark gaps with None or NaN"
        )
    if are_numbers == {True}:
        values = np.array([value if is_item(value) else np.nan for value in values], float)
    if values.dtype.kind not in "iuf":
        return _categorical(name, values.tolist())
    require(f"column {name!r}", values, ~np.isinf(values), "values must be finite")
    distinct, codes = np.unique(values, return_inverse=True)
    # A float32 4.7 is below 4.7 in float64, but users compare it as it prints.
    is_narrow = values.dtype.kind == "f" and values.itemsize < 8
    distinct = (distinct.astype(str) if is_narrow else distinct).astype(float)
    if len(categories := distinct[~np.isnan(distinct)]) > 2:
        return Column(name, distinct[codes], None)
    return Column(name, np.where(codes < len(categories), codes, -1), categories.tolist())


def _categorical(name: Any, values: list[Any]) -> Column:
    try:
        categories = sorted(filter(is_item, set(values)), key=str)
    except TypeError:
        raise TypeError(
            f"column {name!r} holds lists: for baskets, pass that column alone"
        ) from None
    codes = {category: code for code, category in enumerate(categories)}
    return Column(name, np.array([codes.get(value, -1) for value in values], int), categories)
