"""Derivatives of an optimum, from the condition that it meets and not from the steps to it."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import Operator, conjugate_gradients, eps, equilibrate
from jaxml.core.precision import full_products
from jaxml.core.pytree import PyTree
from jaxml.solvers.curvature import hessian
from jaxml.solvers.nonsmooth.proximal_gradient import step_units
from jaxml.solvers.problem import MOST_DENSE, Problem
from jaxml.solvers.verdict import polished


def constant(function: Callable[[Array], PyTree], argument: Array) -> PyTree:
    """`function(argument)`, out of autodiff's sight, even where it closes over traced values."""
    traced, shape = jax.make_jaxpr(function, return_shape=True)(argument)
    results = jax.core.eval_jaxpr(traced.jaxpr, *lax.stop_gradient((traced.consts, argument)))
    return jax.tree.unflatten(jax.tree.structure(shape), results)


def with_derivative(problem: Problem, optimum: Array, is_polished: bool) -> Array:
    """The same numbers, with the derivative that the optimum has. Unused, that costs nothing."""
    # The derivative is only as accurate as the parameters, which a small gap leaves rough.
    exact = optimum if is_polished else constant(lambda p: polished(problem, p), optimum)
    root = _prox_root(problem, exact) if problem.kinks else _gradient_root(problem, exact)
    return _moving_with(optimum, root)


@jax.custom_jvp
def _moving_with(value: Array, leader: Array) -> Array:
    return value


_moving_with.defjvp(lambda values, tangents: (_moving_with(*values), tangents[1]))


def _gradient_root(problem: Problem, optimum: Array) -> Array:
    """∇J = 0."""

    def form() -> Array:
        return constant(lambda params: hessian(problem, params, exact=True), optimum)

    solve = functools.partial(solve_hessian, form=form)
    return lax.custom_root(lambda p: problem.evaluate(p).grad, optimum, lambda _, at: at, solve)


def _prox_root(problem: Problem, optimum: Array) -> Array:
    """params = prox(params − step·∇), in coordinates in which the step is 1."""

    def locate(params: Array) -> tuple[Array, Array]:
        step = step_units(problem, params)
        return step, params - step * problem.evaluate(params).grad

    step, source = constant(locate, optimum)
    scale = jnp.sqrt(step)

    def residual(scaled: Array) -> Array:
        params = optimum + scale * scaled
        return (
            params - problem.kinks.prox(params - step * problem.evaluate(params).grad, step)
        ) / scale

    along = functools.partial(problem.kinks.along, source, step)

    def solve(multiply: Operator, target: Array) -> Array:
        # With P the prox's derivative, the system is A = I − P + P·H, and A·P is symmetric.
        rest = solve_hessian(lambda v: multiply(along(v)), target - multiply(target))
        return target + along(rest)

    origin = 0 * optimum  # under `vmap`, it must be mapped as its derivative is
    return scale * lax.custom_root(residual, origin, lambda _, at: at, solve)


def solve_hessian(
    multiply: Operator, target: Array, form: Callable[[], Array] | None = None
) -> Array:
    """H⁻¹·target, given products with H, and perhaps a quicker way to `form` it.

    Directions that J ignores get no derivative.
    """

    def densely(multiply: Operator, target: Array) -> Array:
        identity = jnp.eye(len(target), dtype=target.dtype)
        scaled, scale = equilibrate(form() if form else lax.map(multiply, identity, batch_size=32))
        return scale * (
            jnp.linalg.pinv(scaled, 10 * eps(target), hermitian=True) @ (scale * target)
        )

    def iteratively(multiply: Operator, target: Array) -> Array:
        reduction = (100 * eps(target)) ** 2
        end, _ = conjugate_gradients(multiply, lambda v: v, target, reduction, 10 * len(target))
        return jnp.where(end.energy <= eps(target) * (target @ target), end.solution, jnp.nan)

    method = densely if len(target) <= MOST_DENSE else iteratively
    with full_products():
        return lax.custom_linear_solve(multiply, target, method, symmetric=True)
