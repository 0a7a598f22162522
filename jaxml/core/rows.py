"""The one piece of code that passes over the data, in blocks of bounded size."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.borrowed import Borrowed, to_device
from jaxml.core.linalg import noise
from jaxml.core.pytree import PyTree, pytree, static


class Batch(NamedTuple):
    x: PyTree
    y: PyTree
    weight: Array


def block_size(count: int, row_bytes: int, params_bytes: int = 0) -> int:
    """Rows per block: few enough to stay in a CPU's cache between the forward and the backward
    product, yet enough to outweigh the adding up of their gradients."""
    budget = max(2**22 if jax.default_backend() == "cpu" else 2**29, 4 * params_bytes)
    blocks = -(-count // max(budget // row_bytes, 1))
    return -(-count // blocks)


def slices(count: int, size: int) -> Iterator[slice]:
    """Blocks of `size` rows, or at least one, for a pass that runs on the host."""
    size = max(size, 1)
    return (slice(first, first + size) for first in range(0, count, size))


@pytree
class Rows:
    """Examples: pytrees whose leaves share a first axis. Without `y` the target is `x`."""

    x: PyTree
    y: PyTree
    weight: Any
    stand_in: PyTree  # (x, y) of a row that counts, where there are weights
    count: int = static()
    block: int = static()

    @classmethod
    def of(cls, x: PyTree, y: PyTree, weight: Any, block: int) -> "Rows":
        stand_in = None
        if weight is not None:
            heaviest = weight.argmax()
            stand_in = jax.tree.map(lambda leaf: leaf[heaviest], (x, y))
        return cls(x, y, weight, stand_in, len(jax.tree.leaves(x)[0]), block)

    @property
    def total_weight(self) -> Any:
        return self.count if self.weight is None else jnp.sum(self.weight)

    def on_device(self) -> "Rows":
        """NumPy rows, moved once for many passes."""
        x, y = jax.tree.map(lambda leaf: to_device(leaf, self.block), (self.x, self.y))
        return replace(self, x=x, y=y, weight=jax.device_put(self.weight))

    def in_blocks(self, block: int) -> "Rows":
        """In blocks of no more than `block` rows."""
        return replace(self, block=min(block, self.block))

    def take(self, index: Array) -> Batch:
        return self._batch(lambda leaf: _take(leaf, index), len(index))

    def thinned(self, count: int) -> "Rows":
        """`count` rows from throughout the data, weighted to stand for all."""
        if count >= self.count:
            return self
        stride = self.count // count
        jitter = ((noise((count,), jnp.float32) + 1) / 2 * stride).astype(int)
        starts = jnp.linspace(0, self.count - stride, count, dtype=int)
        x, y, weight = self.take(starts + jitter)
        return Rows(x, y, weight * (self.count / count), None, count, min(count, self.block))

    def with_targets(self, y: PyTree, weighted: bool = False) -> "Rows":
        """The same inputs beside another y. Unless `weighted`, each row that counts, counts once."""
        if self.weight is None:
            return replace(self, y=y)
        stand_in = self.stand_in[0], jax.tree.map(lambda leaf: leaf[0], y)
        weight = self.weight if weighted else self.weight != 0
        return replace(self, y=y, weight=weight, stand_in=stand_in)

    def beside(self, extra: Array) -> "Rows":
        """The same rows, with the targets (y, extra)."""
        rows = replace(self, y=(self.x if self.y is None else self.y, extra))
        if self.stand_in is None:
            return rows
        x, y = self.stand_in
        return replace(rows, stand_in=(x, (x if y is None else y, extra[0])))

    def sum(self, function: Callable[[Batch], PyTree], start: PyTree) -> PyTree:
        """`start` plus `function` of every block. The function must apply the weights."""
        return self.fold(lambda batch: (function(batch), None), start)[0]

    def sum_by(self, function: Callable[[Batch], tuple[Array, Array]], start: Array) -> Array:
        """`start`, with each row's value added at its index. `function` gives (index, value)."""

        def visit(total: Array, batch: Batch) -> tuple[Array, None]:
            index, value = function(batch)
            return total.at[index].add(value), None

        return self.scan(visit, start)[0]

    def map(self, function: Callable[[Batch], PyTree]) -> PyTree:
        """The rows that `function` gives for every block, joined."""
        return self.fold(lambda batch: (None, function(batch)), None)[1]

    def fold(
        self, function: Callable[[Batch], tuple[PyTree, PyTree]], start: PyTree
    ) -> tuple[PyTree, PyTree]:
        """`sum` and `map` in one pass."""

        def visit(carry: tuple[PyTree, PyTree], batch: Batch) -> tuple[PyTree, PyTree]:
            total, lost = carry
            part, per_row = function(batch)
            if self.block >= self.count:
                return (jax.tree.map(jnp.add, total, part), lost), per_row
            part = jax.tree.map(lambda a, b: a + b if a.ndim == 0 else a, part, lost)
            updated = jax.tree.map(jnp.add, total, part)
            return (updated, jax.tree.map(_lost_digits, total, part, updated)), per_row

        lost = jax.tree.map(lambda leaf: np.zeros((), leaf.dtype), start)
        (total, _), per_row = self.scan(visit, (start, lost))
        return total, per_row

    def scan(
        self, visit: Callable[[PyTree, Batch], tuple[PyTree, PyTree]], start: PyTree
    ) -> tuple[PyTree, PyTree]:
        """`lax.scan` over the blocks, with the rows that `visit` gives joined."""
        if self.block >= self.count:
            return visit(start, self._batch(lambda leaf: leaf, self.count))
        firsts = jnp.arange(0, self.count, self.block)
        end, stacked = lax.scan(lambda at, first: visit(at, self._block(first)), start, firsts)
        return end, jax.tree.map(self._join, stacked)

    def _block(self, first: Array) -> Batch:
        # The last block reaches back over rows already seen, which then count for nothing.
        start = jnp.minimum(first, self.count - self.block)
        batch = self._batch(lambda leaf: _slice(leaf, start, self.block), self.block)
        is_new = start + jnp.arange(self.block) >= first
        return batch._replace(weight=jnp.where(is_new, batch.weight, 0))

    def _join(self, blocks: Array) -> Array:
        seen = -self.count % self.block
        return jnp.concatenate([blocks[:-1].reshape(-1, *blocks.shape[2:]), blocks[-1, seen:]])

    def _batch(self, read: Callable[[Any], Array], size: int) -> Batch:
        x, y = _map_columns(read, (self.x, self.y))
        weight = jnp.ones(size, bool) if self.weight is None else read(self.weight)
        if self.stand_in is not None:
            # A row of weight 0 may overflow, and 0 * inf is NaN: a row that counts stands in.
            keep = jax.vmap(jnp.where, (0, 0, None))
            x, y = jax.tree.map(lambda a, b: keep(weight != 0, a, b), (x, y), self.stand_in)
        return Batch(x, x if y is None else y, weight)


def _map_columns(function: Callable[[Any], Array], tree: PyTree) -> PyTree:
    return jax.tree.map(function, tree, is_leaf=lambda node: isinstance(node, Borrowed))


def _slice(column: Array | Borrowed, start: Array, size: int) -> Array:
    if isinstance(column, Borrowed):
        return column.block(start, size)
    return lax.dynamic_slice_in_dim(column, start, size)


def _take(column: Array | Borrowed, index: Array) -> Array:
    return column.take(index) if isinstance(column, Borrowed) else jnp.asarray(column)[index]


def _lost_digits(total: Array, part: Array, updated: Array) -> Array:
    """Kahan's compensation, for scalars: it keeps J accurate in float32 over many blocks."""
    if total.ndim:
        return jnp.zeros((), total.dtype)
    return jnp.where(jnp.isfinite(updated), part - (updated - total), 0)
