"""Newton's method."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import PyTree, pytree, static
from jaxml.solvers.line_search import MOST_TRIALS, Found, line_search
from jaxml.solvers.newton_system import Proposal, fits_densely, solve_densely, solve_iteratively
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
    #: What a variant of the method carries besides.
    model: PyTree

    @classmethod
    def empty(cls, params: Array, model: PyTree = None) -> "NewtonMemory":
        no = jnp.array(False)
        return cls(jnp.zeros_like(params), jnp.asarray(jnp.inf, params.dtype), no, no, None, model)

    def reset(self) -> "NewtonMemory":
        """For a J that has changed."""
        fresh = self.empty(self.direction, self.model)
        if self.preconditioner is None:
            return fresh
        return fresh._replace(preconditioner=self.preconditioner._replace(built_at=fresh.decrement))


@pytree
class Newton:
    """Steps of −H⁻¹·∇J with a line search. For a linear model this is IRLS.

    Singular and indefinite Hessians are handled, and saddles are left. Without `dense`, which is
    the default past about 1,000 parameters, preconditioned conjugate gradients find the step.
    """

    dense: bool | None = static(default=None)

    patience = 3
    gives_up = False

    def init(self, problem: Problem, params: Array) -> State:
        return self.resume(problem, problem.evaluate(params))

    def resume(self, problem: Problem, point: Point) -> State:
        is_dense = fits_densely(problem) if self.dense is None else self.dense
        preconditioner = None if is_dense else Preconditioner.empty(problem)
        return State(
            point, NewtonMemory.empty(point.params)._replace(preconditioner=preconditioner)
        )

    def step(self, problem: Problem, state: State) -> State:
        proposal, memory = propose(problem, state.point, state.memory, self.gives_up)
        decrement = jnp.abs(state.point.grad @ proposal.direction)
        is_rounding = proposal.is_exact & (decrement <= proposal.rounding)
        trials = jnp.where(is_rounding, 1, MOST_TRIALS)
        found = line_search(problem, state.point, proposal.direction, trials=trials)
        state = conclude(memory, proposal, decrement, found)
        structure = problem.structure
        is_concordant = structure.convex and problem.objective.loss.concordant
        if problem.is_small or not (is_concordant and structure.quadratic_penalty):
            return state
        # Here there is a proof: a step that moves no output far leaves the curvature as it is.
        is_near = structure.quadratic_loss or jnp.abs(problem.push(proposal.direction)).max() < 0.1
        is_proved = (proposal.is_exact & is_near) | is_rounding
        return state._replace(gap=jnp.where(is_proved, decrement, jnp.inf))


@pytree
class CholeskyNewton(Newton):
    """The same steps for as long as Cholesky serves, from a program half the size. Then it stands
    still, and its memory is not exact."""

    gives_up = True


def propose(
    problem: Problem, point: Point, memory: NewtonMemory, gives_up: bool = False
) -> tuple[Proposal, NewtonMemory]:
    if memory.preconditioner is None:
        return solve_densely(problem, point, gives_up), memory
    preconditioner, passes = memory.preconditioner.refresh(problem, point)
    size = jnp.minimum(jnp.abs(point.value), problem.gain(point.value))
    is_near = memory.decrement <= 1e-4 * size + problem.noise(point.value)
    proposal = solve_iteratively(problem, point, preconditioner, is_near)
    proposal = proposal._replace(passes=proposal.passes + passes)
    return proposal, memory._replace(preconditioner=preconditioner)


def conclude(
    before: NewtonMemory, proposal: Proposal, decrement: Array, found: Found, excess: Any = 1
) -> State:
    """The state after a step, whose matrix was at most `excess` times the Hessian.

    The decrement measures the gap only where J is as good as quadratic. The evidence is that the
    last full step made it collapse, which it does not on a plateau or an endless slope.
    """
    direction, is_exact, rounding, passes = proposal
    collapse = jnp.where(excess > 1, 0.2, 0.02)
    has_collapsed = before.took_full_step & (decrement <= collapse * before.decrement)
    is_rounding = is_exact & (decrement <= rounding)
    memory = before._replace(
        direction=direction,
        decrement=decrement,
        is_exact=is_exact,
        took_full_step=found.length == 1,
    )
    return State(
        found.point,
        memory,
        passes + found.passes,
        stalled=(found.length == 0) | (is_rounding & (before.decrement <= rounding)),
        gap=jnp.where((is_exact & has_collapsed) | is_rounding, excess * decrement, jnp.inf),
        rounding=rounding,
    )
