"""A function of one example, applied to any number of rows."""

from collections.abc import Callable, Hashable

import jax
import numpy as np

from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows, block_size
from jaxml.objective import count_rows


def map_rows(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable = None
) -> PyTree:
    """From NumPy to NumPy. `function` is a pytree, and a new `version` of it is traced afresh."""
    count = count_rows(X=X)
    # Padding to a power of two lets batches of many sizes share a program.
    padded = 1 << (count - 1).bit_length()
    if count < padded and padded * row_bytes <= 2**23:
        X = jax.tree.map(lambda leaf: leaf[np.arange(padded) % count], X)
    rows = Rows.of(X, None, None, block_size(count_rows(X=X), row_bytes))
    result = _map(function, rows if rows.block == rows.count else rows.on_device(), version)
    return jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[:count]), result)


@small_program(static_argnums=2)
@jax.default_matmul_precision("highest")
def _map(function: Callable[[PyTree], PyTree], rows: Rows, _: Hashable) -> PyTree:
    return rows.map(lambda batch: jax.vmap(function)(batch.x))
