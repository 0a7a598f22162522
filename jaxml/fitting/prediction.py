"""A function of one example, applied to any number of rows."""

import operator
from collections.abc import Callable, Hashable

import jax
import numpy as np
from jax.tree_util import Partial

from jaxml.core.memory import require_room
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows, block_size
from jaxml.core.storage.base import Table, slices
from jaxml.core.storage.sparse import SparseTable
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
    most = 1 << max(_CALL_BYTES // max(row_bytes, _bytes_a_row(X)), 1).bit_length()
    if count <= most and not any(isinstance(leaf, Table) for leaf in jax.tree.leaves(X)):
        return _at_once(function, X, row_bytes, version)
    whole = None
    for part in X.groups(most) if isinstance(X, SparseTable) else slices(count, most):
        found = _at_once(function, jax.tree.map(operator.itemgetter(part), X), row_bytes, version)
        whole = _room_for(count, found) if whole is None else whole
        jax.tree.map(lambda every, own, part=part: every.__setitem__(part, own), whole, found)
    return whole


def _bytes_a_row(X: PyTree) -> int:
    return (
        0
        if isinstance(X, SparseTable)
        else sum(leaf.nbytes // len(leaf) for leaf in jax.tree.leaves(X))
    )


def _room_for(count: int, part: PyTree) -> PyTree:
    leaves = jax.tree.leaves(part)
    what = f"a result of {count:,} rows by {sum(leaf[0].size for leaf in leaves):,} numbers"
    require_room(
        count * _bytes_a_row(part), what, "take fewer rows at a time, or fewer features or centres"
    )
    return jax.tree.map(lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), part)


def _at_once(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable
) -> PyTree:
    count = len(jax.tree.leaves(X)[0])
    # Padding to a power of two lets batches of all sizes share a few programs.
    size = 1 << (count - 1).bit_length()
    rows = Rows.of(repeated(X, size), None, None, block_size(size, row_bytes))
    result = _map(function, rows, version)
    return jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[:count]), result)


def _each(function: Callable[[PyTree], PyTree], X: PyTree) -> PyTree:
    return jax.vmap(function)(X)


@small_program(static_argnums=2)
def _map(function: Callable[[PyTree], PyTree], rows: Rows, _: Hashable) -> PyTree:
    return rows.map(lambda batch: function(batch.x))
