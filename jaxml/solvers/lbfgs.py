"""Limited-memory BFGS."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import diagonal, eps
from jaxml.core.pytree import pytree, static
from jaxml.core.settings import check_count
from jaxml.solvers.line_search import line_search
from jaxml.solvers.preconditioning import Preconditioner
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import State


class _Memory(NamedTuple):
    moves: Array  # a ring of the latest changes of the parameters
    changes: Array  # and of the gradient
    products: Array  # of each move with its own change and the later ones
    stored: Array  # pairs stored since the last reset
    preconditioner: Preconditioner | None


@pytree
class LBFGS:
    """Quasi-Newton steps from the last `memory` changes of the gradient (Liu and Nocedal, 1989).

    Where the model is linear in its parameters, the first guess at the Hessian comes from a sample
    of the rows, which takes units and correlations out. `precondition=False` is the textbook's.
    """

    memory: int = static(default=20)
    precondition: bool = static(default=True)

    def __post_init__(self) -> None:
        check_count("memory", self.memory)

    def init(self, problem: Problem, params: Array) -> State:
        ring = jnp.zeros((self.memory, len(params)), params.dtype)
        has_structure = self.precondition and problem.structure.layout is not None
        preconditioner = Preconditioner.empty(problem) if has_structure else None
        products = jnp.zeros((self.memory, self.memory), params.dtype)
        memory = _Memory(ring, ring, products, jnp.int32(0), preconditioner)
        return State(problem.evaluate(params), memory)

    def step(self, problem: Problem, state: State) -> State:
        point, memory, passes = state.point, state.memory, jnp.int32(0)
        if memory.preconditioner is not None:
            preconditioner, passes = memory.preconditioner.refresh(problem, point)
            # Pairs from before a rebuild tell of a curvature that has since changed.
            stored = jnp.where(passes > 0, 0, memory.stored)
            memory = memory._replace(preconditioner=preconditioner, stored=stored)
            passes += preconditioner.passes_to_apply(problem)
        found = line_search(problem, point, -self._solve(problem, memory, point.grad))

        move, change = found.point.params - point.params, found.point.grad - point.grad
        is_curved = move @ change > eps(move) * jnp.abs(move @ point.grad)
        slot, failed = memory.stored % self.memory, found.length == 0
        moves = memory.moves.at[slot].set(move)
        after = memory._replace(
            moves=moves,
            products=memory.products.at[:, slot].set(moves @ change),
            changes=memory.changes.at[slot].set(change),
            stored=jnp.where(is_curved, memory.stored + 1, 0),
        )
        return State(found.point, after, passes + found.passes, failed & (memory.stored == 0))

    def _solve(self, problem: Problem, memory: _Memory, grad: Array) -> Array:
        """The estimate of H⁻¹, times the gradient.

        Each loop of the two-loop recursion is one triangular solve. A GPU would wait for the host
        at every turn of a loop.
        """
        ages = jnp.arange(self.memory)
        slots = (memory.stored - 1 - ages) % self.memory  # of each age, and the age of each slot
        is_kept = ages < memory.stored
        products = memory.products[slots][:, slots]
        products = jnp.where(is_kept & is_kept[:, None], products, ages == ages[:, None])

        def solved(per_slot: Array, trans: str) -> Array:
            target = jnp.where(is_kept, per_slot[slots], 0)
            return jax.scipy.linalg.solve_triangular(products, target, trans, lower=True)[slots]

        shares = solved(memory.moves @ grad, "N")
        vector = _first_guess(problem, memory, grad - shares @ memory.changes)
        missing = diagonal(products)[slots] * shares - memory.changes @ vector
        return vector + solved(missing, "T") @ memory.moves


def _first_guess(problem: Problem, memory: _Memory, vector: Array) -> Array:
    """The preconditioner times a vector, scaled to the last pair's curvature if it needs that."""
    preconditioner, last = memory.preconditioner, (memory.stored - 1) % len(memory.moves)
    move, change = memory.moves[last], memory.changes[last]
    if preconditioner is None:
        solved, blind = change, 1 / jnp.maximum(jnp.abs(vector).max(), eps(vector) ** 4)
    else:
        vector = preconditioner.apply(problem, vector)
        if preconditioner.is_to_scale(problem):
            return vector
        solved, blind = preconditioner.apply(problem, change), jnp.ones((), vector.dtype)
    return jnp.where(memory.stored > 0, move @ change / (change @ solved), blind) * vector
