"""Distances between two examples, as pytrees that compiled code can take."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import pytree, static

Distance = Callable[[Array, Array], Array]


@pytree
class Minkowski:
    """The Lp norm of the difference.

    >>> float(Minkowski(1)(jnp.array([0.0, 0.0]), jnp.array([3.0, 4.0])))
    7.0
    """

    p: float = static(default=2)

    def __call__(self, one: Array, other: Array) -> Array:
        sizes = jnp.abs(one - other)
        if self.p in (1, 2, jnp.inf):
            return jnp.linalg.norm(sizes, self.p)
        largest = sizes.max()  # or a high power would overflow
        return largest * jnp.linalg.norm(sizes / jnp.where(largest > 0, largest, 1), self.p)


@pytree
class Hamming:
    """The share of the entries that differ."""

    def __call__(self, one: Array, other: Array) -> Array:
        return jnp.mean(one != other, dtype=jnp.float32)


@pytree
class Own:
    """A user's JAX function of two rows."""

    function: Callable[..., Any]

    def __call__(self, one: Array, other: Array) -> Array:
        distance = jnp.asarray(self.function(one, other), one.dtype)
        if distance.shape:
            raise ValueError(f"a distance must be a scalar, but has shape {distance.shape}")
        return distance
