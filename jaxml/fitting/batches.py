"""A source of batches as a table. Targets and weights are kept; X is read again in each pass."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.core.storage.base import Table
from jaxml.fitting.inputs import as_array, column_names, in_order, map_arrays, read_inputs
from jaxml.objective import count_rows

_KEPT_BYTES = 2**26
_CHANGED = "the source must start afresh and give the same batches each time, without shuffling"


def is_source(X: Any) -> bool:
    """A function, a list of (X, y) tuples, or any other iterable that is no array and no pytree."""
    if isinstance(X, list):
        return bool(X) and isinstance(X[0], tuple) and len(getattr(X[0][0], "shape", ())) > 1
    if isinstance(X, Iterator):
        raise TypeError("an iterator can be read only once: pass the function that makes it")
    is_array = any(hasattr(X, name) for name in ("shape", "__array__", "toarray"))
    is_plain = isinstance(X, str | bytes | range | set | frozenset) or not jax.tree_util.all_leaves(
        [X]
    )
    return not (is_array or is_plain) and (callable(X) or isinstance(X, Iterable))


class Batches(Table):
    """Each batch is X, (X, y) or (X, y, sample_weight)."""

    def __init__(
        self, source: Any, dtype: np.dtype | None, columns: tuple[Any, ...] | None
    ) -> None:
        self._source, self._dtype, self.columns = source, dtype, columns
        self._marks: list[int] = []
        ends, rests, shape, targets = [0], [], None, None
        for number, (X, rest) in enumerate(self._read()):
            shape = shape or (X.shape[1:], len(rest))
            if (X.shape[1:], len(rest)) != shape:
                raise ValueError(
                    f"batch {number} differs from the first in its columns or its parts"
                )
            if rest and (names := column_names(rest[0])) is not None:
                if set(names) != set(targets := targets or names):
                    raise ValueError(f"batch {number}'s y has the columns {names}, not {targets}")
                rest[0] = in_order(rest[0], targets)
            rest = [
                map_arrays(lambda name, leaf: as_array(name, leaf).copy(), "y", part)
                for part in rest
            ]
            count_rows(**{f"batch {number}'s X": X, "its y and weights": rest})
            self._marks.append(_mark(X))
            ends.append(ends[-1] + len(X))
            rests.append(rest)
        if shape is None:
            raise ValueError("the source gave no rows")
        self._ends, self.shape, self.dtype = np.array(ends), (ends[-1], *shape[0]), X.dtype
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *rests)
        self.y, self.weight = [*joined, None, None][:2]
        #: Rows that stay at hand once read.
        self.window = max(_KEPT_BYTES // 4 // X[0].nbytes, 1)
        self._kept: OrderedDict[int, np.ndarray] = OrderedDict()
        self._kept_bytes, self._next, self._lock = 0, len(ends), threading.Lock()

    def __getitem__(self, rows: Any) -> np.ndarray:
        with self._lock:
            if isinstance(rows, slice):
                start, stop, _ = rows.indices(len(self))
                first, last = np.searchsorted(self._ends, [start, stop - 1], "right") - 1
                spans = ((k, self._ends[k]) for k in range(first, last + 1))
                parts = [self._batch(k)[max(start - at, 0) : stop - at] for k, at in spans]
                return parts[0] if len(parts) == 1 else np.concatenate(parts)
            index = np.asarray(rows)
            numbers = np.searchsorted(self._ends, index, "right") - 1
            found = np.empty((*index.shape, *self.shape[1:]), self.dtype)
            for k in np.unique(numbers).tolist():
                found[numbers == k] = self._batch(k)[index[numbers == k] - self._ends[k]]
            return found

    def _batch(self, number: int) -> np.ndarray:
        if number not in self._kept and number < self._next:
            self._rest, self._next = self._read(is_known=True), 0
        while number not in self._kept:
            X, _ = next(self._rest, (None, None))
            if X is None or _mark(X) != self._marks[self._next]:
                changed, self._next = self._next, len(self._ends)
                raise ValueError(f"batch {changed} has changed: {_CHANGED}")
            if self._next not in self._kept:
                # A copy, since a source may fill one buffer again and again.
                self._kept[self._next], self._kept_bytes = X.copy(), self._kept_bytes + X.nbytes
            self._next += 1
            while self._kept_bytes > _KEPT_BYTES and len(self._kept) > 2:
                self._kept_bytes -= self._kept.popitem(last=False)[1].nbytes
        return self._kept[number]

    def _read(self, is_known: bool = False) -> Iterator[tuple[np.ndarray, list[PyTree]]]:
        """The batches that have rows."""
        for number, batch in enumerate(self._source() if callable(self._source) else self._source):
            is_several = (
                isinstance(batch, tuple | list) and len(batch) <= 3 and hasattr(batch[0], "shape")
            )
            X, *rest = batch if is_several or isinstance(batch, tuple) else [batch]
            self.columns = self.columns or column_names(X)
            try:
                if is_known and isinstance(X, np.ndarray):  # its mark will vouch for it
                    X = np.asarray(X, self._dtype, order="C")
                else:
                    X, self._dtype = read_inputs(X, self._dtype, self.columns)
            except (TypeError, ValueError) as error:
                raise type(error)(f"in batch {number}: {error}") from None
            if not isinstance(X, np.ndarray) or not X.ndim or len(rest) > 2:
                raise TypeError(
                    "a batch is X, (X, y) or (X, y, sample_weight), with X one array of rows: "
                    f"batch {number} is not"
                )
            if len(X):
                yield X, rest


def _mark(X: np.ndarray) -> int:
    """A checksum of each row's sum of bits, which is far quicker than one of all the bytes."""
    words = X.reshape(len(X), -1).view(f"u{X.itemsize}")
    return zlib.crc32(np.einsum("ij->i", words).data)
