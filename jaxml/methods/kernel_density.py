"""Parzen's density: the mean of a bump on each row. It is exact, in blocks of bounded size."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from scipy.optimize import minimize_scalar

from jaxml.core.precision import precision
from jaxml.core.pytree import pytree, static
from jaxml.core.rows import Batch, Rows
from jaxml.core.storage.base import parts_of
from jaxml.fitting.padding import padded
from jaxml.fitting.prediction import map_batches
from jaxml.methods.distances import MOST_DIRECT, squares_by_differences, squares_by_product

_BLOCK = 1024
_QUERY_BYTES = 2**15  # which makes blocks of 128 queries
_HELD_OUT = 2000


class Bump(NamedTuple):
    #: The log of its height, from the squared distance in bandwidths.
    log_height: Callable[[Array], Array]
    #: The log of its volume over the unit ball's, in d dimensions.
    log_volume: Callable[[int], float]
    #: Distances from its middle, drawn at random: of (generator, d, size).
    radii: Callable[[Any, int, int], np.ndarray]


BUMPS = {
    "gaussian": Bump(
        lambda squares: -squares / 2,
        lambda d: d / 2 * math.log(2) + math.lgamma(d / 2 + 1),
        lambda random, d, size: np.sqrt(random.chisquare(d, size)),
    ),
    "exponential": Bump(
        lambda squares: -jnp.sqrt(squares),
        lambda d: math.lgamma(d + 1),
        lambda random, d, size: random.gamma(d, size=size),
    ),
    "tophat": Bump(
        lambda squares: jnp.log((squares < 1).astype(squares.dtype)),
        lambda d: 0,
        lambda random, d, size: random.beta(d, 1, size),
    ),
    "linear": Bump(
        lambda squares: jnp.log(jnp.maximum(1 - jnp.sqrt(squares), 0)),
        lambda d: -math.log(d + 1),
        lambda random, d, size: random.beta(d, 2, size),
    ),
    "epanechnikov": Bump(
        lambda squares: jnp.log(jnp.maximum(1 - squares, 0)),
        lambda d: math.log(2 / (d + 2)),
        lambda random, d, size: np.sqrt(random.beta(d / 2, 2, size)),
    ),
}


class Parzen:
    """Distinct rows with positive weights, of which it keeps a copy."""

    def __init__(self, X: np.ndarray, weight: np.ndarray, bump: str) -> None:
        self.X, self.weight, self._bump = X, weight, bump
        self._origin = X.mean(0, dtype=float).astype(X.dtype)
        about = (X[part] - self._origin.astype(float) for part in parts_of(X))
        self._extent = math.sqrt(max(np.einsum("ij,ij->i", rows, rows).max() for rows in about))

    def log_density(self, queries: np.ndarray, bandwidth: float, own: Any = None) -> np.ndarray:
        """`own` has a row to leave out for each query, or −1."""
        X, width, total = self.X, self.X.shape[1], self.weight.sum()
        rounding = np.finfo(X.dtype).eps * (self._extent / bandwidth) ** 2
        by_product = (
            self._bump == "gaussian"
            and width > MOST_DIRECT
            and rounding < np.finfo(X.dtype).eps ** 0.55
        )
        origin = self._origin if by_product else 0
        own = np.full(len(queries), -1) if own is None else own
        table, places, weight = padded(
            X - origin, np.arange(len(X), dtype=np.int32), (self.weight / total).astype(X.dtype)
        )
        with precision(X.dtype):
            rows = Rows.of(table, places, weight, min(_BLOCK, len(table))).on_device()
            function = Partial(
                _log_sums, _Bumps(rows, X.dtype.type(1 / bandwidth), self._bump, by_product)
            )
            asked = (queries - origin).astype(X.dtype), own.astype(np.int32)
            sums = map_batches(function, asked, _QUERY_BYTES)
        ball = width * math.log(bandwidth * math.sqrt(math.pi)) - math.lgamma(width / 2 + 1)
        left_out = np.where(own < 0, 0, self.weight[own] / total)
        return sums - np.log1p(-left_out) - (ball + BUMPS[self._bump].log_volume(width))

    def held_out(self, bandwidth: float) -> float:
        """The mean log density of up to 2,000 rows, each left out in turn with all its copies."""
        own = np.arange(len(self.X))
        if len(own) > _HELD_OUT:
            own = np.random.default_rng(0).choice(own, _HELD_OUT, replace=False)
        return float(
            np.average(self.log_density(self.X[own], bandwidth, own), weights=self.weight[own])
        )

    def best_bandwidth(self) -> float:
        """Down from the widest by factors of 3 until the score has clearly fallen; then refined."""
        logs, scores = [math.log(6 * self._extent)], [-np.inf]
        while scores[-1] >= max(scores) - 10 and len(logs) < 40:
            logs.append(logs[-1] - math.log(3))
            scores.append(self.held_out(math.exp(logs[-1])))
        best, floor = logs[np.argmax(scores)], max(scores) - 1e3

        def cost(log: float) -> float:
            """Finite, and falling toward wider bumps where a row has none."""
            return -max(self.held_out(math.exp(log)), floor + log - best)

        span = best - math.log(3), best + math.log(3)
        found = minimize_scalar(cost, bounds=span, options={"xatol": 0.01})
        return math.exp(found.x if -found.fun > max(scores) else best)

    def sample(self, count: int, bandwidth: float, random: Any) -> np.ndarray:
        rows = self.X[random.choice(len(self.X), count, p=self.weight / self.weight.sum())]
        directions = random.standard_normal(rows.shape)
        lengths = bandwidth * BUMPS[self._bump].radii(random, rows.shape[1], count)
        return rows + directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]


@pytree
class _Bumps:
    rows: Rows
    scale: Any
    kind: str = static()
    by_product: bool = static()


def _log_sums(bumps: _Bumps, asked: tuple[Array, Array]) -> Array:
    queries, own = asked

    def squares(X: Array) -> Array:
        if bumps.by_product:
            return squares_by_product(queries * bumps.scale, X * bumps.scale)
        return squares_by_differences(queries, X, bumps.scale)

    def visit(total: Array, batch: Batch) -> tuple[Array, None]:
        terms = BUMPS[bumps.kind].log_height(squares(batch.x)) + jnp.log(batch.weight)
        terms = jnp.where(own[:, None] == batch.y, -jnp.inf, terms)
        return jnp.logaddexp(total, jax.nn.logsumexp(terms, axis=1)), None

    return bumps.rows.scan(visit, jnp.full(len(queries), -jnp.inf, queries.dtype))[0]
