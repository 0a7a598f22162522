"""Many rows of features as few rows with the same Gram matrix: all that least squares needs.

This runs on BLAS, which uses the matrix's symmetry, and so takes 60% of XLA's time on a CPU.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg

from jaxml.core.memory import require_room
from jaxml.core.storage.base import slices
from jaxml.fitting.blas import single_threaded_blas

#: The features of a slice of the rows.
Design = Callable[[slice], np.ndarray]
MOST_COLUMNS = 8192
_BLOCK_ENTRIES = 2**18


def gram_root(design: Design, count: int, width: int, weight: np.ndarray | None) -> np.ndarray:
    """R in float64, with RᵀR = Σₙ weightₙ·φₙ·φₙᵀ over `count` rows φₙ of `width` features."""

    require_room(
        40 * min(count, width) * width,
        f"a direct solution for {width:,} features",
        "use jaxml.fit, which forms no such matrix",
    )
    if count <= 2 * width or count * width**2 <= 1e5:
        return shortened(_weighed(design, slice(0, count), weight).astype(float))
    return _by_products(functools.partial(_blocks, design, count, width, weight), width)


def gram(design: Design, count: int, width: int, weight: np.ndarray | None) -> np.ndarray:
    """RᵀR itself, in one pass, for where its small eigenvalues do not matter."""
    return _products(_blocks(design, count, width, weight), width)[0]


def _blocks(design: Design, count: int, width: int, weight: Any) -> Iterator[np.ndarray]:
    parts = slices(count, max(_BLOCK_ENTRIES // width, 2 * width))
    return (_weighed(design, part, weight) for part in parts)


def _weighed(design: Design, part: slice, weight: np.ndarray | None) -> np.ndarray:
    if weight is None or (weight[part] == 1).all():
        return design(part)
    return design(part)[weight[part] > 0] * np.sqrt(weight[part][weight[part] > 0, None])


def _products(blocks: Iterator[np.ndarray], width: int) -> tuple[np.ndarray, np.dtype]:
    matrix = np.zeros((width, width))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in blocks:
            matrix += rows.T @ rows
    if not np.isfinite(matrix).all():
        raise ValueError(f"the features' squares are not finite in {rows.dtype}: scale them")
    return matrix, rows.dtype


def shortened(rows: np.ndarray) -> np.ndarray:
    """No more rows than columns, with the same Gram matrix."""
    return rows if len(rows) <= rows.shape[1] else np.asarray(np.linalg.qr(rows, mode="r"))


def centred(root: np.ndarray, ones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root for centred rows, and their mean. `ones` is a constant feature's column."""
    mean = ones @ root / (ones @ ones or 1)
    return root - np.outer(ones, mean), mean


def _by_products(blocks: Callable[[], Iterator[np.ndarray]], width: int) -> np.ndarray:
    """A Gram matrix squares the condition number. So the columns that the others all but explain
    get a second pass, with what the others explain taken out before anything is squared."""
    matrix, dtype = _products(blocks(), width)
    lengths, eps = np.sqrt(matrix.diagonal()), float(np.finfo(dtype).eps)
    scale = 1 / np.where(lengths > 0, lengths, 1)
    scaled = matrix * scale * scale[:, None]
    with single_threaded_blas():  # SciPy's threads would stay awake, and slow NumPy's
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=30 * eps**0.5)
    order, root = order - 1, np.zeros((width, width))
    root[:rank, order] = np.triu(factor[:rank]) * lengths[order]
    strong, weak = order[:rank], order[rank:][lengths[order[rank:]] > 0]
    if not len(weak):
        return root[:rank]

    triangle, mixes = root[:rank, strong], np.zeros((width, len(weak)), dtype)
    mixes[weak] = np.eye(len(weak))
    with single_threaded_blas():
        mixes[strong] = -scipy.linalg.solve_triangular(triangle, root[:rank, weak])
    across, within = np.zeros(mixes.T.shape), np.zeros((len(weak), len(weak)))
    for rows in blocks():
        mixed = rows @ mixes
        across += mixed.T @ rows
        within += mixed.T @ mixed
    with single_threaded_blas():
        overlap = scipy.linalg.solve_triangular(triangle, across[:, strong].T, trans="T")
    root[:rank, weak] = overlap - triangle @ mixes[strong]
    sizes, turn = np.linalg.eigh((within - overlap.T @ overlap) * scale[weak] * scale[weak, None])
    # Without this floor, rounding in `overlap` could seem to explain another column exactly.
    sizes = np.sqrt(np.abs(sizes) + eps**2)
    root[rank : rank + len(weak), weak] = sizes[:, None] * turn.T * lengths[weak]
    return root[: rank + len(weak)]
