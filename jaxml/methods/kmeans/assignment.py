"""Each row to its nearest centre, and what the rows then say of the centres."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxml.core.linalg import eps, noise
from jaxml.core.precision import precision
from jaxml.core.rows import Batch, Rows
from jaxml.fitting.prediction import map_batches
from jaxml.methods.distances import MOST_DIRECT, scores, squares_by_differences, squares_by_product

_MOST_ONE_HOT = 16  # centres for which a product is quicker than a scatter


class Tally(NamedTuple):
    """Sums over the rows of each centre. Residuals keep the digits that an offset would take."""

    totals: Array
    residuals: Array
    inertia: Array

    @classmethod
    def empty(cls, centres: Array) -> "Tally":
        return cls(jnp.zeros_like(centres[:, 0]), jnp.zeros_like(centres), centres[:0].sum())

    @classmethod
    def of(cls, centres: Array, batch: Batch, labels: Array) -> tuple["Tally", Array]:
        residuals = batch.x - centres[labels]
        weight = batch.weight.astype(centres.dtype)
        squares = jnp.sum(residuals**2, axis=1)
        totals = jax.ops.segment_sum(weight, labels, len(centres))
        sums = add_by_label(jnp.zeros_like(centres), residuals, (labels, weight))
        return cls(totals, sums, weight @ squares), squares

    def moves(self, totals: Array) -> Array:
        return self.residuals / jnp.where(totals > 0, totals, 1)[:, None]


def add_by_label(sums: Array, X: Array, *destinations: tuple[Array, Array]) -> Array:
    """`sums`, with each row added at its label, times its weight, for each (labels, weight)."""
    if len(sums) <= _MOST_ONE_HOT:
        every = jnp.arange(len(sums))[:, None]
        return sums + sum(jnp.where(every == at, weight, 0) for at, weight in destinations) @ X
    for labels, weight in destinations:
        sums = sums.at[labels].add(weight[:, None] * X)
    return sums


class Assignment(NamedTuple):
    tally: Tally
    labels: Array
    #: Each row's squared distance from its centre.
    squares: Array


def assign(
    rows: Rows, centres: Array, known: Array | None = None, roughly: bool = False
) -> Assignment:
    """One pass. Labels that are `known` spare it the search."""
    nearest = _search(centres, rows.count, roughly)

    def of_batch(batch: Batch) -> tuple[Tally, tuple[Array, Array]]:
        labels = nearest(batch.x) if known is None else batch.y
        tally, squares = Tally.of(centres, batch, labels)
        return tally, (labels, squares)

    rows = rows if known is None else rows.with_targets(known, weighted=True)
    tally, per_row = rows.fold(of_batch, Tally.empty(centres))
    return Assignment(tally, *per_row)


def nearest_centres(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return _over_rows(_nearest, X, centres)


def squared_distances(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return _over_rows(_clipped, X, centres)


def _over_rows(function: Callable[..., Array], X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    dtype = np.result_type(X, centres)
    with precision(dtype):
        function = Partial(function, centres.astype(dtype, copy=False))
        return map_batches(
            function, X.astype(dtype, copy=False), sum(centres.shape) * dtype.itemsize
        )


def _nearest(centres: Array, X: Array) -> Array:
    return _search(centres, len(X))(X)


def _clipped(centres: Array, X: Array) -> Array:
    return lax.cond(
        are_confusable(centres) if 8 * len(X) >= len(centres) else True,
        lambda: squares_by_differences(X, centres),
        lambda: jnp.maximum(squares_by_product(*_centred(X, centres)), 0),
    )


def _search(centres: Array, count: int, roughly: bool = False) -> Callable[[Array], Array]:
    """A function from rows to their nearest centres, for `count` rows in all."""

    def exact(X: Array) -> Array:
        return lax.argmin(squares_by_differences(X, centres), 1, np.int32)

    def quick(X: Array) -> Array:
        if roughly:
            return _rough_argmin(squares_by_product(*_centred(X, centres)))
        return lax.argmin(scores(*_centred(X, centres)), 1, np.int32)

    if (centres.shape[1] <= MOST_DIRECT and not roughly) or 8 * count < len(centres):
        return exact
    return functools.partial(lax.cond, are_confusable(centres), exact, quick)


def _rough_argmin(values: Array) -> Array:
    """Each place takes its value's last bits. XLA's `min` is three times as fast as `argmin`."""
    whole, mask = np.dtype(f"i{values.itemsize}"), (1 << (values.shape[1] - 1).bit_length()) - 1
    # A zero would become a subnormal number, which the CPU flushes.
    bits = lax.bitcast_convert_type(values + jnp.finfo(values.dtype).tiny, whole)
    keys = bits & ~mask | jnp.arange(values.shape[1], dtype=whole)
    least = lax.bitcast_convert_type(keys, values.dtype).min(1)
    return (lax.bitcast_convert_type(least, whole) & mask).astype(np.int32)


def _centred(X: Array, centres: Array) -> tuple[Array, Array]:
    return X - centres.mean(0), centres - centres.mean(0)


def are_confusable(centres: Array) -> Array:
    """Whether a product's rounding could confuse two, as when tight clusters lie far apart."""
    centred = centres - centres.mean(0)
    rounding = 1e4 * eps(centres) * jnp.sum(centred**2, axis=1, keepdims=True)
    is_near = squares_by_product(centred, centred) < rounding
    marks = jnp.sum(centres * noise(centres.shape[1:], centres.dtype), axis=1)  # equal for copies
    return jnp.any(is_near & (marks != marks[:, None]))
