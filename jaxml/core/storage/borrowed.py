"""A large NumPy array that compiled code on the CPU reads where it lies.

XLA shares a buffer only if it starts on a 64-byte boundary, which NumPy's large arrays do not.
Copying X costs its memory again, and as much time as several passes over it. So XLA gets the
aligned middle of the buffer, and copies of the rows at both ends.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.pytree import pytree, static
from jaxml.core.storage.base import Column

ALIGNMENT = 64


@pytree
class Borrowed(Column):
    middle: Array  # flat
    skipped: Array  # elements before `middle`; traced, so any address runs the same program
    head: Array  # the first two blocks of rows
    tail: Array  # the last two
    shape: tuple[int, ...] = static()

    @staticmethod
    def can_hold(array: np.ndarray, block: int) -> bool:
        is_plain = array.flags.c_contiguous and array.flags.aligned
        is_short = array.size < 2**31  # flat positions are int32
        return is_plain and is_short and ALIGNMENT // array.itemsize <= block <= len(array) // 4

    @classmethod
    def of(cls, array: np.ndarray, block: int) -> "Borrowed":
        skipped = -array.ctypes.data % ALIGNMENT // array.itemsize
        middle = array.reshape(-1)[skipped : skipped + array.size - ALIGNMENT // array.itemsize]
        parts: tuple[Any, Any, Any, Any] = (
            middle,
            np.int32(skipped),
            array[: 2 * block],
            array[-2 * block :],
        )
        return jax.device_put(cls(*parts, array.shape))

    def block(self, start: Array, size: int) -> Array:
        """`size` rows from `start`: no more than half as many as `head` has."""
        from_tail = start - (self.shape[0] - len(self.tail))
        sources = [
            lambda: lax.dynamic_slice_in_dim(self.head, start, size),
            lambda: self._inner(start, size),
            lambda: lax.dynamic_slice_in_dim(self.tail, from_tail, size),
        ]
        return lax.switch((start >= len(self.head) // 2).astype(int) + (from_tail >= 0), sources)

    def take(self, index: Array) -> Array:
        def one(row: Array) -> Array:
            from_tail = row - (self.shape[0] - len(self.tail))
            inner = jnp.where(row < len(self.head), self.head[row], self._inner(row, 1)[0])
            return jnp.where(from_tail >= 0, self.tail[jnp.maximum(from_tail, 0)], inner)

        return jax.vmap(one)(index)

    def _inner(self, start: Array, rows: int) -> Array:
        width = self.head.size // len(self.head)
        flat = lax.dynamic_slice_in_dim(self.middle, start * width - self.skipped, rows * width)
        return flat.reshape(rows, *self.shape[1:])
