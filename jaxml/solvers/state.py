"""The protocol between a solver and the driver."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import PyTree
from jaxml.solvers.problem import Point, Problem


class State(NamedTuple):
    """Where a solver stands. Only `point` is required."""

    point: Point
    #: Whatever the solver carries from step to step.
    memory: PyTree = None
    #: Passes over the data that the last step took.
    passes: Any = 1
    #: Whether the solver can find no lower point.
    stalled: Any = False
    #: A bound on J − J* that the solver vouches for, and the size of that bound's rounding error.
    gap: Any = jnp.inf
    rounding: Any = 0.0
    #: What the step stood to gain, where its move does not show that.
    progress: Any = 0.0

    def typed(self) -> "State":
        """With fixed dtypes, as a loop's carry needs."""
        real = self.point.params.dtype
        kinds: tuple[Any, ...] = (real, bool, real, real, real)
        return State(*self[:2], *map(jnp.asarray, self[2:], kinds))


class Solver(Protocol):
    """Both methods are traced. `params` is one vector, which `problem.unpack` makes a pytree.

    A solver may also have `misfit(problem)`, which says why it cannot solve a problem, or gives
    None. Without that it is for smooth problems alone.
    """

    def init(self, problem: Problem, params: Array) -> State: ...

    def step(self, problem: Problem, state: State) -> State: ...


def takes_minibatches(solver: Solver | None) -> bool:
    """Such a solver's step is an epoch, its J is an estimate, and it gets no verdict."""
    return getattr(solver, "batch_size", None) is not None
