"""Line searches that still work where J is lost in rounding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.packing import select
from jaxml.solvers.problem import Point, Problem

MOST_TRIALS = 30
_FLATNESS = 0.9


class Found(NamedTuple):
    point: Point
    #: The multiple of the direction that was taken: 0 if no lower point was found.
    length: Array
    passes: Array


class _Search(NamedTuple):
    best: Point
    low: Array  # (length, J, slope) at `best`
    high: Array  # the same at the bracket's far end
    length: Array
    trials: Any


def line_search(
    problem: Problem, start: Point, direction: Array, length: Any = 1.0, trials: Any = MOST_TRIALS
) -> Found:
    """Find a lower point where the slope has shrunk to 0.9 times the first.

    Near an optimum, differences of J drown in rounding long before slopes do. There the slopes
    alone decide, as in Hager and Zhang's (2005) approximate Wolfe conditions.
    """
    first_slope = start.grad @ direction
    slack = problem.slack(start.value)

    def attempt(search: _Search) -> _Search:
        length = search.length
        point = problem.evaluate(start.params + length * direction)
        slope = point.grad @ direction
        promised, rise = -length * first_slope, point.value - start.value
        unresolved = (promised <= slack) & (rise <= slack)
        fell = (rise <= -1e-4 * promised) & (point.value <= search.low[1] + slack)
        usable = (fell | unresolved) & jnp.isfinite(slope + point.value)
        done = usable & (jnp.abs(slope) <= -_FLATNESS * first_slope)
        is_low = done | (usable & (slope < 0))
        here = jnp.stack([length, point.value, slope])
        low, high = jnp.where(is_low, here, search.low), jnp.where(is_low, search.high, here)
        following = _next_length(low, high, first_slope, search.trials, slack)
        # A first trial may be too long by any factor, where the curvature has all but vanished.
        plausible = 10 * problem.size(start.value) / jnp.abs(first_slope)
        following = jnp.where(low[0] == 0, jnp.minimum(following, plausible), following)
        best = select(is_low, point, search.best)
        return _Search(best, low, high, jnp.where(done, 0, following), search.trials + 1)

    def unfinished(search: _Search) -> Array:
        inside = (search.low[0] < search.length) & (search.length < search.high[0])
        return inside & (search.trials < trials)

    dtype = start.value.dtype
    low = jnp.stack([jnp.zeros((), dtype), start.value, first_slope])
    search = _Search(start, low, jnp.full(3, jnp.inf, dtype), jnp.asarray(length, dtype), 0)
    search = lax.while_loop(unfinished, attempt, search)
    return Found(search.best, search.low[0], search.trials)


def backtrack(problem: Problem, start: Point, path: Callable[[Array], Array]) -> Found:
    """Shorten a step along `path(length)` until J falls enough. Unlike slopes, that suits kinks."""
    blur = problem.kinks.blur(start.params, start.grad)

    def attempt(carry: tuple[Found, Array]) -> tuple[Found, Array]:
        found, length = carry
        point = problem.evaluate(path(length))
        slope, change = problem.slope(start, point.params), problem.change(start, point)
        has_fallen = change <= 1e-4 * jnp.minimum(slope, 0) + blur
        is_hopeless = (slope >= 0) & (slope <= problem.noise(start.value))
        share = jnp.clip(jnp.nan_to_num(0.5 * slope / (slope - change)), 0.1, 0.5)
        share = jnp.minimum(share, 10 * problem.size(start.value) / jnp.abs(slope))
        found = Found(select(has_fallen, point, start), has_fallen * length, found.passes + 1)
        return found, jnp.where(has_fallen | is_hopeless, 0, share * length)

    first = Found(start, jnp.zeros_like(start.value), jnp.int32(0)), jnp.ones_like(start.value)
    return lax.while_loop(lambda c: (c[1] > 0) & (c[0].passes < MOST_TRIALS), attempt, first)[0]


def _next_length(low: Array, high: Array, first_slope: Array, trials: Array, slack: Array) -> Array:
    """Interpolate within the bracket. Without one, move ever faster: no scale is assumed."""
    haste = jnp.exp2(jnp.minimum(3 + 2 * trials, 20).astype(low.dtype))
    by_slopes = low[2] / (low[2] - high[2])
    width = high[0] - low[0]
    by_values = -0.5 * low[2] * width / (high[1] - low[1] - low[2] * width)
    share = jnp.where(high[1] - low[1] > slack, by_values, by_slopes)
    least = jnp.where(low[0] == 0, 1 / haste, 0.2)
    share = jnp.where(share > 0, jnp.clip(share, least, 0.8), least)
    between = jnp.where(
        (low[0] > 0) & (high[0] > 16 * low[0]),
        jnp.sqrt(low[0]) * jnp.sqrt(high[0]),
        low[0] + share * width,
    )
    growth = jnp.where(low[2] > first_slope, first_slope / (first_slope - low[2]), haste)
    return jnp.where(jnp.isinf(high[0]), low[0] * jnp.clip(growth, 2, haste), between)
