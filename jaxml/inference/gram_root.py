"""Many rows of features as few rows with the same Gram matrix: all that least squares needs."""

from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from jaxml.core.linalg import eps, gram
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch, Rows, block_size
from jaxml.fitting.prediction import map_rows
from jaxml.objective import count_rows
from jaxml.solvers.driver import full_precision

Design = Callable[[PyTree], Array]
MOST_COLUMNS = 8192


def gram_root(
    design: Design,
    X: PyTree,
    weight: np.ndarray | None,
    width: int,
    row_bytes: int,
    version: Hashable = None,
) -> np.ndarray:
    """R in float64, with RᵀR = Σₙ weightₙ·φₙ·φₙᵀ, where φₙ = design(xₙ) has `width` entries.

    `design` and `version` are as in `map_rows`.
    """
    count = count_rows(X=X)
    if count <= 2 * width or count * width**2 <= 1e7:
        rows = map_rows(design, X, row_bytes, version).astype(float)
        if weight is not None:
            rows = rows[weight > 0] * np.sqrt(weight[weight > 0, None], dtype=float)
        return shortened(rows)
    if weight is not None and (weight == 1).all():
        weight = None
    blocks = Rows.of(X, None, weight, block_size(count, row_bytes, width * width)).on_device()
    return _by_products(design, blocks, width, version)


def shortened(rows: np.ndarray) -> np.ndarray:
    """No more rows than columns, with the same Gram matrix."""
    return rows if len(rows) <= rows.shape[1] else np.asarray(np.linalg.qr(rows, mode="r"))


def _by_products(design: Design, rows: Rows, width: int, version: Hashable) -> np.ndarray:
    """A Gram matrix squares the condition number. So the columns that the others all but explain
    get a second pass, with what the others explain taken out before anything is squared."""
    matrix = np.asarray(_gram(design, rows, version))
    if not np.isfinite(matrix).all():
        raise ValueError(f"the features' squares are not finite in {matrix.dtype}: scale them")
    lengths = np.sqrt(matrix.diagonal(), dtype=float)
    scale = 1 / np.where(lengths > 0, lengths, 1)
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(
        matrix * scale * scale[:, None], tol=30 * eps(matrix) ** 0.5
    )
    order, root = order - 1, np.zeros((width, width))
    root[:rank, order] = np.triu(factor[:rank]) * lengths[order]
    strong, weak = order[:rank], order[rank:][lengths[order[rank:]] > 0]
    if not len(weak):
        return root[:rank]
    triangle = root[:rank, strong]
    mixes = np.zeros((width, min(1 << (len(weak) - 1).bit_length(), width)), matrix.dtype)
    mixes[weak, np.arange(len(weak))] = 1
    mixes[strong, : len(weak)] = -scipy.linalg.solve_triangular(triangle, root[:rank, weak])
    across, within = (np.asarray(part, float) for part in _products(design, rows, mixes, version))
    across, within = across[: len(weak), strong], within[: len(weak), : len(weak)]
    overlap = scipy.linalg.solve_triangular(triangle, across.T, trans="T")
    root[:rank, weak] = overlap - triangle @ mixes[strong, : len(weak)]
    scale = 1 / lengths[weak]
    sizes, turn = np.linalg.eigh((within - overlap.T @ overlap) * scale * scale[:, None])
    # Without this floor, rounding in `overlap` could seem to explain another column exactly.
    sizes = np.sqrt(np.abs(sizes) + eps(matrix) ** 2)
    root[rank : rank + len(weak), weak] = sizes[:, None] * turn.T / scale
    return root[: rank + len(weak)]


@small_program(static_argnums=2)
@full_precision
def _gram(design: Design, rows: Rows, _: Hashable) -> Array:
    def of_batch(batch: Batch) -> Array:
        return gram(jax.vmap(design)(batch.x), batch.weight)

    shape = jax.eval_shape(of_batch, rows.take(jnp.zeros(1, int)))
    return rows.sum(of_batch, jnp.zeros_like(shape))


@small_program(static_argnums=3)
@full_precision
def _products(design: Design, rows: Rows, mixes: Array, _: Hashable) -> tuple[Array, Array]:
    def of_batch(batch: Batch) -> tuple[Array, Array]:
        features = jax.vmap(design)(batch.x)
        mixed = features @ mixes
        weighted = mixed.T * batch.weight
        return weighted @ features, weighted @ mixed

    return rows.sum(of_batch, (jnp.zeros_like(mixes.T), jnp.zeros_like(mixes.T @ mixes)))
