"""A function of one example, applied to any number of rows."""

from collections.abc import Callable, Hashable

import jax
import numpy as np

from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows, block_size
from jaxml.objective import count_rows

_CALL_BYTES = 2**23


def map_rows(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable = None
) -> PyTree:
    """From NumPy to NumPy. `function` is a pytree, and a new `version` of it is traced afresh."""
    count = count_rows(X=X)
    if count > (most := 1 << max(_CALL_BYTES // row_bytes, 1).bit_length()):
        parts = (
            jax.tree.map(lambda leaf, at=at: leaf[at : at + most], X)
            for at in range(0, count, most)
        )
        results = [map_rows(function, part, row_bytes, version) for part in parts]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *results)
    # Padding to a power of two lets batches of all sizes share a few programs.
    if count < (padded := 1 << (count - 1).bit_length()):
        X = jax.tree.map(lambda leaf: leaf[np.arange(padded) % count], X)
    result = _map(function, Rows.of(X, None, None, block_size(padded, row_bytes)), version)
    return jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[:count]), result)


@small_program(static_argnums=2)
@jax.default_matmul_precision("highest")
def _map(function: Callable[[PyTree], PyTree], rows: Rows, _: Hashable) -> PyTree:
    return rows.map(lambda batch: jax.vmap(function)(batch.x))
