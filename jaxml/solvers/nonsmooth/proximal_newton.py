"""Newton's method with the non-smooth penalty kept in each step's subproblem."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import Operator, damped_cholesky, diagonal, equilibrate, noise
from jaxml.core.pytree import pytree
from jaxml.solvers.curvature import hessian
from jaxml.solvers.line_search import backtrack
from jaxml.solvers.newton import NewtonMemory, conclude
from jaxml.solvers.newton_system import Proposal, fits_densely, rounding_level
from jaxml.solvers.nonsmooth.coordinate_descent import minimise_quadratic
from jaxml.solvers.nonsmooth.proximal_gradient import step_units
from jaxml.solvers.nonsmooth.working_set import WorkingSet
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State


def uses_working_set(problem: Problem) -> bool:
    structure = problem.structure
    if problem.is_small or structure.layout is None or not problem.kinks.are_entrywise:
        return False
    is_cheap = fits_densely(problem) and problem.count * structure.size**2 <= 2e9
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
            target, is_exact, energy = _within(working_set, problem, point)
        elif fits_densely(problem):
            target, is_exact, energy = _densely(problem, point)
        else:
            units, passes = step_units(problem, point.params), passes + 50
            multiply = functools.partial(problem.hessian_times, point.params)
            target = _accelerate(problem, point, multiply, units, 30)
            is_exact, energy = jnp.array(False), point.params @ (point.params / units)

        def path(length: Array) -> Array:
            between = kinks.project(point.params + length * (target - point.params))
            return jnp.where(length == 1, target, between)

        found = backtrack(problem, point, path)
        if memory.model is not None:
            excess = working_set.excess
            is_exact &= ~working_set.misses(problem, found.point) & jnp.isfinite(excess)
            memory = memory._replace(model=working_set.corrected(point, found.point))
        rounding = rounding_level(point, energy)
        proposal = Proposal(target - point.params, is_exact, rounding, passes)
        return conclude(memory, proposal, jnp.abs(problem.slope(point, target)), found, excess)


def _within(working_set: WorkingSet, problem: Problem, point: Point) -> tuple[Array, Array, Array]:
    index, matrix = working_set.members, working_set.matrix
    terms = problem.kinks.terms(point.params)
    grad, start, terms = jax.tree.map(lambda v: v[index], (point.grad, point.params, terms))
    target, is_exact = minimise_quadratic(matrix, grad, start, terms)
    return point.params.at[index].set(target), is_exact, diagonal(matrix) @ start**2


def _densely(problem: Problem, point: Point) -> tuple[Array, Array, Array]:
    (params, _, grad), kinks = point, problem.kinks
    matrix, terms = hessian(problem, params), kinks.terms(params)
    energy = jnp.abs(diagonal(matrix)) @ params**2
    if not problem.structure.convex:
        # Even at a minimum, J may curve down along the entries that a kink or a bound holds.
        moves = terms.is_free(params) | (terms.pull(params, grad) > 0) | (not kinks.are_entrywise)
        lower, upper = jnp.where(moves, terms.lower, params), jnp.where(moves, terms.upper, params)
        terms, matrix = terms._replace(lower=lower, upper=upper), matrix * moves * moves[:, None]
        scaled, scale = equilibrate(matrix)
        matrix += jnp.diag(2 * damped_cholesky(scaled)[1] / scale**2)
    if kinks.are_entrywise:
        target, is_exact = minimise_quadratic(matrix, grad, params, terms)
        return target, is_exact & problem.structure.convex, energy
    units = kinks.pool(equilibrate(matrix)[1] ** 2)
    return _accelerate(problem, point, matrix.dot, units, 300), jnp.array(False), energy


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
        return moved, moved + streak / (streak + 3) * (moved - params), streak

    first = point.params, point.params, jnp.zeros_like(point.value)
    return lax.fori_loop(0, steps, improve, first)[0]
