"""Rows made ready for many runs of k-means, and the choice of their first centres."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.precision import precision
from jaxml.core.programs import small_program
from jaxml.core.rows import Rows
from jaxml.core.storage.shards import Shards
from jaxml.fitting.blas import single_threaded_blas
from jaxml.fitting.padding import ready
from jaxml.methods.kernels import draw_rows
from jaxml.methods.kmeans.assignment import assign

_POOL = 2048
_POOL_PER_CENTRE = 8

assigned = small_program()(assign)


class Points:
    """For `clusters` centres. Its methods run within `precision(dtype)`."""

    def __init__(
        self, X: np.ndarray, weight: np.ndarray | None, clusters: int, shards: Shards | None = None
    ) -> None:
        self.count, self.width = X.shape
        self.dtype, self.clusters = X.dtype, clusters
        self._X, self._weight = X, weight
        with precision(self.dtype):
            self.rows = ready(X, weight, (self.width + clusters) * X.dtype.itemsize, shards)

    @functools.cached_property
    def variance(self) -> float:
        """The mean over the columns."""
        return float(_variance(self.rows))

    def labels(self, centres: np.ndarray) -> Array:
        return assigned(self.rows, centres).labels

    def drawn(self, count: int, random: Any) -> np.ndarray:
        """Different rows at random, in proportion to their weights."""
        return self._X[np.resize(draw_rows(self._X, count, self._weight, random), count)]

    def seeded(self, random: Any, centres: np.ndarray | None = None) -> np.ndarray:
        """`centres` and the rest by greedy k-means++ (Arthur and Vassilvitskii, 2007).

        Of many rows it looks at a pool, drawn by their squared distances, and draws another when
        those have halved. So a small, far cluster is still found, in few passes over the data.
        """
        centres = self.drawn(1, random) if centres is None else centres
        size = _POOL + _POOL_PER_CENTRE * self.clusters
        while len(centres) < self.clusters:
            if self.count <= 2 * size:
                weight = np.ones(self.count) if self._weight is None else self._weight
                counted = np.flatnonzero(weight)
                return _grown(centres, self.clusters, self._X[counted], weight[counted], random)
            filled = np.resize(centres, (self.clusters, self.width))  # for one program
            marks = ((np.arange(size) + random.uniform(size=size)) / size).astype(self.dtype)
            pool, squares = jax.device_get(
                _draw(self.rows, assigned(self.rows, filled).squares, marks)
            )
            if not squares.all():
                return filled
            centres = _grown(centres, self.clusters, pool, squares.min() / squares, random, 0.5)
        return centres


@small_program()
def _variance(rows: Rows) -> Array:
    """It only scales a tolerance, so some of the rows will do."""
    x, _, weight = rows.take(jnp.linspace(0, rows.count - 1, min(_POOL, rows.count), dtype=int))
    share = weight / jnp.maximum(weight.sum(), jnp.finfo(x.dtype).tiny)
    return jnp.mean(share @ (x - share @ x) ** 2)


@small_program()
def _draw(rows: Rows, squares: Array, marks: Array) -> tuple[Array, Array]:
    """Rows with chances in proportion to weight times `squares`, and those squares."""
    edges = jnp.cumsum(squares if rows.weight is None else rows.weight * squares)
    index = jnp.searchsorted(edges, marks * edges[-1]).clip(max=rows.count - 1)
    return rows.take(index).x, squares[index]


@single_threaded_blas()
def _grown(
    centres: np.ndarray, count: int, pool: np.ndarray, weight: Any, random: Any, until: float = 0
) -> np.ndarray:
    """Centres added from the pool, up to `count`, or `until` that share of its inertia is left."""
    rows = pool - pool.mean(0, dtype=float)
    lengths, trials = np.einsum("ij,ij->i", rows, rows), 2 + int(np.log(count))

    def squares_to(others: np.ndarray) -> np.ndarray:
        return np.maximum(lengths + np.sum(others**2, 1)[:, None] - 2 * others @ rows.T, 0)

    chosen: list[int] = []
    squares = squares_to(centres - pool.mean(0, dtype=float)).min(0)
    enough = until * (weight @ squares)
    while len(centres) + len(chosen) < count:
        edges = np.cumsum(weight * squares)
        if edges[-1] < enough:
            break
        tried = np.searchsorted(edges, random.uniform(size=trials) * edges[-1])
        outcomes = np.minimum(squares, squares_to(rows[tried]))
        best = np.argmin(outcomes @ weight)
        squares = outcomes[best]
        chosen.append(tried[best])
    return np.vstack([centres, pool[chosen]])
