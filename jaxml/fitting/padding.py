"""More rows than the data have, so that data of nearly one size share a compiled program."""

from typing import Any

import jax
import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows, block_size
from jaxml.core.storage.shards import Shards

_MOST_PADDED = 2**17


def repeated(data: PyTree, count: int) -> PyTree:
    """The rows, from the first again until there are `count`."""
    return jax.tree.map(
        lambda leaf: leaf if len(leaf) == count else leaf[np.arange(count) % len(leaf)], data
    )


def padded(X: np.ndarray, y: PyTree, weight: np.ndarray | None) -> tuple[np.ndarray, PyTree, Any]:
    """A small table, with some rows of weight 0 at its end."""
    if X.size > _MOST_PADDED:
        return X, y, weight
    step = max(1 << max(len(X).bit_length() - 4, 0), 64 if X.shape[1] <= 64 else 8)
    longer = np.zeros(-(-len(X) // step) * step, X.dtype if X.dtype.kind == "f" else float)
    longer[: len(X)] = 1 if weight is None else weight
    return repeated(X, len(longer)), repeated(y, len(longer)), longer


def ready(
    X: np.ndarray, weight: np.ndarray | None, row_bytes: int, shards: Shards | None = None
) -> Rows:
    """A table without targets, padded and on the device."""
    if shards is None:
        X, _, weight = padded(X, None, weight)
    return Rows.of(X, None, weight, block_size(len(X), row_bytes)).on_device(shards)
