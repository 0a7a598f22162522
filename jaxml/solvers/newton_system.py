"""The Newton system H·direction = −∇J, solved with the matrix or without it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import cholesky, conjugate_gradients, diagonal, eps, equilibrate, noise
from jaxml.solvers.curvature import hessian, penalty_diagonal
from jaxml.solvers.preconditioning import Preconditioner
from jaxml.solvers.problem import Point, Problem

_MOST_PRODUCTS = 500


class Proposal(NamedTuple):
    direction: Array
    #: Whether H is positive semi-definite, and the direction accounts for all of the gradient.
    is_exact: Array
    #: The decrement that rounding of the parameters and the gradient alone would give.
    rounding: Array
    passes: Any


def fits_densely(problem: Problem) -> bool:
    size = problem.structure.size
    return size <= 1024 and problem.count * size**2 <= 1e11


def solve_densely(problem: Problem, point: Point) -> Proposal:
    """By Cholesky, unless H is indefinite or too close to singular for that."""
    matrix = hessian(problem, point.params)
    rounding = _rounding(point, jnp.abs(diagonal(matrix)) @ point.params**2)
    extra = _pin_shifts(problem, point.params, matrix)
    # Where there is no curvature, the slope is all that tells of a parameter's units.
    reach = jnp.sqrt(problem.size(point.value)) / jnp.abs(point.grad)
    scaled, scale = equilibrate(matrix + extra, jnp.where(jnp.isfinite(reach), reach, 1))
    factor = cholesky(scaled)

    def plainly() -> tuple[Array, Array, Array]:
        direction = -scale * jax.scipy.linalg.cho_solve((factor, True), scale * point.grad)
        return direction, jnp.array(True), jnp.int32(1)

    def by_spectrum() -> tuple[Array, Array, Array]:
        curvature, axes = jnp.linalg.eigh(scaled)
        largest = jnp.maximum(jnp.abs(curvature).max(), 1)
        is_saddle = (curvature[0] < -100 * eps(scale) * largest) & (not problem.structure.convex)
        axes, floor = scale[:, None] * axes, 10 * eps(scale) * largest
        way_out = _way_out(problem, point, axes[:, 0], curvature[0])
        if problem.structure.linear:
            # H squares the condition number. Formed again along these axes, it loses no more
            # digits than a QR factorisation of the features would.
            axes *= lax.rsqrt(jnp.maximum(jnp.abs(curvature), floor))
            again = hessian(problem, point.params, axes) + axes.T @ (extra @ axes)
            curvature, turn = jnp.linalg.eigh(again)
            axes, floor = axes @ turn, 100 * eps(scale)
        slope = point.grad @ axes
        is_flat = jnp.abs(curvature) <= floor
        is_level = slope**2 <= rounding * jnp.sum((axes / scale[:, None]) ** 2, axis=0)
        step = jnp.where(is_flat & is_level, 0, slope / jnp.maximum(jnp.abs(curvature), floor))
        direction = _escaping(problem, point, -axes @ step, is_saddle, way_out)
        passes = jnp.int32(1 + problem.structure.linear)
        return direction, ~is_saddle & jnp.all(~is_flat | is_level), passes

    is_safe = diagonal(factor).min() > eps(scale) ** 0.25
    direction, is_exact, passes = lax.cond(is_safe, plainly, by_spectrum)
    return Proposal(direction, is_exact, rounding, passes)


def solve_iteratively(
    problem: Problem, point: Point, preconditioner: Preconditioner, is_near: Array
) -> Proposal:
    """By conjugate gradients: loosely on the way, and tightly once the optimum `is_near`."""

    def multiply(vector: Array) -> Array:
        return problem.hessian_times(point.params, vector)

    def precondition(vector: Array) -> Array:
        return preconditioner.apply(problem, vector)

    reduction = jnp.where(is_near, 1e-6, 1e-2).astype(point.value.dtype)
    limit = jnp.where(is_near, _MOST_PRODUCTS, 50)
    end, is_solved = conjugate_gradients(multiply, precondition, -point.grad, reduction, limit)
    direction = jnp.where((end.steps == 1) & ~(end.curvature > 0), end.direction, end.solution)
    is_exact, passes = is_solved & (is_near | (end.steps == 0)), end.steps

    per_step = 1 + preconditioner.passes_to_apply(problem)
    shaken = point.params * jnp.sign(noise(point.params.shape, point.params.dtype))
    rounding = _rounding(point, jnp.abs(shaken @ multiply(shaken)))
    if problem.structure.convex:
        return Proposal(direction, is_exact, rounding, per_step * passes + 1)

    # The gradient can be blind to a way down, as it is on a saddle. A random start is not.
    random = noise(point.params.shape, point.params.dtype)
    random *= lax.rsqrt(jnp.abs(random * precondition(random)) + jnp.finfo(random.dtype).tiny)
    probe, _ = conjugate_gradients(multiply, precondition, random, 1e-6, jnp.where(is_exact, 30, 0))
    is_saddle = probe.curvature < -(eps(random) ** 0.5)
    way_out = _way_out(problem, point, probe.direction, probe.curvature * probe.energy)
    direction = _escaping(problem, point, direction, is_saddle, way_out)
    return Proposal(
        direction, is_exact & ~is_saddle, rounding, per_step * (passes + probe.steps) + 1
    )


def _rounding(point: Point, energy: Array) -> Array:
    """`energy` is Σ Hᵢᵢ·paramsᵢ². The last term is where an optimum of exactly 0 underflows."""
    unit = eps(energy)
    return 16 * unit**2 * (jnp.abs(point.value) + energy) + jnp.finfo(energy.dtype).tiny / unit


def _pin_shifts(problem: Problem, params: Array, matrix: Array) -> Array:
    """Curvature for the directions that shift all outputs alike, where J ignores them.

    Softmax with free biases has such a direction. Left singular, rounding would drift along it.
    """
    layout = problem.structure.layout
    if layout is None or layout.outputs == 1:
        return jnp.zeros_like(matrix)
    units = jnp.eye(layout.features, dtype=matrix.dtype)
    shifts = jax.vmap(lambda unit: layout.to_vector(jnp.tile(unit, (layout.outputs, 1))))(units)
    size = shifts @ diagonal(matrix)
    is_ignored = jnp.abs(jnp.sum(shifts @ matrix * shifts, axis=1)) <= eps(matrix) ** 0.5 * size
    is_free = shifts @ penalty_diagonal(problem, params)[0] == 0
    return shifts.T * jnp.where(is_ignored & is_free, size / layout.outputs**2, 0) @ shifts


def _way_out(problem: Problem, point: Point, axis: Array, curvature: Array) -> Array:
    """A step down a direction of negative curvature, long enough to lower J by a visible amount."""
    length = jnp.sqrt(0.01 * problem.size(point.value) / jnp.abs(curvature))
    return jnp.where(point.grad @ axis > 0, -length, length) * axis


def _escaping(
    problem: Problem, point: Point, direction: Array, is_saddle: Array, way_out: Array
) -> Array:
    is_stuck = -point.grad @ direction <= problem.noise(point.value)
    return jnp.where(is_saddle & is_stuck, way_out, direction)
