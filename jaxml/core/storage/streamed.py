"""Rows that stay on the host, and reach a compiled pass through a callback, a block at a time."""

import contextlib
import itertools
import math
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from jaxml.core.pytree import pytree, static
from jaxml.core.storage.base import Column

#: The tables by number. A program gets the number as an argument, so it serves any of them.
_tables: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_failures: deque[Exception] = deque(maxlen=8)


@pytree
class Streamed(Column):
    """Whoever makes one must keep its table alive."""

    number: Any
    row: tuple[int, ...] = static()
    dtype: np.dtype = static()
    window: int | None = static()

    @classmethod
    def of(cls, table: Any) -> "Streamed":
        _tables[number := next(_numbers)] = table
        return cls(np.int32(number), table.shape[1:], table.dtype, getattr(table, "window", None))

    def block(self, start: Array, size: int) -> Array:
        return self._read(lambda first: slice(int(first), int(first) + size), start, size)

    def take(self, index: Array) -> Array:
        return self._read(np.ravel, index, len(index))

    def _read(self, rows: Any, place: Array, count: int) -> Array:
        # As words, since JAX would round float64 in a callback's thread, which has no x64 scope.
        words = (count, math.prod(self.row), *[2] * (self.dtype.itemsize == 8))
        dtype, rank = self.dtype, place.ndim

        def fetch(number: Any, place: Any) -> np.ndarray:
            try:
                table, place = _tables[np.asarray(number).item(0)], np.asarray(place)
                found = np.ascontiguousarray(table[rows(place)], dtype)
            except Exception as error:
                _failures.append(error)
                raise
            return found.view(np.uint32).reshape(*place.shape[: place.ndim - rank], *words)

        shape = jax.ShapeDtypeStruct(words, np.uint32)
        found = jax.pure_callback(
            fetch, shape, self.number, place.astype(np.int32), vmap_method="expand_dims"
        )
        return lax.bitcast_convert_type(found, dtype).reshape(count, *self.row)


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """Raises what a table raised within a pass, in place of JAX's wrapping of it."""
    try:
        yield
    except Exception as wrapped:
        for error in list(_failures):
            if error is not wrapped and f"{type(error).__name__}: {error}" in str(wrapped):
                _failures.remove(error)
                raise error from None
        raise
