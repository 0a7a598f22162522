"""SciPy's sparse matrices, as rows that a model can multiply.

Compiled code needs rows of one length, so they are padded with zeros. To keep that padding in
proportion to the entries, rows of like length go into a bucket of their own.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.pytree import pytree, static
from jaxml.core.storage.base import Column, Table, checksum, slices

#: The entries of the row by which a model's memory is measured.
USUAL_LENGTH = 32
SPARSE_MISUSE = "of a sparse X, a model can take only x @ weights or weights @ x: pass X.toarray()"
_LEAST_SAVING = 0.15  # of all the padded entries, for which another bucket is worth compiling


@pytree
class SparseRow:
    """What a model gets as x. It supports `x @ weights` and `weights @ x`."""

    columns: Any
    values: Any
    size: int = static()

    __array_ufunc__ = None  # so that NumPy leaves `weights @ x` to it

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    def __matmul__(self, weights: Any) -> Array:
        if jnp.ndim(weights) not in (1, 2) or len(weights) != self.size:
            raise ValueError(
                f"x has {self.size} features, but the weights have shape {jnp.shape(weights)}"
            )
        rows = (
            jnp.asarray(weights)
            .at[self.columns]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
        )
        return jnp.sum(rows.T * self.values, axis=-1)

    def __rmatmul__(self, weights: Any) -> Array:
        return self @ weights.T

    def map(self, function: Callable[[Array], Array]) -> "SparseRow":
        """With a function that keeps 0 applied to each entry."""
        return replace(self, values=function(self.values).astype(self.values.dtype))


@pytree
class Buckets(Column):
    tables: tuple[SparseRow, ...]
    #: The rows of each; and each row's place in them all, end to end.
    members: tuple[Any, ...]
    places: Any

    def take(self, index: Array) -> SparseRow:
        places, longest = self.places[index], max(table.values.shape[1] for table in self.tables)

        def read(*leaves: Array) -> Array:
            found, first = jnp.zeros((len(index), longest), leaves[0].dtype), 0
            for leaf in leaves:
                own = jnp.where(places < first, len(leaf), places - first)
                found = found.at[:, : leaf.shape[1]].add(
                    leaf.at[own].get(mode="fill", fill_value=0)
                )
                first += len(leaf)
            return found

        return jax.tree.map(read, *self.tables)


class SparseTable(Table):
    """A CSR matrix without duplicate entries."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        self._lengths = np.diff(matrix.indptr)

    def __getitem__(self, rows: Any) -> SparseRow:
        """Padded to one of a few lengths, which lets calls share their programs."""
        index = np.atleast_1d(
            np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        )
        found = self._padded(index, int(_usual_lengths(self._lengths[index].max())))
        return jax.tree.map(lambda leaf: leaf[0], found) if np.isscalar(rows) else found

    @property
    def row(self) -> SparseRow:
        columns, values = (jax.ShapeDtypeStruct((USUAL_LENGTH,), t) for t in (np.int32, self.dtype))
        return SparseRow(columns, values, self.shape[1])

    def stand_in(self, row: int) -> SparseRow:
        return SparseRow(np.int32(0), self.dtype.type(0), self.shape[1])

    def checksum(self) -> int:
        parts = (
            self.matrix.data,
            self.matrix.indices.astype(np.int32, copy=False),
            self._lengths.astype(int),
        )
        return zlib.crc32(repr([self.shape, *map(checksum, parts)]).encode())

    def groups(self, most: int) -> Iterator[np.ndarray]:
        """All the rows, in groups of like length with no more entries than `most` usual rows."""
        lengths = _usual_lengths(self._lengths)
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            yield from (rows[part] for part in slices(len(rows), most * USUAL_LENGTH // length))

    def buckets(self) -> Buckets:
        edges = _bucket_edges(self._lengths)
        kinds = np.searchsorted(edges, self._lengths)
        members = [np.flatnonzero(kinds == kind).astype(np.int32) for kind in range(len(edges))]
        places = np.empty(len(self), np.int32)
        places[np.concatenate(members)] = range(len(self))
        tables = (
            self._padded(rows, max(edge, 1)) for rows, edge in zip(members, edges, strict=True)
        )
        return Buckets(
            tuple(map(jax.device_put, tables)), *jax.device_put((tuple(members), places))
        )

    def _padded(self, rows: np.ndarray, length: int) -> SparseRow:
        is_all = len(rows) == len(self) and (rows == np.arange(len(rows))).all()
        part = self.matrix if is_all else self.matrix[rows]
        entries = part.indices.astype(np.int32, copy=False), part.data
        if part.nnz == len(rows) * length:
            return SparseRow(
                entries[0].reshape(-1, length), entries[1].reshape(-1, length), self.shape[1]
            )
        is_entry = np.arange(length) < self._lengths[rows, None]
        columns, values = (np.zeros(is_entry.shape, own.dtype) for own in entries)
        columns[is_entry], values[is_entry] = entries
        return SparseRow(columns, values, self.shape[1])


def _usual_lengths(lengths: Any) -> Any:
    quadruplings = np.ceil(np.log2(np.maximum(lengths / USUAL_LENGTH, 1)) / 2).astype(int)
    return USUAL_LENGTH << 2 * quadruplings


def _bucket_edges(lengths: np.ndarray) -> list[int]:
    """The longest row of each bucket. Each new edge is the one that saves most padding."""
    values, counts = np.unique(lengths, return_counts=True)
    up_to, edges = np.cumsum(counts), np.array([len(values) - 1])
    while True:
        bucket = np.searchsorted(edges, np.arange(len(values)))
        padded_to = values[edges[bucket]]
        savings = (padded_to - values) * (up_to - np.append(0, up_to[edges])[bucket])
        if savings.max() < max(_LEAST_SAVING * (counts @ padded_to), 2**16):
            return values[edges].tolist()
        edges = np.sort(np.append(edges, savings.argmax()))
