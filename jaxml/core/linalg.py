"""Factorisations and conjugate gradients that survive singular and badly scaled matrices."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.packing import select

Operator = Callable[[Array], Array]
_TINY = 4  # under `vmap`, a library call for each of many such matrices costs more than its work


def eps(array: Any) -> float:
    return float(jnp.finfo(array.dtype).eps)


def noise(shape: tuple[int, ...], dtype: Any, salt: Any = 0) -> Array:
    """Repeatable pseudo-random numbers in [-1, 1). Far quicker to compile than `jax.random`."""
    bits = jnp.arange(np.prod(shape), dtype=jnp.uint32) + jnp.uint32(salt + 1) * np.uint32(7654321)
    for multiplier in (0x9E3779B1, 0x85EBCA6B):
        bits = bits * np.uint32(multiplier)
        bits = bits ^ (bits >> 15)
    return ((bits >> 8).astype(dtype) / 2**23 - 1).reshape(shape)


def gram(rows: Array, weight: Array) -> Array:
    """rowsᵀ · diag(weight) · rows. XLA ignores symmetry, so a large one is formed by its bands."""
    weighted, width = (rows * weight[:, None]).T, rows.shape[1]
    if width < 256:
        return weighted @ rows
    parts = [slice(*ends) for ends in itertools.pairwise(np.linspace(0, width, 4, dtype=int))]
    bands = [weighted[part] @ rows[:, : part.stop] for part in parts]

    # Block by block: on a mask between a matrix and its transpose, XLA's CPU compiler can hang.
    def block(i: int, j: int) -> Array:
        return bands[i][:, parts[j]] if j <= i else block(j, i).T

    return jnp.block([[block(i, j) for j in range(3)] for i in range(3)])


def secant_update(matrix: Array, move: Array, change: Array) -> Array:
    """The update of BFGS for a move and its change of the gradient, if that pair is plausible."""
    expected = matrix @ move
    true, modelled = move @ change, move @ expected
    update = jnp.outer(change, change / true) - jnp.outer(expected, expected / modelled)
    is_plausible = (true > 0.1 * modelled) & (modelled > 0.01 * true)
    return matrix + jnp.where(is_plausible, update, 0)


def diagonal(matrix: Array) -> Array:
    """Quicker to compile than `jnp.diagonal`."""
    return lax.slice(matrix.ravel(), (0,), (matrix.size,), (len(matrix) + 1,))


def finite_or_zero(matrix: Array) -> Array:
    return jnp.where(jnp.isfinite(matrix).all(), matrix, 0)


def equilibrate(matrix: Array, otherwise: Any = 1) -> tuple[Array, Array]:
    """The matrix scaled to a unit diagonal, which removes the units, and the scale of each row.

    A row whose diagonal is zero gets the scale `otherwise`.
    """
    size = jnp.abs(diagonal(matrix))
    scale = jnp.where(size > jnp.finfo(matrix.dtype).tiny, lax.rsqrt(size), otherwise)
    return matrix * scale[:, None] * scale, scale


def cholesky(matrix: Array) -> Array:
    """The lower factor, or NaN where the matrix is not positive definite."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def solve_factored(factor: Array, target: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), target)


def solve_definite(matrix: Array, target: Array) -> Array:
    if len(matrix) > _TINY:
        return solve_factored(cholesky(matrix), target)
    table = jnp.column_stack([matrix, target])
    for pivot in range(len(matrix)):  # Gauss-Jordan elimination
        row = table[pivot] / table[pivot, pivot]
        is_pivot = np.arange(len(matrix))[:, None] == pivot
        table = jnp.where(is_pivot, row, table - table[:, pivot, None] * row)
    return table[:, -1]


def damped_cholesky(scaled: Array, factorise: Operator = cholesky) -> tuple[Array, Array]:
    """The factor of a matrix with a unit diagonal, and the damping that made it definite."""
    identity = jnp.eye(len(scaled), dtype=scaled.dtype)
    return lax.while_loop(
        lambda tried: jnp.isnan(tried[0][-1, -1]) & jnp.isfinite(tried[1]),
        lambda tried: (factorise(scaled + 30 * tried[1] * identity), 30 * tried[1]),
        (jnp.full_like(scaled, jnp.nan), jnp.asarray(eps(scaled), scaled.dtype)),
    )


def inverse_root(matrix: Array) -> Array:
    """R with RᵀR near the matrix's inverse, damped just enough to be positive definite."""
    scaled, scale = equilibrate(jnp.nan_to_num(matrix))
    return damped_cholesky(scaled, _inverse_cholesky)[0] * scale


def _inverse_cholesky(matrix: Array) -> Array:
    """A large matrix goes by halves, which turns most of the work into plain products."""
    size, half = len(matrix), len(matrix) // 2
    if size < 512:
        identity = jnp.eye(size, dtype=matrix.dtype)
        return lax.linalg.triangular_solve(cholesky(matrix), identity, left_side=True, lower=True)
    top = _inverse_cholesky(matrix[:half, :half])
    below = matrix[half:, :half] @ top.T
    bottom = _inverse_cholesky(matrix[half:, half:] - below @ below.T)
    return jnp.block([[top, jnp.zeros_like(below.T)], [-bottom @ (below @ top), bottom]])


class Iterate(NamedTuple):
    """Where conjugate gradients stand on A·solution = target."""

    solution: Array
    residual: Array
    direction: Array
    energy: Array  # residual · M⁻¹ · residual
    curvature: Array  # the last direction's, per unit of that energy
    steps: Any


def conjugate_gradients(
    multiply: Operator, precondition: Operator, target: Array, reduction: Any, limit: Any
) -> tuple[Iterate, Array]:
    """Iterate until the residual's energy falls by `reduction`, and say whether it did.

    A direction without positive curvature ends the iteration, and is left in the result.
    """
    first = precondition(target)
    initial = target @ first

    def unfinished(at: Iterate) -> Array:
        return (at.energy > reduction * initial) & (at.curvature > 0) & (at.steps < limit)

    def improve(at: Iterate) -> Iterate:
        product = multiply(at.direction)
        curvature = at.direction @ product / at.energy
        residual = at.residual - product / curvature
        preconditioned = precondition(residual)
        energy = residual @ preconditioned
        direction = preconditioned + energy / at.energy * at.direction
        moved = (at.solution + at.direction / curvature, residual, direction, energy)
        return Iterate._make((*select(curvature > 0, moved, at[:4]), curvature, at.steps + 1))

    start = Iterate(jnp.zeros_like(target), target, first, initial, jnp.ones_like(initial), 0)
    end = lax.while_loop(unfinished, improve, start)
    return end, end.energy <= reduction * initial
