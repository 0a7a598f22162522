"""`devices=`: each process brings its own rows, and all come to see one table of them.

Only X stays apart. Targets and weights are shared once, so that every process finds the same
classes and folds, and takes the same decisions.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxml.core.pytree import PyTree
from jaxml.core.storage.shards import Scattered, Shards, from_all
from jaxml.core.storage.sparse import SparseTable
from jaxml.fitting.batches import Batches
from jaxml.fitting.inputs import as_array, map_arrays


def read_devices(devices: Any, X: Any) -> list[Any] | None:
    """Those given, or those over which X lies. None stands for JAX's default device."""
    if devices is None:
        leaves = [] if isinstance(X, list | Iterator) else jax.tree.leaves(X)
        spans = [leaf.sharding.device_set for leaf in leaves if isinstance(leaf, jax.Array)]
        return next((sorted(span, key=lambda d: d.id) for span in spans if len(span) > 1), None)
    found = list(np.ravel(devices.devices if isinstance(devices, Mesh) else devices))
    if (
        not found
        or len(set(found)) < len(found)
        or not all(isinstance(d, jax.Device) for d in found)
    ):
        raise TypeError(
            f"devices must be different ones of jax.devices(), or a Mesh, not {devices!r}"
        )
    if {device.process_index for device in found} not in (
        {jax.process_index()},
        set(range(jax.process_count())),
    ):
        raise ValueError("devices must be this process's alone, or include some of every process")
    return found


def own_rows(leaf: Any) -> Any:
    """Of an array that spans processes, the rows that are here."""
    if not isinstance(leaf, jax.Array) or leaf.is_fully_addressable:
        return leaf
    parts = {part.index[0].start or 0: part.data for part in leaf.addressable_shards}
    if leaf.is_fully_replicated or leaf.sharding.shard_shape(leaf.shape)[1:] != leaf.shape[1:]:
        raise ValueError("an array that spans processes must be sharded by its rows alone")
    return np.concatenate([np.asarray(parts[start]) for start in sorted(parts)])


def dealt(
    devices: list[Any], read: Callable[[], tuple[PyTree, PyTree, Any]], names: Any = None
) -> tuple[PyTree, PyTree, Any, Shards]:
    """X, y and the weights of all processes, from a function that reads this one's."""
    if all(device.process_index == jax.process_index() for device in devices):
        X, y, weight = read()
        return X, y, weight, Shards.of(devices, [_count(X)])
    try:
        X, y, weight = read()
        y = map_arrays(as_array, "y", y)
        if any(len(leaf) != _count(X) for leaf in jax.tree.leaves((X, y, weight))):
            raise ValueError("X, y and sample_weight need the same number of rows")
        row = (
            jax.tree.map(lambda leaf: (leaf.shape[1:], leaf.dtype.name), X),
            names,
            y is None,
            weight is None,
        )
        own: Any = _count(X), row, y, weight
    except (TypeError, ValueError) as error:  # which the others would wait on for good
        own = error
    every = from_all(own)
    for process, theirs in enumerate(every):
        if isinstance(theirs, Exception):
            raise type(theirs)(f"in process {process}: {theirs}")
        if theirs[1] != every[0][1]:
            raise ValueError(
                f"process {process} has other columns, another precision, or lacks y or weights: "
                f"{theirs[1]} against {every[0][1]}"
            )
    counts, _, ys, weights = zip(*every, strict=True)
    first = sum(counts[: jax.process_index()])
    X = jax.tree.map(lambda leaf: Scattered(leaf, first, sum(counts)), X)
    y, weight = jax.tree.map(lambda *parts: np.concatenate(parts), *zip(ys, weights, strict=True))
    return X, y, weight, Shards.of(devices, list(counts))


def _count(X: PyTree) -> int:
    if isinstance(X, SparseTable | Batches):
        raise TypeError("devices= needs dense rows, in memory or in an np.memmap")
    return len(np.atleast_1d(leaf) if np.isscalar(leaf := jax.tree.leaves(X)[0]) else leaf)
