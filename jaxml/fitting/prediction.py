"""A function of one example, applied to any number of rows."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxml.core.memory import require_room
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import block_size
from jaxml.core.storage.base import Table, slices
from jaxml.core.storage.sparse import SparseTable
from jaxml.fitting.padding import repeated
from jaxml.objective import count_rows


def map_rows(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable = None
) -> PyTree:
    """From NumPy to NumPy. `function` is a pytree, and a new `version` of it is traced afresh."""
    return map_batches(Partial(_each, function), X, row_bytes, version)


def map_batches(
    function: Callable[[PyTree], PyTree], X: PyTree, row_bytes: int, version: Hashable = None
) -> PyTree:
    """`map_rows` for a function of a block of rows."""
    count, row_bytes = count_rows(X=X), max(row_bytes, _bytes_a_row(X))
    most = 1 << (block_size(2**31, row_bytes).bit_length() - 1)
    if count <= most and not any(isinstance(leaf, Table) for leaf in jax.tree.leaves(X)):
        return jax.tree.map(np.array, _begin(function, X, version)())
    parts = X.groups(most) if isinstance(X, SparseTable) else slices(count, most)
    function = jax.tree.map(lambda v: jax.device_put(v) if np.ndim(v) else v, function)
    begun = (
        (part, _begin(function, jax.tree.map(operator.itemgetter(part), X), version))
        for part in parts
    )
    whole = None
    for part, finish in _one_ahead(begun):
        found = finish()
        whole = _room_for(count, found) if whole is None else whole
        jax.tree.map(lambda every, own, part=part: every.__setitem__(part, own), whole, found)
    return whole


def _one_ahead(begun: Iterator[Any]) -> Iterator[Any]:
    """So that the device works on the next part while the host stores this one."""
    return (first for first, _ in itertools.pairwise(itertools.chain(begun, [None])))


def _bytes_a_row(X: PyTree) -> int:
    if isinstance(X, SparseTable):
        return 0
    return sum(leaf.nbytes // len(leaf) for leaf in jax.tree.leaves(X))


def _room_for(count: int, part: PyTree) -> PyTree:
    leaves = jax.tree.leaves(part)
    what = f"a result of {count:,} rows by {sum(leaf[0].size for leaf in leaves):,} numbers"
    require_room(
        count * _bytes_a_row(part), what, "take fewer rows at a time, or fewer features or centres"
    )
    return jax.tree.map(lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), part)


def _begin(
    function: Callable[[PyTree], PyTree], X: PyTree, version: Hashable
) -> Callable[[], PyTree]:
    """Start the work. What this returns waits for it, and gives views of the results."""
    count = len(jax.tree.leaves(X)[0])
    # Padding to a power of two lets batches of all sizes share a few programs.
    result = _apply(function, repeated(X, 1 << (count - 1).bit_length()), version)
    return lambda: jax.tree.map(lambda leaf: np.asarray(leaf)[:count], result)


def _each(function: Callable[[PyTree], PyTree], X: PyTree) -> PyTree:
    return jax.vmap(function)(X)


@small_program(static_argnums=2)
def _apply(function: Callable[[PyTree], PyTree], X: PyTree, _: Hashable) -> PyTree:
    return function(X)
