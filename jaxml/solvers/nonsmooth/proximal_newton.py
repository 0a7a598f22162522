"""Newton's method with the non-smooth penalty kept in each step's subproblem."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import (
    Operator,
    damped_cholesky,
    diagonal,
    eps,
    equilibrate,
    finite_or_zero,
    noise,
)
from jaxml.core.pytree import pytree
from jaxml.penalties.base import Terms
from jaxml.solvers.curvature import hessian
from jaxml.solvers.line_search import backtrack
from jaxml.solvers.newton import NewtonMemory, conclude
from jaxml.solvers.newton_system import Proposal, fits_densely, rounding_level
from jaxml.solvers.nonsmooth.coordinate_descent import minimise_quadratic
from jaxml.solvers.nonsmooth.proximal_gradient import momentum_after, step_units
from jaxml.solvers.nonsmooth.working_set import WorkingSet
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State


def uses_working_set(problem: Problem) -> bool:
    structure = problem.structure
    if problem.is_small or structure.layout is None or not problem.kinks.are_entrywise:
        return False
    if not problem.has_dense_features:
        return False
    is_cheap = fits_densely(problem) and problem.has_quick_hessian
    return structure.outputs == 1 or not is_cheap


@pytree
class ProximalNewton:
    """Each step minimises a quadratic model of the smooth part, plus the non-smooth penalty.

    For `L1` and `Bounds` that is done by coordinate descent, and for a large linear model on a
    working set of parameters, with curvature from a sample of the rows. See Lee, Sun and Saunders
    (2014). For other penalties it is done by accelerated proximal steps.
    """

    patience = 3

    def misfit(self, problem: Problem) -> str | None:
        return problem.roughness(allowed=True)

    def init(self, problem: Problem, params: Array) -> State:
        working_set = WorkingSet.empty(problem) if uses_working_set(problem) else None
        return State(problem.evaluate(params), NewtonMemory.empty(params, working_set))

    def step(self, problem: Problem, state: State) -> State:
        point, memory, kinks = state.point, state.memory, problem.kinks
        passes, excess = jnp.int32(1), 1
        if memory.model is not None:
            working_set, passes = memory.model.refresh(problem, point)
            target, doubt, energy = _within(working_set, problem, point)
        elif fits_densely(problem):
            target, doubt, energy = _densely(problem, point)
        else:
            units, passes = step_units(problem, point.params), passes + 50
            multiply = functools.partial(problem.hessian_times, point.params)
            target = _accelerate(problem, point, multiply, units, 30)
            doubt, energy = jnp.inf, point.params @ (point.params / units)

        def path(length: Array) -> Array:
            between = kinks.project(point.params + length * (target - point.params))
            return jnp.where(length == 1, target, between)

        found = backtrack(problem, point, path)
        if memory.model is not None:
            excess = working_set.excess
            doubt = jnp.where(working_set.misses(problem, found.point), jnp.inf, doubt)
            doubt = doubt_of_old_matrix(problem, doubt, kinks.terms(target).l1 == 0)
            memory = memory._replace(model=working_set.corrected(problem, point, found.point))
        is_exact = jnp.isfinite(doubt + excess)
        decrement = jnp.abs(problem.slope(point, target))
        proposal = Proposal(target - point.params, is_exact, rounding_level(point, energy), passes)
        state = conclude(memory, proposal, decrement, found, excess)
        # A bound that is still closing in needs no help from the driver's dearer estimate.
        progress = jnp.where(is_exact & (doubt < decrement), excess * decrement, 0)
        return state._replace(gap=state.gap + excess * doubt, progress=progress)


class Target(NamedTuple):
    params: Array
    #: How much more the subproblem might have gained.
    doubt: Any
    #: Σ Hᵢᵢ·paramsᵢ², which sets the rounding level.
    energy: Array


def minimise_model(
    problem: Problem, point: Point, matrix: Array, terms: Terms, enough: float = 0
) -> Target:
    """The minimum of J, with its smooth part taken as the quadratic that has this matrix."""
    params, is_reached, is_safe = minimise_quadratic(
        matrix, point.grad, point.params, terms, enough
    )
    # Rounding blurs a nearly singular matrix, but L1 limits how far off the optimum can lie.
    reach = problem.size(point.value) * jnp.sqrt(diagonal(matrix)) / terms.l1
    reach = jnp.where(terms.l1 > 0, reach, jnp.where(jnp.sum(terms.l1 == 0) > 1, jnp.inf, 0))
    doubt = jnp.where(is_safe, 0, 100 * eps(matrix) * reach.max() ** 2)
    return Target(params, jnp.where(is_reached, doubt, jnp.inf), diagonal(matrix) @ point.params**2)


def doubt_of_old_matrix(problem: Problem, doubt: Any, is_unpenalised: Array) -> Any:
    """It cannot tell an endless slope, for which a bias alone is not enough."""
    return jnp.where(problem.structure.can_recede & (is_unpenalised.sum() > 1), jnp.inf, doubt)


def _within(working_set: WorkingSet, problem: Problem, point: Point) -> Target:
    members, terms = working_set.members, problem.kinks.terms(point.params)
    part = point._replace(params=point.params[members], grad=point.grad[members])
    # The matrix is only near the Hessian, so the last of its gain is not worth chasing.
    terms = Terms._make(vector[members] for vector in terms)
    target = minimise_model(problem, part, working_set.matrix, terms, enough=3e-3)
    return target._replace(params=point.params.at[members].set(target.params))


def _densely(problem: Problem, point: Point) -> Target:
    (params, _, grad), kinks = point, problem.kinks
    matrix, terms = hessian(problem, params), kinks.terms(params)
    if not problem.structure.convex:
        matrix = finite_or_zero(matrix)
        # Even at a minimum, J may curve down along the entries that a kink or a bound holds.
        moves = terms.is_free(params) | (terms.pull(params, grad) > 0) | (not kinks.are_entrywise)
        lower, upper = jnp.where(moves, terms.lower, params), jnp.where(moves, terms.upper, params)
        terms, matrix = terms._replace(lower=lower, upper=upper), matrix * moves * moves[:, None]
        scaled, scale = equilibrate(matrix)
        matrix += jnp.diag(2 * damped_cholesky(scaled)[1] / scale**2)
    if kinks.are_entrywise:
        target = minimise_model(problem, point, matrix, terms)
        return target if problem.structure.convex else target._replace(doubt=jnp.inf)
    units = kinks.pool(equilibrate(matrix)[1] ** 2)
    moved = _accelerate(problem, point, matrix.dot, units, 300)
    return Target(moved, jnp.inf, diagonal(matrix) @ params**2)


def _accelerate(
    problem: Problem, point: Point, multiply: Operator, units: Array, steps: int
) -> Array:
    """Approach the subproblem's minimum by proximal steps with momentum and restarts."""

    def amplify(_: Array, vector: Array) -> Array:
        return jnp.sqrt(units) * multiply(jnp.sqrt(units) * vector / jnp.linalg.norm(vector))

    largest = jnp.linalg.norm(lax.fori_loop(0, 10, amplify, noise(units.shape, units.dtype)))
    step = units / jnp.where(largest > 0, 1.2 * largest, 1)

    def improve(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        params, ahead, streak = carry
        grad = point.grad + multiply(ahead - point.params)
        moved = problem.kinks.prox(ahead - step * grad, step)
        streak = jnp.where((ahead - moved) @ ((moved - params) / step) > 0, 0, streak + 1)
        return moved, moved + momentum_after(streak) * (moved - params), streak

    first = point.params, point.params, jnp.zeros_like(point.value)
    return lax.fori_loop(0, steps, improve, first)[0]
