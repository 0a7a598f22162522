"""Penalties that shrink."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.leaves import Names
from jaxml.core.pytree import pytree, static
from jaxml.core.settings import check_number
from jaxml.penalties.base import Leafwise


@pytree
class L2(Leafwise):
    """½·lam·‖w‖². `lam` is a number, or an array over a leaf's first axes, such as its features.

    >>> float(L2(2.0)({"weights": jnp.array([3.0, 4.0]), "bias": 7.0}))
    25.0
    """

    lam: Any = 1.0
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self, "lam")

    def value(self, leaf: Array) -> Array:
        return 0.5 * jnp.sum(self.over_first_axes("lam", leaf) * leaf * leaf)


@pytree
class Quadratic(Leafwise):
    """½·wᵀ·matrix·w along a leaf's first axis, summed over its outputs.

    The matrix must be positive semi-definite, such as a prior's precision or a roughness penalty.
    """

    matrix: Any
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.matrix, jax.core.Tracer):
            return
        matrix = vars(self)["matrix"] = np.array(self.matrix, float)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Quadratic's matrix must be square, not of shape {matrix.shape}")
        if not np.isfinite(matrix).all():
            raise ValueError("Quadratic's matrix holds NaN or infinity")
        spectrum = np.linalg.eigvalsh((matrix + matrix.T) / 2)
        if spectrum[0] < -1e-6 * spectrum[-1]:
            raise ValueError(
                "Quadratic's matrix must be positive semi-definite, "
                f"but it has the eigenvalue {spectrum[0]:.3g}"
            )

    def value(self, leaf: Array) -> Array:
        matrix, leaf = jnp.asarray(self.matrix, leaf.dtype), self.by_feature(leaf)
        if leaf.shape[:1] != matrix.shape[:1]:
            raise ValueError(
                f"Quadratic's matrix has shape {matrix.shape}, but its leaf has {leaf.shape}"
            )
        return 0.5 * jnp.sum(leaf * jnp.tensordot(matrix, leaf, 1))
