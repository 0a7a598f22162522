"""The Newton system H·direction = −∇J, solved with the matrix or without it."""

import functools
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
    finite_or_zero,
    noise,
    solve_factored,
)
from jaxml.core.packing import when
from jaxml.solvers.curvature import hessian, penalty_diagonal
from jaxml.solvers.preconditioning import Preconditioner
from jaxml.solvers.problem import MOST_DENSE, Point, Problem
from jaxml.solvers.spectrum import Spectrum, second_look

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


def solve_densely(problem: Problem, point: Point, gives_up: bool = False) -> Proposal:
    """By Cholesky. Where H is indefinite or nearly singular, by its spectrum, or it `gives_up`."""
    structure, matrix = problem.structure, hessian(problem, point.params)
    is_finite, matrix = jnp.isfinite(matrix).all(), finite_or_zero(matrix)
    rounding = rounding_level(point, jnp.abs(diagonal(matrix)) @ point.params**2)
    pins = pin_shifts(problem, point.params, matrix)
    # Where there is no curvature, the slope is all that tells of a parameter's units.
    reach = jnp.sqrt(problem.size(point.value)) / jnp.abs(point.grad)
    scaled, scale = equilibrate(matrix + pins.T @ pins, jnp.where(jnp.isfinite(reach), reach, 1))
    factor = cholesky(scaled)

    def by_spectrum(scaled: Array) -> tuple[Array, Array, Array]:
        spectrum = Spectrum.of(scaled, scale)
        spectrum = spectrum if structure.linear else spectrum.with_symmetries(point)
        is_saddle = (spectrum.curvature[0] < -10 * spectrum.floor[0]) & (not structure.convex)
        way_out = _way_out(problem, point, spectrum.axes[:, 0], spectrum.curvature[0])
        if structure.linear:
            spectrum = spectrum.sharpened(functools.partial(hessian, problem, point.params), pins)
        step, is_exact = spectrum.solve(problem, point, rounding)
        is_exact &= ~is_saddle
        if not structure.convex:
            # Curvature that is zero proves nothing, so J itself is asked.
            is_doubted = is_exact & (-point.grad @ step <= problem.slack(point.value))
            look = functools.partial(second_look, problem, point, pins, rounding)
            is_trusted, way_down = when(is_doubted, look, spectrum, (False, jnp.zeros_like(step)))
            is_exact &= is_trusted
            step = jnp.where(way_down.any(), way_down, step)
        return _escaping(problem, point, step, is_saddle, way_out), is_exact, spectrum.passes

    is_safe = diagonal(factor).min() > eps(scale) ** 0.25
    plain = -scale * solve_factored(factor, scale * point.grad), jnp.array(True), jnp.int32(1)
    if gives_up:
        return Proposal(jnp.where(is_safe, plain[0], 0), is_safe & is_finite, rounding, plain[2])
    direction, is_exact, passes = when(~is_safe, by_spectrum, scaled, plain)
    return Proposal(direction, is_exact & is_finite, rounding, passes)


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


def pin_shifts(problem: Problem, params: Array, matrix: Array) -> Array:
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
