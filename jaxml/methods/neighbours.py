"""Exact nearest neighbours, in blocks of bounded memory.

A screen gives each row a cheap lower bound on its distance, and the rows with the least bounds get
their true one. If the k-th of those is within every other row's bound, the answer is exact.
If not, that query is tried again with more candidates.
"""

import functools
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.code import version_of
from jaxml.core.memory import require_room
from jaxml.core.precision import precision
from jaxml.core.programs import small_program
from jaxml.core.storage.base import slices
from jaxml.methods.distances import Distance, Hamming, Minkowski

_TREE_DIMENSIONS = 10
_BLOCK_BYTES = 2**25
_BLOCKS_A_CALL = 8
_GROUP = 16


class Neighbours(NamedTuple):
    """A row for each query, nearest first."""

    distances: np.ndarray
    indices: np.ndarray


class Index:
    """Rows to search, of which it keeps a copy.

    >>> Index(np.array([[0.0], [1.0], [5.0]])).query(np.array([[4.0]]), 2).indices
    array([[2, 1]])
    """

    def __init__(self, rows: np.ndarray, distance: Distance | None = None) -> None:
        self.distance = Minkowski() if distance is None else distance
        self.count, self._dtype = len(rows), rows.dtype
        self._tree = self._screen = None
        p = self.distance.p if isinstance(self.distance, Minkowski) else 0
        if p >= 1 and rows.shape[1] <= _TREE_DIMENSIONS:
            from scipy.spatial import KDTree  # slow to import

            self._tree = KDTree(rows, copy_data=True, balanced_tree=False)
            return
        with precision(self._dtype):
            self._rows = jnp.array(rows)
            self._screen = _Screen.of(rows, self._rows) if p == 2 else None

    @property
    def rows(self) -> np.ndarray:
        return np.asarray(self._rows if self._tree is None else self._tree.data, self._dtype)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Index, (self.rows, self.distance)

    def query(self, queries: np.ndarray, k: int) -> Neighbours:
        if k > self.count:
            raise ValueError(f"{k} neighbours were asked for, but n_samples = {self.count}")
        require_room(
            16 * len(queries) * k,
            f"{k:,} neighbours of {len(queries):,} rows",
            "take fewer rows at a time",
        )
        if self._tree is not None:
            workers, ranks = -1 if len(queries) > 1000 else 1, range(1, k + 1)
            p: Any = getattr(self.distance, "p", 2)
            return Neighbours(*self._tree.query(queries, ranks, p=p, workers=workers))
        shape = len(queries), k
        found = Neighbours(np.empty(shape, np.result_type(self._dtype, "f4")), np.empty(shape, int))
        is_projected = self._screen is not None and self._screen.axes is not None
        candidates = 4 * k + 24 if is_projected else k + 4
        left, queries = np.arange(len(queries)), queries.astype(self._dtype, copy=False)
        while len(left):
            left = self._attempt(queries, left, min(candidates, self.count), found)
            candidates *= 6
        if np.isnan(found.distances).any():
            raise ValueError(
                f"a distance from query {np.isnan(found.distances).any(1).argmax()} is NaN"
            )
        return found

    def _attempt(
        self, queries: np.ndarray, left: np.ndarray, candidates: int, found: Neighbours
    ) -> np.ndarray:
        """Fill in what is found, and return the queries for which it may not be exact."""
        query_bytes = 4 * self.count + candidates * queries[0].nbytes
        # Narrow rows cost less to multiply than their bounds do to store, so those stay in a cache.
        room = _BLOCK_BYTES // (4 if queries.shape[1] <= 64 else 1)
        block = 1 << min(max(room // query_bytes, 1).bit_length(), 8)
        if self._screen is not None and candidates * queries[0].nbytes < self.count:
            block = max(block, 32)  # or the whole table would be read for every few queries
        version = version_of(self.distance)
        sizes = found.indices.shape[1], candidates

        def search(part: np.ndarray) -> np.ndarray:
            # Few sizes of block, and a traced number of them, let all batches share their programs.
            size = min(4 ** (((len(part) - 1).bit_length() + 1) // 2), block)
            blocks = np.zeros((_BLOCKS_A_CALL, size, queries.shape[1]), queries.dtype)
            blocks.reshape(-1, queries.shape[1])[: len(part)] = queries[part]
            with precision(self._dtype):
                arrays = _search(
                    self._rows,
                    self._screen,
                    self.distance,
                    blocks,
                    -(-len(part) // size),
                    sizes,
                    version,
                )
            distances, indices, is_exact = (np.asarray(array)[: len(part)] for array in arrays)
            found.distances[part], found.indices[part] = distances, indices
            return part[~is_exact]

        first, *others = (left[part] for part in slices(len(left), block * _BLOCKS_A_CALL))
        if not others:
            return search(first)
        with ThreadPoolExecutor(2) as pool:  # XLA ranks on one core, so another call uses the rest
            return np.concatenate([search(first), *pool.map(search, others)])


class _Screen(NamedTuple):
    """Euclidean bounds from one float32 product, in the rows' main directions if those are few."""

    centre: Array
    scale: Array
    axes: Array | None
    table: Any  # a column for each row: its coordinates, and its squared length

    @classmethod
    def of(cls, rows: np.ndarray, on_device: Array) -> "_Screen":
        sample = rows[:: max(len(rows) // 3000, 1)]
        centre = np.median(sample[::10], axis=0)
        scale = 1 / (np.abs(sample - centre).max() or rows.dtype.type(1))
        axes, width = None, rows.shape[1]
        if 128 <= width <= 2048 and len(rows) >= 10 * width:
            sample = ((sample - sample.mean(0)) * scale).astype(np.float32)
            sizes, turn = np.linalg.eigh((sample.T @ sample).astype(float))
            kept = np.sum(np.cumsum(sizes) > 0.05 * sizes.sum()) // 16 * 16 + 15
            axes = jnp.asarray(turn[:, -kept:], jnp.float32) if kept <= width / 2 else None
        screen = cls(jnp.asarray(centre), jnp.asarray(scale), axes, None)
        return screen._replace(table=_table(screen, on_device))

    def locate(self, row: Array) -> tuple[Array, Array]:
        """Its coordinates, and their squared length less what rounding could add to a bound."""
        whole = ((row - self.centre) * self.scale).astype(jnp.float32)
        along = whole if self.axes is None else whole @ self.axes
        return along, along @ along - (len(row) + 16) * jnp.finfo(whole.dtype).eps * (whole @ whole)

    def nearest(self, queries: Array, count: int) -> tuple[Array, Array]:
        """The rows with the least bounds, and a bound for all others."""
        along, squares = jax.vmap(self.locate)(queries)
        bounds = jnp.column_stack([-2 * along, jnp.ones_like(squares)]) @ self.table
        least, index = _least(bounds, count)
        return index, jnp.sqrt(jnp.maximum(least + squares, 0)) / self.scale


@small_program()
def _table(screen: _Screen, rows: Array) -> Array:
    along, squares = lax.map(screen.locate, rows, batch_size=1024)
    spare = -len(rows) % _GROUP
    squares = jnp.pad(squares, (0, spare), constant_values=jnp.inf)
    return jnp.vstack([jnp.pad(along.T, ((0, 0), (0, spare))), squares])


def _least(values: Array, count: int) -> tuple[Array, Array]:
    """The `count`-th least of each row, and the places of the least. They lie in the groups with
    the least minima, and minima are far quicker to find than ranks."""
    values = jnp.pad(values, ((0, 0), (0, -values.shape[1] % _GROUP)), constant_values=jnp.inf)
    groups = values.shape[1] // _GROUP
    if groups < 4 * count:
        top, index = lax.top_k(-values, count)
        return -top.min(1), index
    parts = (values[:, start : start + groups] for start in range(0, values.shape[1], groups))
    chosen = lax.top_k(-functools.reduce(jnp.minimum, parts), count)[1]
    places = (chosen[..., None] + groups * np.arange(_GROUP, dtype=np.int32)).reshape(
        len(values), -1
    )
    top, index = lax.top_k(-jnp.take_along_axis(values, places, 1), count)
    return -top.min(1), jnp.take_along_axis(places, index, 1)


@small_program(static_argnums=(5, 6))
def _search(
    rows: Array,
    screen: _Screen | None,
    distance: Distance,
    blocks: Array,
    used: Array,
    sizes: tuple[int, int],
    _: Hashable,
) -> tuple[Array, Array, Array]:
    k, candidates = sizes
    to_rows, columns = jax.vmap(distance, (None, 0)), rows.T

    def of_block(queries: Array) -> tuple[Array, Array, Array]:
        bound: Any
        if candidates == len(rows):
            index, bound = jnp.tile(jnp.arange(len(rows)), (len(queries), 1)), jnp.inf
        elif screen is not None:
            index, bound = screen.nearest(queries, candidates)
        elif isinstance(distance, Hamming) and rows.shape[1] <= 64 and rows.size < 2**23:
            # Ties abound. The row's number breaks them, within the same float.
            pairs = zip(queries.T, columns, strict=True)
            unlike = sum((mine[:, None] != theirs).astype(jnp.float32) for mine, theirs in pairs)
            keys = unlike * len(rows) + jnp.arange(len(rows), dtype=jnp.float32)
            index, bound = _least(keys, candidates)[1], jnp.inf
        else:  # ranks are quick in float32 alone
            every = jax.vmap(to_rows, (0, None))(queries, rows)
            top, index = lax.top_k(-every.astype(jnp.float32), candidates)
            bound = (
                -top.min(1)
                if every.dtype == top.dtype
                else lax.nextafter(-top.min(1), -jnp.float32("inf"))
            )
        exact = jax.vmap(to_rows)(queries, rows[index])
        exact, index = lax.sort((exact, index), num_keys=2)
        return exact[:, :k], index[:, :k], (exact[:, k - 1] <= bound) | (candidates == len(rows))

    def visit(place: Array, found: Any) -> Any:
        return jax.tree.map(lambda old, new: old.at[place].set(new), found, of_block(blocks[place]))

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(jax.vmap(of_block), blocks))
    return jax.tree.map(
        lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), lax.fori_loop(0, used, visit, empty)
    )
