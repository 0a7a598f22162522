"""Steepest descent, with optional momentum."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import pytree
from jaxml.core.settings import check_number
from jaxml.solvers.curvature import penalty_diagonal
from jaxml.solvers.line_search import line_search
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import State


@pytree
class GradientDescent:
    """velocity ← momentum·velocity − ∇J / Σweight, then params ← params + rate·velocity.

    The rate is `learning_rate`, or without one the result of a line search. The search slows the
    parameters whose penalty curves more than Σweight, or they would hold back all the others.
    """

    learning_rate: Any = None
    momentum: Any = 0.0

    max_steps = 10_000

    def __post_init__(self) -> None:
        if self.learning_rate is not None:
            check_number(self, "learning_rate", positive=True)
        check_number(self, "momentum", below=1)

    def init(self, problem: Problem, params: Array) -> State:
        return State(problem.evaluate(params), (jnp.zeros_like(params), jnp.ones((), params.dtype)))

    def step(self, problem: Problem, state: State) -> State:
        point, (velocity, rate) = state.point, state.memory
        downhill = -point.grad / problem.total_weight
        if self.learning_rate is None and getattr(problem.objective.penalty, "convex", False):
            downhill /= jnp.maximum(
                penalty_diagonal(problem, point.params)[0] / problem.total_weight, 1
            )
        velocity = (self.momentum * velocity + downhill).astype(rate.dtype)
        if self.learning_rate is not None:
            move = jnp.asarray(self.learning_rate, rate.dtype) * velocity
            return State(problem.evaluate(point.params + move), (velocity, rate))

        velocity = jnp.where(velocity @ point.grad < 0, velocity, downhill).astype(rate.dtype)
        found = line_search(problem, point, velocity, rate)
        stalled = found.length == 0
        rate = jnp.where(stalled, rate, 1.2 * found.length)
        return State(found.point, (velocity, rate), found.passes, stalled)
