"""Kernels, and features whose products are a kernel's values (Williams and Seeger, 2001).

A kernel is a JAX function `kernel(x, z)` of two rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from scipy.linalg import get_blas_funcs, lapack

from jaxml.core.code import version_of
from jaxml.core.memory import require_room
from jaxml.core.precision import precision
from jaxml.core.pytree import pytree, static
from jaxml.core.settings import check_count, check_number
from jaxml.fitting.inputs import is_surely_finite
from jaxml.fitting.prediction import map_rows
from jaxml.methods.distances import squares_by_product

Kernel = Callable[[Array, Array], Array]


@pytree
class RBF:
    """exp(−gamma·‖x − z‖²)."""

    gamma: Any = 1.0

    def __post_init__(self) -> None:
        check_number(self, "gamma", positive=True)

    def __call__(self, x: Array, z: Array) -> Array:
        return jnp.exp(-self.gamma * jnp.sum((x - z) ** 2))

    def to_each(self, x: Array, centres: Array) -> Array:
        """By one product, about the centres' mean, since offsets would cancel."""
        if x.size <= 16:
            return jax.vmap(self, (None, 0))(x, centres)
        squares = squares_by_product(x - centres.mean(0), centres - centres.mean(0))
        return jnp.exp(-self.gamma * jnp.maximum(squares, 0))


@pytree
class Polynomial:
    """(gamma·x·z + offset)^degree. With its defaults it is the linear kernel."""

    degree: int = static(default=1)
    gamma: Any = 1.0
    offset: Any = 0.0

    def __post_init__(self) -> None:
        check_count("the kernel's degree", self.degree)
        check_number(self, "gamma", positive=True)
        check_number(self, "offset")

    def __call__(self, x: Array, z: Array) -> Array:
        return (self.gamma * (x @ z) + self.offset) ** self.degree


def expansion(kernel: Kernel, X: np.ndarray, centres: np.ndarray, mix: Any = None) -> np.ndarray:
    """The kernel between each row and each centre, or that matrix times `mix`."""
    with precision(centres.dtype):
        function = Partial(_expanded, _Kernel(kernel), *jax.device_put((centres, mix)))
        # Blocks of some hundred rows keep the products efficient.
        row_bytes = min(centres[:, 0].nbytes + centres[0].nbytes, 2**12)
        found = map_rows(
            function, X.astype(centres.dtype, copy=False), row_bytes, version_of(kernel)
        )
    if not is_surely_finite(found):
        raise ValueError("the kernel gives NaN or infinity on these rows: scale the columns")
    return found


@pytree
class _Kernel:
    function: Kernel


def _expanded(kernel: _Kernel, centres: Array, mix: Array | None, x: Array) -> Array:
    to_each = getattr(kernel.function, "to_each", None) or jax.vmap(kernel.function, (None, 0))
    values = to_each(x, centres).astype(x.dtype)
    if values.shape != (len(centres),):
        raise ValueError(f"a kernel must return a scalar, not shape {values.shape[1:]}")
    return values if mix is None else values @ mix


def ridge_dual(kernel: Kernel, X: np.ndarray, Y: np.ndarray, ridge: Any) -> np.ndarray | None:
    """(K + ridge)⁻¹·Y, or None if the ridge is too faint to make that definite."""
    matrix = expansion(kernel, X, X)
    if (largest := matrix.diagonal().max()) > max(1e13 * np.min(ridge), 1e6):
        raise ValueError(f"the kernel reaches {largest:.1g}, which drowns alpha: scale the columns")
    matrix[np.diag_indices(len(X))] += ridge
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    return None if failed else lapack.dpotrs(factor, Y, lower=True)[0]


class Nystroem(NamedTuple):
    """Features that give the kernel exactly between any row and a centre."""

    kernel: Kernel
    centres: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, centres: np.ndarray) -> "Nystroem":
        """Centres that the others explain are dropped."""
        require_room(
            32 * len(centres) ** 2,
            f"a kernel between {len(centres):,} centres",
            "lower n_components",
        )
        matrix = expansion(kernel, centres.astype(float), centres.astype(float))
        floor = 100 * np.finfo(centres.dtype).eps * np.abs(matrix.diagonal()).max()
        factor, order, rank, _ = lapack.dpstrf(matrix, tol=floor)
        rest = order[rank:] - 1
        left = matrix[rest, rest] - np.sum(factor[:rank, rank:] ** 2, axis=0)
        if not rank or left.min(initial=0) < -1e-6 * matrix.diagonal().max():
            raise ValueError("the kernel is not positive semi-definite, or is zero, on these rows")
        whitening = lapack.dtrtri(np.triu(factor[:rank, :rank]))[0]
        return cls(kernel, centres[order[:rank] - 1], whitening.astype(centres.dtype))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        values = expansion(self.kernel, X, self.centres)
        multiply = get_blas_funcs("trmm", [values])  # in place, in half the time of a full product
        return multiply(1, self.whitening, values.T, trans_a=True, overwrite_b=True).T


def draw_rows(X: np.ndarray, count: int, chance: np.ndarray | None, random: Any) -> np.ndarray:
    """The numbers of up to `count` different rows, with chances in proportion to `chance`."""
    chance = np.ones(len(X)) if chance is None else chance
    rows = np.flatnonzero(chance > 0)
    if len(rows) <= count:
        return rows
    return np.sort(rows[np.argsort(random.standard_exponential(len(rows)) / chance[rows])[:count]])
