"""How an array or a table best reaches one device for many passes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.memory import device_memory
from jaxml.core.storage.base import Table
from jaxml.core.storage.borrowed import ALIGNMENT, Borrowed
from jaxml.core.storage.sparse import SparseTable
from jaxml.core.storage.streamed import Streamed

_ALWAYS_COPIED = 2**24
_DEVICE_SHARE = 0.5
_PARTS = 12


def to_device(rows: Any, block: int) -> Any:
    """An array or a `Column`, for passes in blocks of up to `block` rows."""
    if isinstance(rows, SparseTable):
        return rows.buckets()
    if isinstance(rows, jax.Array):
        return rows
    if rows.nbytes < _ALWAYS_COPIED:
        return jax.device_put(rows[:])
    if jax.default_backend() != "cpu":
        fits = isinstance(rows, np.ndarray) and rows.nbytes < _DEVICE_SHARE * device_memory()
        return _sent(rows) if fits or rows.dtype.itemsize < 4 else Streamed.of(rows)
    if isinstance(rows, Table):
        return Streamed.of(rows)
    # Even where it is aligned: an address must not choose the program.
    if rows.dtype.itemsize >= 4 and Borrowed.can_hold(rows, block):
        return Borrowed.of(rows, block)
    is_shared = rows.ctypes.data % ALIGNMENT == 0
    is_too_long = rows.size >= 2**31 and rows.dtype.itemsize >= 4
    return Streamed.of(rows) if is_too_long and not is_shared else jax.device_put(rows)


def _sent(rows: np.ndarray) -> jax.Array:
    """Parts cross to an accelerator side by side, but joining them holds the rows twice."""
    if 2 * rows.nbytes > _DEVICE_SHARE * device_memory():
        return jax.device_put(rows)
    return jnp.concatenate(jax.device_put(np.array_split(rows, _PARTS)))
