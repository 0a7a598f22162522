"""The traced way to solve: `argmin` works under `jit`, `vmap` and `grad`."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.packing import pack
from jaxml.core.programs import Program
from jaxml.core.pytree import PyTree
from jaxml.objective import Objective
from jaxml.penalties.base import Sum
from jaxml.solvers import duality
from jaxml.solvers.choice import plan
from jaxml.solvers.driver import Job, Run, Stage, advance, start
from jaxml.solvers.implicit import constant, with_derivative
from jaxml.solvers.nonsmooth.augmented_lagrangian import AugmentedLagrangian
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import Solver, takes_minibatches
from jaxml.solvers.status import Status
from jaxml.solvers.verdict import certify, estimate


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
    penalty: Callable[[PyTree], Array] | None = None,
    solver: Solver | None = None,
    tol: Any = None,
    max_steps: Any = None,
) -> Solution:
    """Minimise `fun(params, *args)` from `init`. For an `Objective`, args are X, y and the weights.

    `penalty` is added to `fun`: it is how a plain function gets `L1` or `Bounds`. `solver`, `tol`
    and `max_steps` are as in `fit`. Derivatives of the result are implicit: they come from the
    optimum, not from the steps that led there.

    >>> solution = argmin(lambda p, a: (p - a) ** 2, 0.0, 3.0)
    >>> round(float(solution.params), 5), bool(solution.converged)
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
        if penalty is not None:
            total = penalty if fun.penalty is None else Sum(fun.penalty, penalty)
            fun = Objective(fun.model, fun.loss, total)
        problem = Problem.of(fun, init, *jax.tree.map(jnp.asarray, (*args, None, None)[:3]))
    else:
        problem = Problem.of_function(fun, init, args, penalty)
    return _solve(plan(problem, solver, tol, max_steps), init)


@functools.partial(Program, nests=True)
def _solve(job: Job, init: PyTree) -> Solution:
    def find(first: Array) -> PyTree:
        run = _run(job, first)
        return run.state.point.params, run.code, run.steps, run.gap, run.reference, run.state.memory

    params, status, steps, gap, reference, memory = constant(find, pack(init))
    smooth = replace(job.problem, reference=reference)
    if isinstance(job.solver, AugmentedLagrangian):
        smooth = job.solver.limit(smooth, memory)
    params = with_derivative(smooth, params, is_polished=smooth.is_small)
    value = job.problem.value(params)
    return Solution(job.problem.unpack(params), value, status.astype(int), steps.astype(int), gap)


def _run(job: Job, params: Array) -> Run:
    """All stages as one traced program."""

    def resume(run: Run) -> Run:
        run, _ = advance(job, run, job.rule.max_steps)
        if duality.may_certify(job.problem) and not takes_minibatches(job.solver):
            run = lax.cond(run.code == Stage.CERTIFY, certify, lambda _, run: run, job, run)
        # Unlike `cond`, a loop skips the work under `vmap` too, when no member needs it.
        return lax.while_loop(lambda r: r.code == Stage.ESTIMATE, lambda r: estimate(job, r), run)

    return lax.while_loop(lambda run: run.code >= Stage.ADVANCE, resume, start(job, params))
