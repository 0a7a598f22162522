"""Many rows of features as few rows with the same Gram matrix: all that least squares needs.

This runs on BLAS, which uses the matrix's symmetry, and so takes 60% of XLA's time on a CPU.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from jaxml.fitting.blas import single_threaded_blas

#: The features of a slice of the rows.
Design = Callable[[slice], np.ndarray]
MOST_COLUMNS = 8192
_BLOCK_ENTRIES = 2**21


def gram_root(design: Design, count: int, width: int, weight: np.ndarray | None) -> np.ndarray:
    """R in float64, with RᵀR = Σₙ weightₙ·φₙ·φₙᵀ over `count` rows φₙ of `width` features."""

    def blocks(size: int = max(_BLOCK_ENTRIES // width, 2 * width)) -> Iterator[np.ndarray]:
        for part in (slice(first, first + size) for first in range(0, count, size)):
            rows = design(part)
            if weight is not None and (weight[part] != 1).any():
                rows = rows[weight[part] > 0] * np.sqrt(weight[part][weight[part] > 0, None])
            yield rows

    if count <= 2 * width or count * width**2 <= 1e5:
        return shortened(next(blocks(count)).astype(float))
    return _by_products(blocks, width)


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
    matrix = np.zeros((width, width))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in blocks():
            matrix += rows.T @ rows
    if not np.isfinite(matrix).all():
        raise ValueError(f"the features' squares are not finite in {rows.dtype}: scale them")
    lengths, eps = np.sqrt(matrix.diagonal()), float(np.finfo(rows.dtype).eps)
    scale = 1 / np.where(lengths > 0, lengths, 1)
    scaled = matrix * scale * scale[:, None]
    with single_threaded_blas():  # SciPy's threads would stay awake, and slow NumPy's
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=30 * eps**0.5)
    order, root = order - 1, np.zeros((width, width))
    root[:rank, order] = np.triu(factor[:rank]) * lengths[order]
    strong, weak = order[:rank], order[rank:][lengths[order[rank:]] > 0]
    if not len(weak):
        return root[:rank]

    triangle, mixes = root[:rank, strong], np.zeros((width, len(weak)), rows.dtype)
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
