"""The one piece of code that passes over the data, in blocks of bounded size.

Weights, padding, sparse rows, streams and shards end here: no solver knows where its data live.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.linalg import noise
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.storage.base import Column, Table
from jaxml.core.storage.placement import to_device
from jaxml.core.storage.shards import Shards
from jaxml.core.storage.sparse import USUAL_LENGTH, Buckets


class Batch(NamedTuple):
    x: PyTree
    y: PyTree
    weight: Array


def block_size(count: int, row_bytes: int, params_bytes: int = 0) -> int:
    """Rows per block: few enough to stay in a CPU's cache between the forward and the backward
    product, yet enough to outweigh the adding up of their gradients."""
    budget = max(2**22 if jax.default_backend() == "cpu" else 2**29, 4 * params_bytes)
    return _even(count, budget // row_bytes)


def _even(count: int, most: int) -> int:
    """The size of the fewest equal blocks, of up to `most` rows, that cover `count`."""
    blocks = -(-count // max(most, 1))
    return -(-count // blocks)


@pytree
class Rows:
    """Examples: pytrees whose leaves share a first axis. Without `y` the target is `x`."""

    x: PyTree
    y: PyTree
    weight: Any
    stand_in: PyTree  # (x, y) of a row that counts, where there are weights
    count: int = static()
    block: int = static()
    #: With them, `count` includes each device's padding, which has weight 0.
    shards: Shards | None = static(default=None)

    @classmethod
    def of(cls, x: PyTree, y: PyTree, weight: Any, block: int) -> "Rows":
        stand_in = None if weight is None else _stand_in((x, y), weight.argmax())
        return cls(x, y, weight, stand_in, len(jax.tree.leaves(x)[0]), block)

    @property
    def total_weight(self) -> Any:
        return self.count if self.weight is None else jnp.sum(self.weight)

    @property
    def devices(self) -> int:
        return 1 if self.shards is None else self.shards.mesh.size

    def on_device(self, shards: Shards | None = None) -> "Rows":
        """The host's rows, moved once for many passes."""
        if shards is None:
            x, y = jax.tree.map(lambda leaf: to_device(leaf, self.block), (self.x, self.y))
            return replace(
                self,
                x=x,
                y=y,
                weight=jax.device_put(self.weight),
                stand_in=jax.device_put(self.stand_in),
            )
        weight = np.ones(self.count, bool) if self.weight is None else self.weight
        x, y, weight = jax.tree.map(shards.spread, (self.x, self.y, weight))
        stand_in = self.stand_in or _stand_in((self.x, self.y), 0)
        return Rows(x, y, weight, stand_in, len(weight), min(self.block, shards.size), shards)

    def reweighted(self, on_host: "Rows", weight: np.ndarray) -> "Rows":
        """These rows, which `on_device` made of `on_host`, with other weights."""
        stand_in = _stand_in((on_host.x, on_host.y), weight.argmax())
        if self.shards is not None:
            return replace(self, weight=self.shards.spread(weight), stand_in=stand_in)
        put = jax.device_put if jax.default_backend() != "cpu" else lambda tree: tree
        return replace(self, weight=put(weight), stand_in=put(stand_in))

    def collected(self, per_row: Array) -> np.ndarray:
        """What `map` gave, in the host's order of the rows."""
        return np.asarray(per_row) if self.shards is None else self.shards.collected(per_row)

    def in_blocks(self, block: int) -> "Rows":
        """In blocks of no more than `block` rows."""
        return replace(self, block=min(block, self.block))

    def by_shard(
        self, function: Callable[..., tuple[PyTree, PyTree]], *per_row: PyTree
    ) -> tuple[PyTree, PyTree]:
        """`function(rows, *per_row)` on each device's own rows. Its first results are summed, which
        is all that crosses devices. Its second are joined along their first axis."""
        if self.shards is None:
            return function(self, *per_row)
        size = self.shards.size

        def of_shard(x: PyTree, y: PyTree, weight: Array, *per_row: PyTree) -> Any:
            return function(Rows(x, y, weight, self.stand_in, size, self.block), *per_row)

        return self.shards.run(of_shard, self.x, self.y, self.weight, *per_row)

    def take(self, index: Array) -> Batch:
        """With shards, the rows cross devices."""
        if self.shards is None:
            return self._batch(lambda leaf: _take(leaf, index), len(index))

        def if_here(rows: Rows, numbers: Array) -> tuple[Batch, None]:
            own = index - numbers[0]
            batch, is_here = rows.take(own.clip(0, rows.count - 1)), (own >= 0) & (own < rows.count)
            keep = jax.vmap(lambda flag, row: jnp.where(flag, row, 0))
            return jax.tree.map(lambda leaf: keep(is_here, leaf), batch), None

        return self.by_shard(if_here, jnp.arange(self.count))[0]

    def shuffled(self, key: Array) -> Array:
        """An order of one device's rows. A source of batches is shuffled within its windows."""
        order = jax.random.permutation(key, self.count // self.devices)
        window = self.x.window if isinstance(self.x, Column) else None
        return order if window is None else order[jnp.argsort(order // window)]

    def minibatch(self, index: Array, counts: Array) -> Batch:
        """The rows at `index` on every device, with weight 0 unless it `counts`."""

        def of_shard(rows: Rows) -> tuple[None, Batch]:
            batch = rows.take(index)
            return None, batch._replace(weight=jnp.where(counts, batch.weight, 0))

        return self.by_shard(of_shard)[1]

    def thinned(self, count: int) -> "Rows":
        """About `count` rows from throughout the data, weighted to stand for all."""
        if count >= self.count:
            return self
        size, own = -(-count // self.devices), self.count // self.devices
        jitter = ((noise((size,), jnp.float32) + 1) / 2 * (own // size)).astype(int)
        starts = jnp.linspace(0, own - own // size, size, dtype=int)
        x, y, weight = self.minibatch(starts + jitter, jnp.array(True))
        shards = self.shards and self.shards._replace(edges=tuple(range(0, len(weight) + 1, size)))
        return Rows(x, y, weight * (own / size), None, len(weight), min(size, self.block), shards)

    def with_targets(self, y: PyTree, weighted: bool = False) -> "Rows":
        """The same inputs beside another y. Unless `weighted`, a row that counts, counts once."""
        if self.weight is None:
            return replace(self, y=y)
        stand_in = self.stand_in[0], jax.tree.map(_zero_row, y)
        weight = self.weight if weighted else self.weight != 0
        return replace(self, y=y, weight=weight, stand_in=stand_in)

    def beside(self, extra: Array) -> "Rows":
        """The same rows, with the targets (y, extra)."""
        rows = replace(self, y=(self.x if self.y is None else self.y, extra))
        if self.stand_in is None:
            return rows
        x, y = self.stand_in
        return replace(rows, stand_in=(x, (x if y is None else y, _zero_row(extra))))

    def sum(self, function: Callable[[Batch], PyTree], start: PyTree) -> PyTree:
        """`start` plus `function` of every block. The function must apply the weights."""
        return self.fold(lambda batch: (function(batch), None), start)[0]

    def sum_by(self, function: Callable[[Batch], tuple[Array, Array]], start: Array) -> Array:
        """`start`, with each row's value added at its index. `function` gives (index, value)."""

        def visit(total: Array, batch: Batch) -> tuple[Array, None]:
            index, value = function(batch)
            return total.at[index].add(value), None

        return start + self.by_shard(lambda rows: rows.scan(visit, jnp.zeros_like(start)))[0]

    def map(self, function: Callable[[Batch], PyTree]) -> PyTree:
        """The rows that `function` gives for every block, joined."""
        return self.fold(lambda batch: (None, function(batch)), None)[1]

    def fold(
        self, function: Callable[[Batch], tuple[PyTree, PyTree]], start: PyTree
    ) -> tuple[PyTree, PyTree]:
        """`sum` and `map` in one pass."""
        if self.shards is not None:
            zeros = jax.tree.map(jnp.zeros_like, start)
            total, per_row = self.by_shard(lambda rows: rows.fold(function, zeros))
            return jax.tree.map(jnp.add, start, total), per_row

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
        """`lax.scan` over one device's blocks, with the rows that `visit` gives joined."""
        assert self.shards is None, "for use within by_shard"
        if isinstance(self.x, Buckets):
            return self._scan_buckets(visit, start)
        if self.block >= self.count:
            return visit(start, self._batch(lambda leaf: _whole(leaf, self.count), self.count))
        firsts = jnp.arange(0, self.count, self.block)
        end, stacked = lax.scan(lambda at, first: visit(at, self._block(first)), start, firsts)
        return end, jax.tree.map(self._join, stacked)

    def _scan_buckets(self, visit: Callable[..., Any], carry: PyTree) -> tuple[PyTree, PyTree]:
        parts, is_one = [], len(self.x.tables) == 1
        for table, members in zip(self.x.tables, self.x.members, strict=True):
            y, weight = _map_columns(
                lambda leaf, at=members: leaf if is_one else _take(leaf, at), (self.y, self.weight)
            )
            count, length = table.values.shape
            block = _even(count, self.block * USUAL_LENGTH // max(length, USUAL_LENGTH))
            carry, per_row = Rows(table, y, weight, self.stand_in, count, block).scan(visit, carry)
            parts.append(per_row)
        if is_one:
            return carry, parts[0]
        return carry, jax.tree.map(lambda *own: jnp.concatenate(own)[self.x.places], *parts)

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


def _stand_in(data: PyTree, row: Any) -> PyTree:
    return jax.tree.map(
        lambda leaf: leaf.stand_in(row) if isinstance(leaf, Table) else leaf[row], data
    )


def _zero_row(column: Array) -> Array:
    return jnp.zeros(column.shape[1:], column.dtype)


def _map_columns(function: Callable[..., Array], tree: PyTree) -> PyTree:
    return jax.tree.map(function, tree, is_leaf=lambda node: isinstance(node, Column))


def _whole(column: Array | Column, count: int) -> Array:
    return column.block(jnp.int32(0), count) if isinstance(column, Column) else column


def _slice(column: Array | Column, start: Array, size: int) -> Array:
    if isinstance(column, Column):
        return column.block(start, size)
    return lax.dynamic_slice_in_dim(column, start, size)


def _take(column: Array | Column, index: Array) -> Array:
    return column.take(index) if isinstance(column, Column) else jnp.asarray(column)[index]


def _lost_digits(total: Array, part: Array, updated: Array) -> Array:
    """Kahan's compensation, for scalars: it keeps J accurate in float32 over many blocks."""
    if total.ndim:
        return jnp.zeros((), total.dtype)
    return jnp.where(jnp.isfinite(updated), part - (updated - total), 0)
