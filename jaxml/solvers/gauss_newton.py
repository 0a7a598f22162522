"""Gauss-Newton steps with Levenberg-Marquardt damping."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import diagonal, eps, solve_definite
from jaxml.core.packing import select
from jaxml.core.pytree import pytree
from jaxml.solvers.curvature import gauss_newton
from jaxml.solvers.nonsmooth.coordinate_descent import minimise_quadratic
from jaxml.solvers.problem import MOST_DENSE, Problem
from jaxml.solvers.state import State


class _Memory(NamedTuple):
    damping: Array
    growth: Array  # of the damping, at the next failure
    units: Array  # each parameter's largest curvature so far


@pytree
class GaussNewton:
    """Newton's method without the model's own curvature, for least squares and other convex losses.

    The damping follows Nielsen (1999), in the units of Moré (1978). A step that fails to lower J
    stays where it is, and raises the damping. It takes `L1` and `Bounds` too.
    """

    max_steps = 10_000
    patience = 4

    def misfit(self, problem: Problem) -> str | None:
        if problem.rows is None:
            return "needs an Objective, with a model and a loss"
        if problem.structure.size > MOST_DENSE:
            return f"forms a matrix, and takes up to {MOST_DENSE} parameters"
        return problem.roughness(allowed=problem.kinks.are_entrywise)

    def init(self, problem: Problem, params: Array) -> State:
        one = jnp.ones((), params.dtype)
        return State(problem.evaluate(params), _Memory(one, 2 * one, jnp.zeros_like(params)))

    def step(self, problem: Problem, state: State) -> State:
        point, (damping, growth, units) = state.point, state.memory
        matrix = gauss_newton(problem, point.params)
        units = jnp.maximum(units, diagonal(matrix))
        damped = matrix + jnp.diag(damping * jnp.where(units > 0, units, 1))
        if problem.kinks:
            terms = problem.kinks.terms(point.params)
            params = minimise_quadratic(damped, point.grad, point.params, terms)[0]
        else:
            params = point.params - solve_definite(damped, point.grad)

        trial, move = problem.evaluate(params), params - point.params
        promised = -problem.slope(point, params) - move @ matrix @ move / 2
        share = -problem.change(point, trial) / promised
        is_better = (share > 1e-4) & (promised > 0)
        damping *= jnp.where(is_better, jnp.maximum(1 / 3, 1 - (2 * share - 1) ** 3), growth)
        memory = _Memory(
            jnp.maximum(damping, eps(damping) ** 2), jnp.where(is_better, 2, 2 * growth), units
        )
        stalled = (move == 0).all() | jnp.isinf(damping)
        progress = jnp.where(jnp.isfinite(promised), jnp.abs(promised), jnp.inf)
        return State(select(is_better, trial, point), memory, 2, stalled, progress=progress)
