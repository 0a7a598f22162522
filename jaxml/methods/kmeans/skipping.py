"""Quicker steps of Lloyd's on a CPU: most read only the rows that might change their centre."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.programs import small_program
from jaxml.core.rows import Rows
from jaxml.fitting.blas import single_threaded_blas
from jaxml.methods import distances
from jaxml.methods.kmeans.assignment import add_by_label, are_confusable, assign
from jaxml.methods.kmeans.bounds import Margins, Projected

_LEAST_WORK = 2**24  # of a plain step, in products, for which two more programs are worth compiling
_CHUNK_BYTES = 2**21


class Skipped(NamedTuple):
    centres: Any
    #: None if they are not known.
    labels: Array | None = None
    steps: int = 0
    is_slow: bool = False


def skip_ahead(rows: Rows, centres: np.ndarray, enough: float, most: int) -> Skipped:
    """Up to `most` steps, while bounds pay, and until the centres' squared moves are `enough`.
    Empty clusters, and the proof that no row would move, are left to plain steps."""
    count, width = centres.shape
    is_small = rows.count * (count + 8) * (width + 8) < _LEAST_WORK or rows.count < 4096
    if is_small or most < 5 or count == 1 or rows.shards or jax.default_backend() != "cpu":
        return Skipped(centres)
    if width <= 32 <= count <= 1024:
        return _roughly(rows, centres, enough, most)
    # The bounds must take less room than X.
    kind = Projected if width >= max(128, count) else Margins
    with single_threaded_blas():
        at, has_empty = jax.block_until_ready(_first_step(rows, centres, kind))
    if has_empty:
        return Skipped(centres)
    is_slow, steps = False, 1
    while True:
        at, report = _step(rows, at)
        centres, shift, measured, changed, is_unsafe = jax.device_get(report)
        if is_unsafe:
            return Skipped(centres, None, steps)
        is_wasteful = steps > 8 and measured > 0.7 * rows.count
        if is_slow or steps == most or not changed or np.isnan(shift) or is_wasteful:
            return Skipped(centres, at.labels, steps, is_slow)
        is_slow, steps = shift <= enough, steps + 1


def _roughly(rows: Rows, centres: Any, enough: float, most: int) -> Skipped:
    """For narrow rows and many centres, a rough search of all costs less than bounds do."""
    labels = jnp.full(rows.count, -1, jnp.int32)
    for steps in range(most):
        moved, labels, report = _rough_step(rows, centres, labels)
        shift, goes_on = jax.device_get(report)
        if not goes_on:
            return Skipped(centres, None, steps)
        centres = moved
        if shift <= enough:
            return Skipped(centres, None, steps + 1, True)
    return Skipped(centres, None, most)


@small_program()
def _rough_step(rows: Rows, centres: Array, before: Array) -> tuple[Any, ...]:
    tally, labels, _ = assign(rows, centres, roughly=True)
    moves, goes_on = tally.moves(tally.totals), (labels != before).any() & tally.totals.all()
    return centres + moves, labels, (jnp.sum(moves**2), goes_on)


class _State(NamedTuple):
    origin: Array
    #: About the origin.
    centres: Array
    sums: Array
    labels: Array
    bounds: Any


@small_program(static_argnums=2)
def _first_step(rows: Rows, centres: Array, kind: Any) -> tuple[_State, Array]:
    tally, labels, _ = assign(rows, centres)
    centres = centres + tally.moves(tally.totals)
    origin = tally.totals @ centres / tally.totals.sum()
    centres, sums = centres - origin, (centres - origin) * tally.totals[:, None]
    state = _State(origin, centres, sums, labels, kind.start(rows, origin, centres))
    return state, ~tally.totals.all()


@small_program(donate_argnums=1)
def _step(rows: Rows, at: _State) -> tuple[_State, tuple[Array, ...]]:
    """Also reports the centres to which the new labels belong, the sum of their squared moves, how
    many rows were read and changed, and whether rounding could have confused two centres."""
    origin, centres, _, before, bounds = at
    size = int(np.clip(_CHUNK_BYTES // (sum(centres.shape) * centres.itemsize), 64, 4096))
    doubted = bounds.doubted(centres, before)
    (queue,) = jnp.nonzero(doubted, size=rows.count + size, fill_value=rows.count)

    def measure(chunk: Array, at: _State) -> _State:
        index = lax.dynamic_slice_in_dim(queue, chunk * size, size)
        batch = rows.take(jnp.minimum(index, rows.count - 1))
        X = batch.x - origin
        scores = distances.scores(X, centres)
        new, old = lax.argmin(scores, 1, jnp.int32), at.labels[index]
        moved = jnp.where((new != old) & (index < rows.count), batch.weight, 0).astype(X.dtype)
        return at._replace(
            sums=add_by_label(at.sums, X, (new, moved), (old, -moved)),
            labels=at.labels.at[index].set(new),
            bounds=at.bounds.measured(centres, index, X, scores, new),
        )

    at = lax.fori_loop(0, -(-doubted.sum() // size), measure, at)
    weight = jnp.ones(rows.count, centres.dtype) if rows.weight is None else rows.weight
    totals = jax.ops.segment_sum(weight, at.labels, len(centres))[:, None]
    moves = jnp.where(totals > 0, at.sums / totals - centres, jnp.nan)
    report = jnp.sum(moves**2), doubted.sum(), jnp.sum(at.labels != before), are_confusable(centres)
    at = at._replace(centres=centres + moves, bounds=at.bounds.moved(moves, at.labels))
    return at, (centres + origin, *report)
