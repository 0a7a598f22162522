"""The traced way to solve: `argmin` works under `jit`, `vmap` and `grad`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.packing import pack
from jaxml.core.pytree import PyTree
from jaxml.objective import Objective
from jaxml.solvers import driver
from jaxml.solvers.choice import choose
from jaxml.solvers.implicit import solve_hessian
from jaxml.solvers.problem import Problem
from jaxml.solvers.rule import Rule
from jaxml.solvers.state import Solver
from jaxml.solvers.status import Status
from jaxml.solvers.structure import Function, Structure


class Solution(NamedTuple):
    params: PyTree
    #: J at `params`.
    value: Array
    #: A `Status`, as an integer array.
    status: Array
    steps: Array
    #: An upper bound or a cautious estimate of J − J*; infinite where none is known.
    gap: Array

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED


def argmin(
    fun: Objective | Callable[..., Array],
    init: PyTree,
    *args: PyTree,
    solver: Solver | None = None,
    tol: Any = None,
    max_steps: Any = None,
) -> Solution:
    """Minimise `fun(params, *args)` from `init`. For an `Objective`, args are X, y and the weights.

    `solver`, `tol` and `max_steps` are as in `fit`. Derivatives of the result are implicit: they
    come from the optimum, not from the steps that led there.

    >>> solution = argmin(lambda p, a: (p - a) ** 2, 0.0, 3.0)
    >>> float(solution.params), bool(solution.converged)
    (3.0, True)
    """
    init = jax.tree.map(jnp.asarray, init)
    if not jax.tree.leaves(init):
        raise ValueError("init holds no parameters")
    dtype = jnp.result_type(*jax.tree.leaves(init), float)
    init = jax.tree.map(lambda leaf: leaf.astype(dtype), init)
    if isinstance(fun, Objective):
        if not 1 <= len(args) <= 3:
            raise TypeError("an Objective takes X, then optionally y and sample_weight")
        problem = Problem.of(fun, init, *jax.tree.map(jnp.asarray, (*args, None, None)[:3]))
    else:
        function = Function(fun, args)
        problem = Problem(function, None, Structure.of(function, init))
    solver = choose(problem, solver)
    return _solve(driver.Job(problem, solver, Rule.of(problem, solver, tol, max_steps)), init)


@jax.jit
def _solve(job: driver.Job, init: PyTree) -> Solution:
    problem = job.problem

    def find(_: Any, start: Array) -> tuple[Array, Array]:
        run = driver.solve(job, start)
        # As floats, since `custom_root` cannot differentiate past integers.
        return run.state.point.params, jnp.array([run.code, run.steps, run.gap], start.dtype)

    with jax.default_matmul_precision("highest"):
        params, report = lax.custom_root(
            lambda params: problem.evaluate(params).grad,
            lax.stop_gradient(pack(init)),
            find,
            solve_hessian,
            has_aux=True,
        )
        value = problem.value(params)
    status, steps, gap = lax.stop_gradient(report)
    return Solution(problem.unpack(params), value, status.astype(int), steps.astype(int), gap)
