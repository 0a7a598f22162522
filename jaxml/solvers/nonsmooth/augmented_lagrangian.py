"""The method of multipliers, for losses made of two straight pieces."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps
from jaxml.core.pytree import PyTree, pytree
from jaxml.core.rows import Batch
from jaxml.losses import Loss, PiecewiseLinear
from jaxml.objective import Objective
from jaxml.solvers.newton import Newton
from jaxml.solvers.nonsmooth.proximal_newton import ProximalNewton
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State

_NARROWING = 0.2


@pytree
class _Rounded(Loss):
    """The largest of s·(f − knot) − ½·width·(s − multiplier)², over the loss's slopes s.

    That is smooth, and nowhere above the loss. With the right multipliers it has the same argmin.
    A constant is added, to keep it positive.
    """

    loss: PiecewiseLinear
    width: Any

    curved = False

    def __call__(self, output: Array, target: tuple[PyTree, Array]) -> Array:
        residual, slope, change, span = self.parts(output, target)
        return jnp.sum(slope * residual + self.width * (span**2 - change**2 / 2))

    def parts(self, output: Array, target: tuple[PyTree, Array]) -> tuple[Array, ...]:
        knot, low, high = self.loss.pieces(output, target[0])
        residual, multiplier = output - knot, target[1].reshape(jnp.shape(output))
        slope = multiplier + residual / self.width
        slope = jnp.where(slope < low, low, jnp.where(slope > high, high, slope))
        return residual, slope, slope - multiplier, high - low


class _Memory(NamedTuple):
    inner: State
    multipliers: Array  # row, output
    width: Array
    #: How far J lies above the rounded J.
    lift: Array


class _Tally(NamedTuple):
    """Weighted sums over the rows."""

    loss: Array
    lift: Array
    rounding: Array
    residuals: Array
    outputs: Array


@pytree
class AugmentedLagrangian:
    """For `Hinge`, `Quantile` and `Absolute`, with any penalty (Rockafellar, 1976).

    Newton steps minimise J with its kinks rounded. Then each row's multiplier moves its rounding
    to where it does no harm, and the rounding narrows. The rounded J is a lower bound on J.
    """

    patience = 40

    def misfit(self, problem: Problem) -> str | None:
        return None if problem.has_kinked_loss else "is for the losses Hinge, Quantile and Absolute"

    def init(self, problem: Problem, params: Array) -> State:
        multipliers = jnp.zeros((problem.count, problem.structure.outputs), params.dtype)
        tally, _ = _tally(rounded(problem, multipliers, 1), params)
        width = jnp.where(tally.residuals > 0, tally.residuals / problem.total_weight, 1)
        inner = _inner(problem).init(rounded(problem, multipliers, width), params).typed()
        point = inner.point._replace(value=problem.value(params))
        return State(point, _Memory(inner, multipliers, width, jnp.full_like(width, jnp.inf)), 3)

    def step(self, problem: Problem, state: State) -> State:
        inner, multipliers, width, _ = state.memory
        smooth = rounded(problem, multipliers, width)
        inner = _inner(problem).step(smooth, inner).typed()
        params, decrement = inner.point.params, inner.memory.decrement
        tally, slopes = _tally(smooth, params)
        value = tally.loss + problem.penalty(params) + problem.kinks.value(params)
        is_solved = inner.stalled | (jnp.minimum(inner.gap, 1e3 * decrement) <= 0.1 * tally.lift)
        is_final = tally.lift <= tally.rounding

        def move_on() -> _Memory:
            narrower = jnp.maximum(_NARROWING * width, _least_width(problem, tally))
            following = rounded(problem, slopes, narrower)
            fresh = inner._replace(point=following.evaluate(params), memory=inner.memory.reset())
            lift = _tally(following, params)[0].lift
            return _Memory(fresh, slopes, narrower, lift)

        memory = _Memory(inner, multipliers, width, tally.lift)
        return State(
            Point(params, value, inner.point.grad),
            lax.cond(is_solved & ~is_final, move_on, lambda: memory),
            passes=inner.passes + 1 + 2 * is_solved,
            stalled=inner.stalled & is_final,
            gap=tally.lift + inner.gap,
            rounding=tally.rounding + inner.rounding,
            progress=tally.lift + decrement,
        )

    def lower_bound(self, problem: Problem, state: State) -> tuple[Problem, Point, Array]:
        """The rounded problem, its point, and how far J lies above it there."""
        inner, multipliers, width, lift = state.memory
        return rounded(problem, multipliers, width), inner.point, lift

    def limit(self, problem: Problem, memory: _Memory) -> Problem:
        """A smooth problem with the same argmin and, as its rounding is narrow, its derivatives."""
        point = memory.inner.point
        tally, slopes = _tally(rounded(problem, memory.multipliers, memory.width), point.params)
        width = jnp.minimum(memory.width, 100 * _least_width(problem, tally))
        return rounded(problem, *lax.stop_gradient((slopes, width)))


def rounded(problem: Problem, multipliers: Array, width: Any) -> Problem:
    J = problem.objective
    objective = Objective(J.model, _Rounded(J.loss, width), J.penalty)
    return replace(problem, objective=objective, rows=problem.rows.beside(multipliers))


def _least_width(problem: Problem, tally: _Tally) -> Array:
    """Any narrower, and rounding in the outputs would decide the slopes."""
    unit = eps(tally.loss)
    return (unit**0.5 * tally.residuals + 100 * unit * tally.outputs) / problem.total_weight


def _inner(problem: Problem) -> Newton | ProximalNewton:
    if problem.kinks:
        return ProximalNewton()
    return Newton(dense=None if problem.has_quick_hessian else False)


def _tally(smooth: Problem, params: Array) -> tuple[_Tally, Array]:
    """The sums, and each row's slopes."""
    loss = smooth.objective.loss

    def of_row(x: PyTree, target: PyTree) -> tuple[_Tally, Array]:
        output = smooth.objective.output(smooth.unpack(params), x)
        residual, slope, change, span = loss.parts(output, target)
        _, low, high = loss.loss.pieces(output, target[0])
        true, size = jnp.where(residual > 0, high, low), jnp.abs(output) + jnp.abs(residual)
        lift = (true - slope) * residual + loss.width * change**2 / 2
        rounding = eps(params) * (true * residual + jnp.where(slope == true, 0, 4 * size * span))
        sums = map(jnp.sum, (true * residual, lift, rounding))
        means = jnp.abs(residual).mean(), jnp.abs(output).mean()
        return _Tally._make((*sums, *means)), jnp.ravel(slope)

    def of_batch(batch: Batch) -> tuple[_Tally, Array]:
        tally, slopes = jax.vmap(of_row)(batch.x, batch.y)
        return jax.tree.map(lambda column: jnp.sum(batch.weight * column), tally), slopes

    return smooth.rows.fold(of_batch, _Tally._make([jnp.zeros((), params.dtype)] * 5))
