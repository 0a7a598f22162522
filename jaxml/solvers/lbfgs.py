"""Limited-memory BFGS."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps
from jaxml.core.pytree import pytree, static
from jaxml.core.settings import check_count
from jaxml.solvers.line_search import line_search
from jaxml.solvers.preconditioner import K, Preconditioner
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import State


class _Memory(NamedTuple):
    moves: Array  # a ring of the latest changes of the parameters
    changes: Array  # and of the gradient
    stored: Array  # pairs stored since the last reset
    preconditioner: Preconditioner | None


@pytree
class LBFGS:
    """Quasi-Newton steps from the last `memory` changes of the gradient (Liu and Nocedal, 1989).

    Where the model is linear in its parameters, the first guess at the Hessian comes from a sample
    of the rows, which takes units and correlations out. `precondition=False` is the textbook's.
    """

    memory: int = static(20)
    precondition: bool = static(True)

    def __post_init__(self) -> None:
        check_count("memory", self.memory)

    def init(self, problem: Problem, params: Array) -> State:
        ring = jnp.zeros((self.memory, len(params)), params.dtype)
        has_structure = self.precondition and problem.structure.layout is not None
        preconditioner = Preconditioner.empty(problem) if has_structure else None
        return State(problem.evaluate(params), _Memory(ring, ring, jnp.int32(0), preconditioner))

    def step(self, problem: Problem, state: State) -> State:
        point, memory, passes = state.point, state.memory, jnp.int32(0)
        if memory.preconditioner is not None:
            preconditioner, passes = memory.preconditioner.refresh(problem, point)
            stored = jnp.where((passes > 0) & (not K("KEEP", 0)), 0, memory.stored)
            memory = memory._replace(preconditioner=preconditioner, stored=stored)
        found = line_search(problem, point, -self._solve(problem, memory, point.grad), flatness=K("FLAT", 0.9))

        move, change = found.point.params - point.params, found.point.grad - point.grad
        is_curved = move @ change > eps(move) * jnp.abs(move @ point.grad)
        slot, failed = memory.stored % self.memory, found.length == 0
        after = memory._replace(
            moves=memory.moves.at[slot].set(move),
            changes=memory.changes.at[slot].set(change),
            stored=jnp.where(is_curved, memory.stored + 1, 0),
        )
        return State(found.point, after, passes + found.passes, failed & (memory.stored == 0))

    def _solve(self, problem: Problem, memory: _Memory, grad: Array) -> Array:
        """The two-loop recursion: the estimate of H⁻¹, times the gradient."""
        pairs = jnp.minimum(memory.stored, self.memory)

        def pair(age: Array) -> tuple[Array, Array]:
            slot = (memory.stored - 1 - age) % self.memory
            return memory.moves[slot], memory.changes[slot]

        def backward(age: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (vector, shares), (move, change) = carry, pair(age)
            share = move @ vector / (move @ change)
            return vector - share * change, shares.at[age].set(share)

        def forward(index: Array, vector: Array) -> Array:
            move, change = pair(age := pairs - 1 - index)
            return vector + (shares[age] - change @ vector / (move @ change)) * move

        vector, shares = lax.fori_loop(0, pairs, backward, (grad, jnp.zeros_like(memory.moves[:, 0])))
        move, change = pair(jnp.int32(0))
        if memory.preconditioner is None:
            solved, first_scale = change, 1 / jnp.maximum(jnp.abs(grad).max(), eps(grad) ** 4)
        else:
            vector, solved = memory.preconditioner.apply(problem, jnp.stack([vector, change]))
            first_scale = jnp.ones((), grad.dtype)
        scale = jnp.where(pairs > 0, move @ change / (change @ solved), first_scale) if K("GAMMA", 1) else K("G", 1.)
        return lax.fori_loop(0, pairs, forward, scale * vector)
