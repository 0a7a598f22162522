"""k-means' J as an `Objective`, and Lloyd's algorithm as a solver of it, for `jaxml.compare`.

>>> import jaxml
>>> X, init = [[0.0], [2.0], [10.0]], {"centres": [[0.0], [9.0]]}
>>> jaxml.fit(objective, X, init=init, solver=Lloyd()).params["centres"].ravel().tolist()
[1.0, 10.0]
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.pytree import PyTree, pytree
from jaxml.methods.kmeans.assignment import assign
from jaxml.objective import Objective
from jaxml.solvers import Problem, State


def nearest_centre(params: PyTree, x: Array) -> Array:
    centres = params["centres"]
    return centres[jnp.argmin(lax.stop_gradient(jnp.sum((centres - x) ** 2, axis=1)))]


def squared_distance(centre: Array, x: Array) -> Array:
    return jnp.sum((x - centre) ** 2)


objective = Objective(nearest_centre, squared_distance)


@pytree
class Lloyd:
    """Moves each centre to the mean of its rows."""

    def init(self, problem: Problem, params: Array) -> State:
        return State(problem.evaluate(params))

    def step(self, problem: Problem, state: State) -> State:
        params = state.point.params
        tally = assign(problem.rows, problem.unpack(params)["centres"]).tally
        moved = params + tally.moves(tally.totals).ravel()
        return State(problem.evaluate(moved), passes=2, stalled=(moved == params).all())

    def misfit(self, problem: Problem) -> str | None:
        is_own = problem.rows is not None and problem.objective == objective and not problem.kinks
        return None if is_own else "is for kmeans.objective alone"
