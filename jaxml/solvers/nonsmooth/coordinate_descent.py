"""The minimum of a convex quadratic plus l1·|w| within bounds, with no pass over the data.

Coordinate descent soon finds which entries are free, but crawls where columns are correlated.
So it alternates with exact solves for the free entries, which end it in finitely many rounds.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import damped_cholesky, diagonal, eps, equilibrate, solve_factored
from jaxml.penalties.base import Terms

_SWEEPS = 2
_MOST_ROUNDS = 60


class _Round(NamedTuple):
    point: Array
    grad: Array  # of the quadratic
    is_settled: Array  # the free entries are at their optimum
    is_safe: Array  # and their matrix is far from singular
    gain: Array
    is_worthwhile: Array
    number: Array


def minimise_quadratic(
    matrix: Array, grad: Array, start: Array, terms: Terms, enough: float = 0
) -> tuple[Array, Array, Array]:
    """The minimiser, given the gradient at `start`; whether it was reached; and whether the matrix
    of its free entries is far from singular.

    A round that adds under `enough` of the gain ends the search early.
    """
    curvature = diagonal(matrix)

    def can_enter(at: _Round) -> Array:
        rounding = 16 * eps(grad) * (jnp.abs(grad) + terms.l1)
        return ~terms.is_free(at.point) & (terms.pull(at.point, at.grad) > rounding)

    def improve(at: _Round) -> _Round:
        # After a solve that was cut short, what it dropped must not come straight back.
        may_enter = at.is_settled | (at.number < 3)

        def sweep(_: Array, at: _Round) -> _Round:
            chosen = terms.is_free(at.point) | (may_enter & can_enter(at))
            point, grad = _sweep(matrix, curvature, terms, at.point, at.grad, chosen)
            return at._replace(point=point, grad=grad)

        at = lax.fori_loop(0, _SWEEPS, sweep, at)
        point, is_settled, is_safe = _solve_free(matrix, terms, at.point, at.grad)
        moved = grad + matrix @ (point - start)
        gain = (start - point) @ (grad + moved) / 2 + terms.l1 @ (jnp.abs(start) - jnp.abs(point))
        is_worthwhile = gain - at.gain > enough * gain if enough else jnp.isfinite(gain)
        return _Round(point, moved, is_settled, is_safe, gain, is_worthwhile, at.number + 1)

    def is_solved(at: _Round) -> Array:
        return at.is_settled & ~can_enter(at).any()

    no = jnp.array(False)
    end = lax.while_loop(
        lambda at: ~is_solved(at) & (at.number < _MOST_ROUNDS) & at.is_worthwhile,
        improve,
        _Round(start, grad, no, no, jnp.zeros_like(grad[0]), ~no, jnp.int32(0)),
    )
    return end.point, is_solved(end), end.is_safe


def _sweep(
    matrix: Array, curvature: Array, terms: Terms, point: Array, grad: Array, chosen: Array
) -> tuple[Array, Array]:
    order = _first(chosen)
    # An entry without curvature takes a very long step, but a finite one.
    step = 1 / jnp.maximum(curvature, jnp.finfo(curvature.dtype).tiny ** 0.5)
    table = jnp.stack([point, step, *terms], axis=1)

    def update(place: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (moved, grad), entry = carry, order[place]
        old, step, *own = table[entry]
        new = Terms(*own).prox(old - step * grad[entry], step)
        return moved.at[entry].set(new), grad + (new - old) * matrix[entry]

    return lax.fori_loop(0, chosen.sum(dtype=jnp.int32), update, (point, grad))


def _solve_free(
    matrix: Array, terms: Terms, point: Array, grad: Array
) -> tuple[Array, Array, Array]:
    """Move the free entries toward their optimum, holding each that meets a kink or a bound."""
    is_free = terms.is_free(point) & (diagonal(matrix) > 0)
    slope = jnp.where(is_free, grad + terms.l1 * jnp.sign(point), 0)
    sizes = [len(point) // part for part in (4, 2) if len(point) // part >= 64] + [len(point)]
    solvers = [functools.partial(_solve_within, size) for size in sizes]
    smallest = jnp.sum(is_free.sum() > jnp.array(sizes))
    direction, is_safe = lax.switch(smallest, solvers, matrix, -slope, is_free)

    lower = jnp.where((terms.l1 > 0) & (point > 0), jnp.maximum(terms.lower, 0), terms.lower)
    upper = jnp.where((terms.l1 > 0) & (point < 0), jnp.minimum(terms.upper, 0), terms.upper)
    wall = jnp.where(direction > 0, upper, lower)
    reach = jnp.where(direction != 0, (wall - point) / direction, jnp.inf)
    first = jnp.minimum(reach.min(), 1)
    lengths = first ** jnp.array([0, 0.1, 0.25, 0.5, 0.75], point.dtype)
    lengths = jnp.append(lengths, first)[:, None]
    trials = jnp.where(reach <= lengths, wall, jnp.clip(point + lengths * direction, lower, upper))
    moves = trials - point
    changes = jnp.sum(moves * (slope + moves @ matrix / 2), axis=1)
    return trials[jnp.nanargmin(changes)], first == 1, is_safe


def _solve_within(size: int, matrix: Array, target: Array, is_free: Array) -> tuple[Array, Array]:
    """Solve for the free entries, of which there are at most `size`."""
    index = _first(is_free)[:size]
    is_real = jnp.arange(size) < is_free.sum()
    block = jnp.where(is_real & is_real[:, None], matrix[index][:, index], 0)
    scaled, scale = equilibrate(block + jnp.diag(~is_real))
    factor, _ = damped_cholesky(scaled)
    solved = scale * solve_factored(factor, scale * jnp.where(is_real, target[index], 0))
    return jnp.zeros_like(target).at[index].add(solved), diagonal(factor).min() > eps(scale) ** 0.25


def _first(chosen: Array) -> Array:
    """The places of the chosen entries, and then zeros."""
    place = jnp.where(chosen, jnp.cumsum(chosen, dtype=jnp.int32) - 1, len(chosen))
    entries = jnp.arange(len(chosen), dtype=jnp.int32)
    return jnp.zeros_like(entries).at[place].set(entries, mode="drop")
