"""The linear solve behind implicit derivatives: at an optimum, H·dparams = −d(∇J)."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import Operator, conjugate_gradients, eps, equilibrate

_MOST_DENSE = 1024


def solve_hessian(multiply: Operator, target: Array) -> Array:
    """H⁻¹·target, given products with H. Directions that J ignores get no derivative."""

    def densely(multiply: Operator, target: Array) -> Array:
        identity = jnp.eye(len(target), dtype=target.dtype)
        scaled, scale = equilibrate(lax.map(multiply, identity, batch_size=32))
        return scale * (
            jnp.linalg.pinv(scaled, 10 * eps(target), hermitian=True) @ (scale * target)
        )

    def iteratively(multiply: Operator, target: Array) -> Array:
        reduction = (100 * eps(target)) ** 2
        end, _ = conjugate_gradients(multiply, lambda v: v, target, reduction, 10 * len(target))
        return jnp.where(end.energy <= eps(target) * (target @ target), end.solution, jnp.nan)

    method = densely if len(target) <= _MOST_DENSE else iteratively
    with jax.default_matmul_precision("highest"):
        return lax.custom_linear_solve(multiply, target, method, symmetric=True)
