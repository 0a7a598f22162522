"""Accelerated proximal gradient descent."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.packing import select
from jaxml.core.pytree import pytree
from jaxml.solvers.preconditioning.diagonal import inverse_diagonal
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State

_MOST_TRIALS = 60


class _Memory(NamedTuple):
    previous: Point
    units: Array  # each parameter's step, up to a common `rate`
    rate: Array
    streak: Array  # steps since the last restart
    steps: Array


@pytree
class ProximalGradient:
    """params ← prox(ahead − step·∇(ahead)), where `ahead` extrapolates the last two points.

    This is FISTA (Beck and Teboulle, 2009) with the restarts of O'Donoghue and Candès (2015). The
    step is found by backtracking, in units that come from the curvature of each parameter.
    """

    max_steps = 10_000

    def misfit(self, problem: Problem) -> str | None:
        return problem.roughness(allowed=True)

    def init(self, problem: Problem, params: Array) -> State:
        point, zero = problem.evaluate(params), jnp.int32(0)
        return State(point, _Memory(point, params, jnp.ones((), params.dtype), zero, zero))

    def step(self, problem: Problem, state: State) -> State:
        point, (previous, units, rate, streak, steps) = state.point, state.memory
        is_due = (steps == 0) | (steps == 16) | (steps == 256)
        units = lax.cond(is_due, lambda: step_units(problem, point.params), lambda: units)
        streak = jnp.where(is_due, 0, streak)
        momentum = momentum_after(streak).astype(rate.dtype)
        found = descend(problem, point, units, 1.05 * rate, momentum, previous)
        move = found.point.params - point.params
        ahead = point.params + momentum * (point.params - previous.params)
        has_turned = (ahead - found.point.params) @ (move / units) > 0
        streak = jnp.where(has_turned | (found.momentum != momentum), 0, streak + 1)
        memory = _Memory(point, units, found.rate, streak, steps + 1)
        return State(found.point, memory, found.passes, (move == 0).all() & (momentum == 0))


def momentum_after(streak: Array) -> Array:
    """Nesterov's, after that many steps without a restart."""
    return streak / (streak + 3)


def step_units(problem: Problem, params: Array) -> Array:
    return problem.kinks.pool(inverse_diagonal(problem, params))


class Descent(NamedTuple):
    point: Point
    #: What the prox was applied to.
    source: Array
    rate: Array
    momentum: Array
    is_lower: Array
    passes: Array


def descend(
    problem: Problem,
    point: Point,
    units: Array,
    rate: Array,
    momentum: Any = 0.0,
    previous: Point | None = None,
) -> Descent:
    """One proximal step, shortened until it suits the curvature and lowers J.

    The gradient is extrapolated along with the point, which is exact for a quadratic. That saves a
    pass, and J is never evaluated where a constraint fails.
    """
    previous = previous or point

    def attempt(last: Descent) -> Descent:
        ahead = point.params + last.momentum * (point.params - previous.params)
        grad = point.grad + last.momentum * (point.grad - previous.grad)
        step = last.rate * units
        source = ahead - step * grad
        trial = problem.evaluate(problem.kinks.prox(source, step))
        move = trial.params - ahead
        excess = (trial.grad - grad) @ move / (move @ (move / step))
        is_short = ~(excess > 1.2) & jnp.isfinite(trial.value + trial.grad.sum())
        is_lower = problem.change(point, trial) <= problem.kinks.blur(point.params, point.grad)
        is_done = is_short & is_lower
        restarts = ~is_done & (last.momentum > 0) & (is_short | (last.passes > 0))
        shrink = jnp.clip(jnp.nan_to_num(0.8 / excess, nan=0.1), 1e-3, 0.7)
        return Descent(
            select(is_done, trial, point),
            source,
            jnp.where(is_done | restarts, last.rate, shrink * last.rate),
            jnp.where(restarts, 0, last.momentum),
            is_done,
            last.passes + 1,
        )

    momentum = jnp.asarray(momentum, rate.dtype)
    first = Descent(point, point.params, rate, momentum, jnp.array(False), jnp.int32(0))
    return lax.while_loop(lambda at: ~at.is_lower & (at.passes < _MOST_TRIALS), attempt, first)
