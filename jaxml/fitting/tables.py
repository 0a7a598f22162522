"""X in any form that a fit takes: also sparse, on disk, on an accelerator, or in batches."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.core.storage.base import Table
from jaxml.core.storage.sparse import SparseTable
from jaxml.fitting.batches import Batches, is_source
from jaxml.fitting.inputs import (
    is_surely_finite,
    precision_for,
    read_inputs,
    require,
    require_finite_rows,
)


class Converted(Table):
    """A file's rows, which take the fit's precision and order as they are read."""

    def __init__(self, array: np.ndarray, dtype: np.dtype) -> None:
        self._array, self.shape, self.dtype = array, array.shape, dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.asarray(self._array[rows], self.dtype, order="C")


def read_table(
    X: Any, dtype: np.dtype | None, columns: tuple[Any, ...] | None
) -> tuple[PyTree, np.dtype]:
    """As `read_inputs`, but nothing large is copied or made dense."""
    if type(X) is np.ndarray and not isinstance(X.base, np.memmap):
        return read_inputs(X, dtype, columns)
    if hasattr(X, "tocsr"):
        table: Table = _sparse(X, dtype or precision_for([X.dtype]))
    elif is_source(X):
        table = Batches(X, dtype, columns)
    elif _is_to_convert(X, dtype):
        table = Converted(X, dtype or precision_for([X.dtype]))
        require_finite_rows("X", X, table.dtype)
    elif _may_stay(X, dtype):
        return X, X.dtype
    else:
        return read_inputs(X, dtype, columns)
    return table, table.dtype


def read_like(X: Any, row: PyTree, dtype: np.dtype, columns: tuple[Any, ...] | None) -> PyTree:
    """X, whose rows must be shaped like `row`."""
    if isinstance(row, jax.ShapeDtypeStruct) and row.dtype.kind == "i":
        X = read_inputs(X, None, columns)[0]
        require("X", X, X % 1 == 0, "the model indexes with X, which needs whole numbers")
        X = X.astype(row.dtype)
    else:
        X = read_table(X, dtype, columns)[0]
    given = jax.tree.map(lambda leaf: leaf.shape[1:], X)
    fitted = jax.tree.map(lambda leaf: leaf.shape, row, is_leaf=lambda node: hasattr(node, "shape"))
    if given != fitted:
        more = ": for one row, pass X[None]" * (getattr(X, "shape", None) == fitted)
        raise ValueError(f"the fit's rows had shape {fitted}, but those of X have {given}{more}")
    return X


def _sparse(X: Any, dtype: np.dtype) -> SparseTable:
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise TypeError(
            f"a sparse X must be a matrix of real numbers, not {X.dtype} in shape {X.shape}"
        )
    matrix = X.tocsr().astype(dtype, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not (is_surely_finite(matrix.data) or np.isfinite(matrix.data).all()):
        entry = np.isfinite(matrix.data).argmin()
        place = f"{np.searchsorted(matrix.indptr, entry, 'right') - 1}, {matrix.indices[entry]}"
        raise ValueError(f"values must be finite in {dtype}: X[{place}] is {matrix.data[entry]}")
    return SparseTable(matrix)


def _is_to_convert(X: Any, dtype: np.dtype | None) -> bool:
    if not (isinstance(X, np.memmap) or isinstance(getattr(X, "base", None), np.memmap)):
        return False
    is_ready = X.dtype == (dtype or precision_for([X.dtype])) and X.flags.c_contiguous
    return X.dtype.kind in "biuf" and X.ndim > 1 and X.size > 0 and not is_ready


def _may_stay(X: Any, dtype: np.dtype | None) -> bool:
    """Whether X is on an accelerator already, as a fit needs it."""
    if not isinstance(X, jax.Array) or X.dtype != np.float32 or (dtype or X.dtype) != X.dtype:
        return False
    return (
        jax.default_backend() != "cpu"
        and X.devices() == {jax.local_devices()[0]}
        and bool(jnp.isfinite(X).all())
    )
