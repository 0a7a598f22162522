"""The directions in which rows vary most. Like the other closed forms, they run on BLAS."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jaxml.core.memory import require_room
from jaxml.core.storage.base import slices
from jaxml.fitting.blas import single_threaded_blas
from jaxml.inference.gram_root import gram, gram_root
from jaxml.methods.class_moments import Labelled

_BLOCK_ENTRIES = 2**20
_MOST_ROUNDS = 20


class Axes(NamedTuple):
    mean: np.ndarray
    #: A row for each axis, with its largest entry positive.
    axes: np.ndarray
    #: The sum of the rows' squares about the mean: along each axis, and along all the others.
    squares: np.ndarray
    rest: float


class Centred:
    """Rows about their mean, without a copy of them."""

    def __init__(self, X: np.ndarray, weight: np.ndarray | None) -> None:
        self._X, self._weight = X, weight
        self.mean = Labelled.one_class(X, weight).means()[0]
        self.total_weight = float(len(X) if weight is None else weight.sum(dtype=float))
        # Where the mean is small beside the spread, it can be taken out after the products.
        sample = X[:: max(len(X) // 256, 1)]
        with np.errstate(over="ignore"):
            is_small = weight is None and self.mean @ self.mean < 2 * sample.var(0).sum()
        self._origin = None if is_small else self.mean.astype(X.dtype)
        self._left = self.mean if is_small else 0 * self.mean

    def exact(self, count: int, share: float | None = None) -> Axes:
        """The first `count`, or the fewest of them that explain more than `share`."""
        rows, width = self._X.shape
        require_room(32 * min(rows, width) ** 2, "an exact PCA", 'use svd_solver="randomized"')
        if rows > width:
            matrix = gram(self._shifted, rows, width, self._weight)
            matrix -= self.total_weight * np.outer(self._left, self._left)
        else:
            centred = self._centred(slice(None)) * self._roots(slice(None))
            matrix = gram(lambda part: centred[:, part].T, width, rows, None)
        squares, vectors = _leading(matrix, count, self._X.dtype)
        kept = _enough(squares, matrix.trace(), share)
        rest = matrix.trace() - squares[:kept].sum() if kept < len(matrix) else 0
        least = min(squares[kept - 1], rest if kept < len(matrix) else np.inf)
        if least > np.finfo(self._X.dtype).eps ** 0.6 * matrix.trace():
            axes = vectors[:kept] if rows > width else vectors[:kept] @ centred
            return self._result(axes, squares[:kept], rest)
        # Squaring has cost the last of them too many digits.
        root = gram_root(self._centred, rows, width, self._weight)
        root = np.pad(root, ((0, max(count - len(root), 0)), (0, 0)))
        _, sizes, axes = np.linalg.svd(root, full_matrices=False)
        kept = _enough(sizes[:count] ** 2, sizes @ sizes, share)
        return self._result(axes[:kept], sizes[:kept] ** 2, sizes[kept:] @ sizes[kept:])

    def randomised(self, count: int, spare: int, rounds: int | None, random: Any) -> Axes:
        """By subspace iteration (Halko, Martinsson and Tropp, 2011). Without `rounds`, until the
        variance that the axes explain grows by under a thousandth."""
        X, explained = self._X, 0.0
        basis = np.linalg.qr(random.standard_normal((X.shape[1], min(count + spare, *X.shape))))[0]
        for _ in range(_MOST_ROUNDS if rounds is None else rounds + 1):
            inner, outer = self._scatter_times(basis.astype(X.dtype))
            sizes, turn = np.linalg.eigh(inner)
            is_seen = sizes > np.finfo(X.dtype).eps ** 2 * sizes[-1]
            # Nyström's approximation gains half a round.
            root = outer @ (turn * np.where(is_seen, 1 / np.sqrt(np.where(is_seen, sizes, 1)), 0))
            basis, lengths, _ = np.linalg.svd(root, full_matrices=False)
            before, explained = explained, lengths[:count] @ lengths[:count]
            if rounds is None and explained <= 1.001 * before:
                break
        data = Labelled.one_class(X, self._weight)
        total = data.variances(self.mean[None]).sum() * self.total_weight
        return self._result(basis[:, :count].T, lengths[:count] ** 2, max(total - explained, 0))

    def _scatter_times(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """basisᵀ·S·basis and S·basis, where S is the sum of the centred rows' outer products."""
        inner, outer = np.zeros((basis.shape[1],) * 2), np.zeros(basis.shape[::-1])
        left = (self._left @ basis).astype(basis.dtype)
        for part in slices(len(self._X), max(_BLOCK_ENTRIES // len(basis), 512)):
            rows, roots = self._shifted(part), self._roots(part)
            along = (rows @ basis - left) * roots
            inner += along.T @ along.astype(float)
            outer += (along * roots).T @ rows
        if not np.isfinite(outer).all():
            raise ValueError(f"the features' squares are not finite in {basis.dtype}: scale them")
        return inner, outer.T

    def _shifted(self, part: slice) -> np.ndarray:
        return self._X[part] if self._origin is None else self._X[part] - self._origin

    def _centred(self, part: slice) -> np.ndarray:
        return self._X[part] - self.mean.astype(self._X.dtype)

    def _roots(self, part: slice) -> Any:
        return 1 if self._weight is None else np.sqrt(self._weight[part, None])

    def _result(self, axes: np.ndarray, squares: np.ndarray, rest: float) -> Axes:
        largest = np.take_along_axis(axes, np.abs(axes).argmax(1)[:, None], 1)
        axes = axes / (np.sign(largest) * np.linalg.norm(axes, axis=1, keepdims=True))
        return Axes(self.mean, axes, squares.astype(float), float(rest))


def _leading(matrix: np.ndarray, count: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest down, and their vectors as rows."""
    size, unit = len(matrix), matrix.trace() or 1
    if size < 128 or 4 * count > size:
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1][:count], vectors.T[::-1][:count]
    with single_threaded_blas():  # SciPy's threads would compete with NumPy's
        values, vectors = scipy.linalg.eigh(
            (matrix / unit).astype(dtype).T,
            subset_by_index=(size - count, size - 1),
            check_finite=False,
        )
    return unit * values[::-1].astype(float), vectors.T[::-1]


def _enough(squares: np.ndarray, total: float, share: float | None) -> int:
    if share is None:
        return len(squares)
    return min(int(np.searchsorted(np.cumsum(squares), share * total, "right")) + 1, len(squares))
