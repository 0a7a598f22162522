"""Rows dealt out over devices, which may belong to several processes."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml.core.pytree import PyTree
from jaxml.core.storage.base import Table, checksum

_AXIS = "rows"
_BY_ROW = PartitionSpec(_AXIS)


class Shards(NamedTuple):
    """Device i has the rows from `edges[i]` to `edges[i + 1]`, padded to the most that any has."""

    mesh: Mesh
    edges: tuple[int, ...]

    @classmethod
    def of(cls, devices: list[Any], counts: list[int]) -> "Shards":
        """`counts` has the rows of each process, which its own devices share evenly."""
        processes, edges = sorted({device.process_index for device in devices}), [0]
        for process, count in zip(processes, counts, strict=True):
            own = sum(device.process_index == process for device in devices)
            edges += (edges[-1] + np.arange(1, own + 1) * count // own).tolist()
        return cls(
            Mesh(np.array(sorted(devices, key=lambda d: d.process_index)), (_AXIS,)), tuple(edges)
        )

    @property
    def size(self) -> int:
        """Rows on each device."""
        return int(np.diff(self.edges).max())

    def spread(self, rows: Any) -> Array:
        """An array or a table, of which only this process's rows are read. The padding is zeros."""

        def of_device(index: Any) -> np.ndarray:
            place = (index[0].start or 0) // self.size
            own = getattr(rows, "own_part", rows.__getitem__)(slice(*self.edges[place : place + 2]))
            spare = [(0, self.size - len(own))] + [(0, 0)] * (own.ndim - 1)
            return own if len(own) == self.size else np.pad(own, spare)

        shape = self.size * self.mesh.size, *rows.shape[1:]
        return jax.make_array_from_callback(shape, NamedSharding(self.mesh, _BY_ROW), of_device)

    def collected(self, array: Array) -> np.ndarray:
        """The inverse of `spread`, in every process."""
        is_row = np.arange(self.size) < np.diff(self.edges)[:, None]
        return to_host(array)[is_row.ravel()]

    def run(
        self, function: Callable[..., tuple[PyTree, PyTree]], *per_row: PyTree
    ) -> tuple[PyTree, PyTree]:
        """`function` on each device's rows. Its first results are summed, and its second joined."""

        def by_device(leaf: Array) -> Array:
            return lax.with_sharding_constraint(leaf, NamedSharding(self.mesh, _BY_ROW))

        # On jax 0.10, `shard_map` cannot index or loop over arrays that its function closes over.
        own = jax.tree.map(
            lambda leaf: by_device(leaf.reshape(self.mesh.size, -1, *leaf.shape[1:])), per_row
        )
        parts, rows = jax.tree.map(by_device, jax.vmap(function)(*own))
        total = jax.tree.map(lambda leaf: leaf.sum(0, dtype=leaf.dtype), parts)
        return total, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), rows)

    def from_all(self, value: Any) -> list[Any]:
        return from_all(value) if self.mesh.is_multi_process else [value]


class Scattered(Table):
    """The rows of all processes, of which this one holds `own`. All must index it together."""

    def __init__(self, own: Any, first: int, count: int) -> None:
        self._own, self.first = own, first
        self.shape, self.dtype = (count, *own.shape[1:]), own.dtype

    def own_part(self, rows: slice) -> np.ndarray:
        return self._own[rows.start - self.first : rows.stop - self.first]

    def __getitem__(self, rows: Any) -> np.ndarray:
        index = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        is_own = (index >= self.first) & (index < self.first + len(self._own))
        found = np.empty((*index.shape, *self.shape[1:]), self.dtype)
        for mask, part in from_all((is_own, self._own[index[is_own] - self.first])):
            found[mask] = part
        return found

    def checksum(self) -> int:
        return checksum(np.array(from_all(checksum(self._own))))


def to_host(array: Any) -> np.ndarray:
    if getattr(array, "is_fully_addressable", True) or array.is_fully_replicated:
        return np.asarray(array)
    whole = NamedSharding(array.sharding.mesh, PartitionSpec())
    return np.asarray(jax.jit(_same, out_shardings=whole)(array))


def _same(array: Array) -> Array:
    return array


def from_all(value: Any) -> list[Any]:
    """The value of each process. They run one program, so they may unpickle each other's."""
    from jax.experimental.multihost_utils import process_allgather

    own = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = max(1 << int(process_allgather(np.int32(len(own))).max()).bit_length(), 1024)
    every = process_allgather(np.pad(own, (0, longest - len(own))))
    return [pickle.loads(row.tobytes()) for row in every]
