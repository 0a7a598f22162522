"""What stands in for an array of rows: a `Table` on the host, and a `Column` in compiled code."""

import math
import zlib
from collections.abc import Iterator
from typing import Any, NoReturn

import jax
import numpy as np
from jax import Array

from jaxml.core.pytree import PyTree

_PART_BYTES = 2**23


def slices(count: int, size: int) -> Iterator[slice]:
    """Blocks of `size` rows, or at least one, for a pass that runs on the host."""
    size = max(size, 1)
    return (slice(first, first + size) for first in range(0, count, size))


def parts_of(rows: Any) -> Iterator[slice]:
    """Blocks of a few megabytes."""
    return slices(len(rows), _PART_BYTES * len(rows) // max(rows.nbytes, 1))


class Table:
    """Indexed by a row, a slice or an array of rows, it gives NumPy arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: Any) -> PyTree:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this needs X as one dense array in memory")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def row(self) -> PyTree:
        """The shapes that a model sees."""
        return jax.ShapeDtypeStruct(self.shape[1:], self.dtype)

    def stand_in(self, row: int) -> PyTree:
        """What takes the place of a row of weight 0, given one that counts."""
        return self[row]

    def checksum(self) -> int:
        return checksum(self)


class Column:
    """A pytree whose rows are read by these methods alone."""

    #: How many neighbouring rows can be read in any order at little cost; None for all.
    window: int | None = None

    def block(self, start: Array, size: int) -> PyTree:
        raise NotImplementedError

    def take(self, index: Array) -> PyTree:
        raise NotImplementedError


def checksum(rows: Any) -> int:
    """Of an array or a table, whatever its layout in memory."""
    total = zlib.crc32(repr((rows.shape, rows.dtype.str)).encode())
    for part in parts_of(rows):
        total = zlib.crc32(np.ascontiguousarray(rows[part]).reshape(-1).view(np.uint8).data, total)
    return total
