"""A function of one example, applied to any number of rows."""

import operator
from collections.abc import Callable, Hashable

import jax
import numpy as np
from jax.tree_util import Partial

from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows, block_size, slices
from jaxml.fitting.padding import repeated
from jaxml.objective import count_rows

_CALL_BYTES = 2**23


def map_rows(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable = None
) -> PyTree:
    """From NumPy to NumPy. `function` is a pytree, and a new `version` of it is traced afresh."""
    return map_batches(Partial(_each, function), X, row_bytes, version)


def map_batches(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable = None
) -> PyTree:
    """`map_rows` for a function of a block of rows."""
    count = count_rows(X=X)
    if count > (most := 1 << max(_CALL_BYTES // row_bytes, 1).bit_length()):
        parts = (jax.tree.map(operator.itemgetter(part), X) for part in slices(count, most))
        results = [map_batches(function, part, row_bytes, version) for part in parts]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *results)
    # Padding to a power of two lets batches of all sizes share a few programs.
    size = 1 << (count - 1).bit_length()
    rows = Rows.of(repeated(X, size), None, None, block_size(size, row_bytes))
    result = _map(function, rows, version)
    return jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[:count]), result)


def _each(function: Callable[[PyTree], PyTree], X: PyTree) -> PyTree:
    return jax.vmap(function)(X)


@small_program(static_argnums=2)
@jax.default_matmul_precision("highest")
def _map(function: Callable[[PyTree], PyTree], rows: Rows, _: Hashable) -> PyTree:
    return rows.map(lambda batch: function(batch.x))
