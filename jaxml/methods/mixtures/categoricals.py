"""Components within which columns of categories are independent: a latent class model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.pytree import pytree, static


@pytree
class Categoricals:
    """Rows hold each category's place in one table for all columns. A column's first place is for
    categories that were never seen, which have the chance that a count of 0 gives."""

    #: (place, component)
    log_chances: Any
    #: Added to every count.
    alpha: Any
    sizes: tuple[int, ...] = static()

    @classmethod
    def around(
        cls, places: np.ndarray, weight: Any, seeds: np.ndarray, sizes: Any, alpha: float
    ) -> Self:
        """Each component halfway between the whole table and one of the rows `seeds`."""
        repeats = None if weight is None else np.repeat(weight, len(sizes))
        counts = np.bincount(places.ravel(), repeats, sum(sizes) + len(sizes))
        chances = np.tile(counts[:, None] * len(sizes) / counts.sum(), len(seeds))
        chances[places[seeds], np.arange(len(seeds))[:, None]] += 1
        return cls(np.log(np.maximum(chances / 2, 1e-300)), alpha, tuple(sizes))

    @staticmethod
    def starts(sizes: Any) -> np.ndarray:
        """The place of each column's first category."""
        return (np.cumsum(np.add(sizes, 1)) - sizes).astype(np.int32)

    @property
    def row_bytes(self) -> int:
        return len(self.sizes) * self.log_chances.shape[1] * self.log_chances.dtype.itemsize

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return (sum(self.sizes) - len(self.sizes)) * self.log_chances.shape[1]

    @property
    def tables(self) -> list[np.ndarray]:
        """For each column, the chances by (component, category)."""
        spans = zip(self.starts(self.sizes), self.sizes, strict=True)
        return [np.exp(self.log_chances[start : start + size].T) for start, size in spans]

    def in_best_form(self) -> Self:
        return self

    def is_accurate(self) -> bool:
        return True

    def features(self, X: Array) -> Array:
        return X

    def log_densities(self) -> Callable[[Array], Array]:
        return lambda X: self.log_chances[X.T].sum(0).T

    def statistics(self, X: Array, shares: Array) -> Array:
        return jnp.zeros_like(self.log_chances).at[X].add(shares.T[:, None])

    def refitted(self, totals: Array, statistics: Array) -> Self:
        sizes = jnp.asarray(np.repeat(self.sizes, np.add(self.sizes, 1)), totals.dtype)
        chances = (statistics + self.alpha) / (totals + self.alpha * sizes[:, None])
        return replace(self, log_chances=jnp.log(chances))
