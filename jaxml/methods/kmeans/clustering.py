"""From first centres to last: by Lloyd's (1982) steps, or by Sculley's (2010) minibatches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.programs import small_program
from jaxml.core.rows import Rows
from jaxml.methods.kmeans.assignment import Assignment, assign
from jaxml.methods.kmeans.points import Points, assigned
from jaxml.methods.kmeans.skipping import skip_ahead

_BURST_PRODUCTS = 2**33
_BATCHES_A_BURST = 32


class Clustering(NamedTuple):
    centres: np.ndarray
    #: Each row's nearest centre, the weight of each centre's rows, and J.
    labels: np.ndarray
    totals: np.ndarray
    inertia: float
    steps: int
    converged: bool


def lloyd(points: Points, centres: np.ndarray, tol: float, most: int, random: Any) -> Clustering:
    """Until no row changes its centre, or the centres' squared moves add up to no more than `tol`
    times the variance. A centre that loses all its rows is seeded again."""
    enough = points.dtype.type(tol * points.variance if tol else 0)
    burst = max(_BURST_PRODUCTS // (points.count * points.width * (points.clusters + 16)), 1)
    steps, has_spare_rows = 0, True
    while True:
        centres, labels, taken, is_over = skip_ahead(points.rows, centres, enough, most - steps)
        steps, found = steps + taken, assigned(points.rows, centres, labels)
        while not is_over and steps < most and not (has_spare_rows and _has_empty(found)):
            limit = min(burst, most - steps)
            centres, found, *more = _advance(
                points.rows, centres, found, enough, limit, has_spare_rows
            )
            steps, is_over = steps + int(more[0]), bool(more[1])
        if steps == most or not (has_spare_rows and _has_empty(found)):
            return _result(points, centres, found, steps, is_over)
        centres, steps = _refilled(points, centres, found, random), steps + 1
        has_spare_rows = not _has_empty(assigned(points.rows, centres))


def _has_empty(found: Assignment) -> bool:
    return not np.asarray(found.tally.totals).all()


def _refilled(points: Points, centres: Any, found: Assignment, random: Any) -> np.ndarray:
    tally = jax.tree.map(np.asarray, found.tally)
    centres, is_used = np.array(centres), tally.totals > 0
    kept = centres[is_used] + tally.residuals[is_used] / tally.totals[is_used, None]
    centres[np.argsort(~is_used, kind="stable")] = points.seeded(random, kept)
    return centres


@small_program()
def _advance(
    rows: Rows, centres: Array, found: Assignment, enough: Array, most: Array, stop_at_empty: Array
) -> tuple[Any, ...]:
    def goes_on(carry: Any) -> Array:
        _, found, steps, is_over = carry
        return (steps < most) & ~is_over & (~stop_at_empty | found.tally.totals.all())

    def step(carry: Any) -> Any:
        centres, old, steps, _ = carry
        moves = old.tally.moves(old.tally.totals)
        new = assign(rows, centres + moves)
        is_over = (jnp.sum(moves**2) <= enough) | (new.labels == old.labels).all()
        return centres + moves, new, steps + 1, is_over

    return lax.while_loop(goes_on, step, (centres, found, 0, False))


def minibatches(
    points: Points, centres: np.ndarray, size: int, epochs: int, patience: float, random: Any
) -> Clustering:
    """Until a running mean of the batches' inertia has not fallen for `patience` batches."""
    size, totals = min(size, points.count), np.zeros(len(centres), points.dtype)
    most, share = -(-epochs * points.count // size), min(2 * size / points.count, 0.5)
    steps, mean, least, idle = 0, np.nan, np.inf, 0
    while steps < most and idle < patience:
        index = (random.uniform(size=(_BATCHES_A_BURST, size)) * points.count).astype(np.int32)
        centres, totals, inertias = _minibatches(points.rows, centres, totals, index)
        for inertia in np.asarray(inertias):
            mean = inertia if np.isnan(mean) else mean + share * (inertia - mean)
            least, idle = min(mean, least), 0 if mean < least else idle + 1
        steps += _BATCHES_A_BURST
    found = assigned(points.rows, centres)
    if _has_empty(found):
        centres = _refilled(points, centres, found, random)
        found = assigned(points.rows, centres)
    epochs = min(-(-steps * size // points.count), epochs)
    return _result(points, centres, found, epochs, idle >= patience)


@small_program()
def _minibatches(rows: Rows, centres: Array, totals: Array, index: Array) -> tuple[Array, ...]:
    def step(carry: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], Array]:
        x, _, weight = rows.take(index)
        moved = _absorb(Rows(x, None, weight, None, len(x), len(x)), *carry)
        return moved[:2], moved[2]

    (centres, totals), inertias = lax.scan(step, (centres, totals), index)
    return centres, totals, inertias


def _absorb(rows: Rows, centres: Array, totals: Array) -> tuple[Array, Array, Array]:
    """Each centre stays the mean of all the rows that it has been given."""
    tally = assign(rows, centres).tally
    totals, weight = totals + tally.totals, tally.totals.sum()
    return centres + tally.moves(totals), totals, tally.inertia / jnp.where(weight > 0, weight, 1)


_absorbed = small_program()(_absorb)


def settled(points: Points, centres: np.ndarray, totals: np.ndarray) -> Clustering:
    """After one minibatch of all these points. `totals` has the weight of the earlier ones."""
    centres, totals, _ = _absorbed(points.rows, centres, totals)
    found = _result(points, centres, assigned(points.rows, centres), 1, False)
    return found._replace(totals=np.array(totals))


def _result(points: Points, centres: Any, found: Assignment, *progress: Any) -> Clustering:
    labels = points.rows.collected(found.labels)[: points.count].copy()
    inertia = float(found.tally.inertia)
    if not np.isfinite(inertia):
        raise ValueError(f"the squared distances are not finite in {points.dtype}: scale X")
    return Clustering(np.array(centres), labels, np.array(found.tally.totals), inertia, *progress)
