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

_ALIGNMENT = 64
_LEAST_BYTES = 2**24


@pytree
class Borrowed:
    middle: Array  # flat
    skipped: Array  # elements before `middle`; traced, so any address runs the same program
    head: Array  # the first two blocks of rows
    tail: Array  # the last two
    shape: tuple[int, ...] = static()

    @property
    def dtype(self) -> np.dtype:
        return self.middle.dtype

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


def to_device(array: Any, block: int) -> Array | Borrowed:
    """`array` ready for many passes in blocks of `block` rows, without a copy where possible."""
    spare = _ALIGNMENT // array.itemsize
    if (
        jax.default_backend() != "cpu"
        or not (array.flags.c_contiguous and array.flags.aligned)
        or array.nbytes < _LEAST_BYTES
        or array.size >= 2**31  # flat positions are int32
        or not spare <= block <= len(array) // 4
    ):
        return jax.device_put(array)
    skipped = -array.ctypes.data % _ALIGNMENT // array.itemsize
    middle = array.reshape(-1)[skipped : skipped + array.size - spare]
    parts: tuple[Any, Any, Any, Any] = (
        middle,
        np.int32(skipped),
        array[: 2 * block],
        array[-2 * block :],
    )
    return jax.device_put(Borrowed(*parts, array.shape))
