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

_MOST_DIRECT = 4  # columns for which differences are quicker than a product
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


def assign(rows: Rows, centres: Array, known: Array | None = None) -> Assignment:
    """One pass. Labels that are `known` spare it the search."""
    nearest = _search(centres, rows.count)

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
    lengths = jnp.sum((X - centres.mean(0)) ** 2, axis=1, keepdims=True)
    return lax.cond(
        are_confusable(centres) if 8 * len(X) >= len(centres) else True,
        lambda: _by_differences(centres, X),
        lambda: jnp.maximum(lengths + _scores(centres, X), 0),
    )


def _search(centres: Array, count: int) -> Callable[[Array], Array]:
    """A function from rows to their nearest centres, for `count` rows in all."""

    def least(distances: Callable[[Array, Array], Array], X: Array) -> Array:
        return lax.argmin(distances(centres, X), 1, np.int32)

    exact, quick = functools.partial(least, _by_differences), functools.partial(least, _scores)
    if centres.shape[1] <= _MOST_DIRECT or 8 * count < len(centres):
        return exact
    return functools.partial(lax.cond, are_confusable(centres), exact, quick)


def _by_differences(centres: Array, X: Array) -> Array:
    if X.shape[1] > _MOST_DIRECT:
        return jnp.sum((X[:, None] - centres) ** 2, axis=2)
    squares = ((mine[:, None] - theirs) ** 2 for mine, theirs in zip(X.T, centres.T, strict=True))
    return functools.reduce(jnp.add, squares)


def _scores(centres: Array, X: Array) -> Array:
    """Squared distances less the row's own squared length, about the centres' mean."""
    X, centres = X - centres.mean(0), centres - centres.mean(0)
    return X @ (-2 * centres.T) + jnp.sum(centres**2, axis=1)


def are_confusable(centres: Array) -> Array:
    """Whether a product's rounding could confuse two, as when tight clusters lie far apart."""
    lengths = jnp.sum((centres - centres.mean(0)) ** 2, axis=1, keepdims=True)
    is_near = lengths + _scores(centres, centres) < 1e4 * eps(centres) * lengths
    marks = jnp.sum(centres * noise(centres.shape[1:], centres.dtype), axis=1)  # equal for copies
    return jnp.any(is_near & (marks != marks[:, None]))
