"""The Newton system H·direction = −∇J, solved with the matrix or without it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import (
    cholesky,
    conjugate_gradients,
    diagonal,
    eps,
    equilibrate,
    inverse_root,
    noise,
    solve_factored,
)
from jaxml.core.packing import when
from jaxml.solvers.curvature import hessian, penalty_diagonal
from jaxml.solvers.preconditioning import Preconditioner
from jaxml.solvers.problem import MOST_DENSE, Point, Problem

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
    return size <= MOST_DENSE and problem.count * size**2 <= 1e11


def has_cheap_hessian(problem: Problem) -> bool:
    return problem.is_small or (problem.structure.linear and fits_densely(problem))


def solve_densely(problem: Problem, point: Point) -> Proposal:
    """By Cholesky, unless H is indefinite or too close to singular for that."""
    matrix = hessian(problem, point.params)
    rounding = rounding_level(point, jnp.abs(diagonal(matrix)) @ point.params**2)
    pins = _pin_shifts(problem, point.params, matrix)
    # Where there is no curvature, the slope is all that tells of a parameter's units.
    reach = jnp.sqrt(problem.size(point.value)) / jnp.abs(point.grad)
    scaled, scale = equilibrate(matrix + pins.T @ pins, jnp.where(jnp.isfinite(reach), reach, 1))
    factor = cholesky(scaled)

    def by_spectrum(scaled: Array) -> tuple[Array, Array, Array]:
        curvature, axes = jnp.linalg.eigh(scaled)
        axes, least = scale[:, None] * axes, 10 * _resolution(curvature)
        is_saddle = (curvature[0] < -10 * least) & (not problem.structure.convex)
        way_out = _way_out(problem, point, axes[:, 0], curvature[0])
        spectrum = _Spectrum(curvature, axes, jnp.full_like(curvature, least), jnp.int32(1))
        if problem.structure.linear:
            spectrum = _sharpen(problem, point.params, spectrum, scale, pins)
        curvature, axes, floor, passes = spectrum
        slope, squares = point.grad @ axes, (axes / scale[:, None]) ** 2
        is_flat = jnp.abs(curvature) <= floor
        # A long sum's rounding along redundant columns must not be taken for a slope.
        is_level = slope**2 <= 1000 * rounding * squares.sum(0)
        step = jnp.where(is_flat & is_level, 0, slope / jnp.maximum(jnp.abs(curvature), floor))
        direction = _escaping(problem, point, -axes @ step, is_saddle, way_out)
        if problem.structure.linear and not problem.kinks:
            # A penalised direction is never flat: if it looks so, it is beyond this precision.
            is_penalised = penalty_diagonal(problem, point.params)[0] > 0
            is_level &= is_penalised @ squares <= 1e-2 * squares.sum(0)
        return direction, ~is_saddle & jnp.all(~is_flat | is_level), passes

    is_safe = diagonal(factor).min() > eps(scale) ** 0.25
    plain = -scale * solve_factored(factor, scale * point.grad), jnp.array(True), jnp.int32(1)
    direction, is_exact, passes = when(~is_safe, by_spectrum, scaled, plain)
    return Proposal(direction, is_exact, rounding, passes)


class _Spectrum(NamedTuple):
    curvature: Array
    axes: Array
    #: For each axis, the curvature that rounding alone could give it.
    floor: Array
    passes: Array


def _resolution(curvature: Array) -> Array:
    return eps(curvature) * jnp.maximum(jnp.abs(curvature).max(), 1)


def _sharpen(
    problem: Problem, params: Array, first: _Spectrum, scale: Array, pins: Array
) -> _Spectrum:
    """H squares the condition number. Formed again along its own axes, which orthogonalises the
    features, it loses no more digits than their QR factorisation would (as in CholeskyQR2)."""

    def form_again(old: _Spectrum) -> _Spectrum:
        least = jnp.maximum(10 * _resolution(old.curvature), old.floor)
        axes = old.axes * lax.rsqrt(jnp.maximum(jnp.abs(old.curvature), least))
        pinned = pins @ axes
        curvature, turn = jnp.linalg.eigh(hessian(problem, params, axes) + pinned.T @ pinned)
        axes = axes @ turn
        floor = 16 * jnp.sum((eps(scale) * axes / scale[:, None]) ** 2, axis=0)
        return _Spectrum(curvature, axes, floor, old.passes + 1)

    def is_blurred(at: _Spectrum) -> Array:
        least = 100 * _resolution(at.curvature)
        is_unresolved = (jnp.abs(at.curvature) <= least) & (at.floor <= least)
        return (at.passes == 1) | ((at.passes < 4) & is_unresolved.any())

    end = lax.while_loop(is_blurred, form_again, first)
    # Flat axes are now very long, and a trace of one in another would swell the parameters.
    is_flat, axes = jnp.abs(end.curvature) <= end.floor, end.axes / scale[:, None]
    flat = jnp.where(is_flat, axes / jnp.linalg.norm(axes, axis=0), 0)
    root = inverse_root(flat.T @ flat) @ flat.T
    axes -= jnp.where(is_flat, 0, root.T @ (root @ axes))
    return end._replace(axes=scale[:, None] * axes)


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
    rounding = rounding_level(point, jnp.abs(shaken @ multiply(shaken)))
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


def rounding_level(point: Point, energy: Array) -> Array:
    """`energy` is Σ Hᵢᵢ·paramsᵢ². The last term is where an optimum of exactly 0 underflows."""
    unit = eps(energy)
    return 16 * unit**2 * (jnp.abs(point.value) + energy) + jnp.finfo(energy.dtype).tiny / unit


def _pin_shifts(problem: Problem, params: Array, matrix: Array) -> Array:
    """Rows whose Gram matrix curves the shifts of all outputs alike, where J ignores them.

    Softmax with free biases has such a direction. Left singular, rounding would drift along it.
    """
    layout = problem.structure.layout
    if layout is None or layout.outputs == 1:
        return jnp.zeros_like(matrix[:1])
    units = jnp.eye(layout.features, dtype=matrix.dtype)
    shifts = jax.vmap(lambda unit: layout.to_vector(jnp.tile(unit, (layout.outputs, 1))))(units)
    size = shifts @ diagonal(matrix)
    is_ignored = jnp.abs(jnp.sum(shifts @ matrix * shifts, axis=1)) <= eps(matrix) ** 0.5 * size
    is_free = shifts @ penalty_diagonal(problem, params)[0] == 0
    return jnp.where(is_ignored & is_free, jnp.sqrt(size) / layout.outputs, 0)[:, None] * shifts


def _way_out(problem: Problem, point: Point, axis: Array, curvature: Array) -> Array:
    """A step down a direction of negative curvature, long enough to lower J by a visible amount."""
    length = jnp.sqrt(0.01 * problem.size(point.value) / jnp.abs(curvature))
    return jnp.where(point.grad @ axis > 0, -length, length) * axis


def _escaping(
    problem: Problem, point: Point, direction: Array, is_saddle: Array, way_out: Array
) -> Array:
    is_stuck = -point.grad @ direction <= problem.noise(point.value)
    return jnp.where(is_saddle & is_stuck, way_out, direction)
