"""Newton's method."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import pytree
from jaxml.solvers.line_search import line_search
from jaxml.solvers.newton_system import fits_densely, solve_densely, solve_iteratively
from jaxml.solvers.preconditioning import Preconditioner
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State


class NewtonMemory(NamedTuple):
    direction: Array
    #: ∇Jᵀ·H⁻¹·∇J before the last step: twice the gap, where J is quadratic.
    decrement: Array
    is_exact: Array
    took_full_step: Array
    preconditioner: Preconditioner | None


@pytree
class Newton:
    """Steps of −H⁻¹·∇J with a line search. For a linear model this is IRLS.

    Singular and indefinite Hessians are handled, and saddles are left. Past about 1,000
    parameters no Hessian is formed, and preconditioned conjugate gradients find the step.
    """

    patience = 3

    def init(self, problem: Problem, params: Array) -> State:
        return self.resume(problem, problem.evaluate(params))

    def resume(self, problem: Problem, point: Point) -> State:
        preconditioner = None if fits_densely(problem) else Preconditioner.empty(problem)
        unknown, no = jnp.full_like(point.value, jnp.inf), jnp.array(False)
        return State(
            point, NewtonMemory(jnp.zeros_like(point.grad), unknown, no, no, preconditioner)
        )

    def step(self, problem: Problem, state: State) -> State:
        point, before = state.point, state.memory
        if before.preconditioner is None:
            preconditioner, passes = None, jnp.int32(0)
            proposal = solve_densely(problem, point)
        else:
            preconditioner, passes = before.preconditioner.refresh(problem, point)
            size = jnp.minimum(jnp.abs(point.value), problem.gain(point.value))
            is_near = before.decrement <= 1e-4 * size + problem.noise(point.value)
            proposal = solve_iteratively(problem, point, preconditioner, is_near)
        direction, is_exact, rounding, solving_passes = proposal
        found = line_search(problem, point, direction)

        # The decrement measures the gap only where J is as good as quadratic. The evidence is that
        # the last full step made it collapse, which it does not on a plateau or an endless slope.
        decrement = jnp.abs(point.grad @ direction)
        has_collapsed = before.took_full_step & (decrement <= 0.02 * before.decrement)
        is_rounding = is_exact & (decrement <= rounding)
        return State(
            found.point,
            NewtonMemory(direction, decrement, is_exact, found.length == 1, preconditioner),
            passes + solving_passes + found.passes,
            stalled=(found.length == 0) | (is_rounding & (before.decrement <= rounding)),
            gap=jnp.where((is_exact & has_collapsed) | is_rounding, decrement, jnp.inf),
            rounding=rounding,
        )
