"""Distances: between two examples, as pytrees that compiled code can take; and between tables."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import pytree, static

Distance = Callable[[Array, Array], Array]
MOST_DIRECT = 4  # columns for which differences are quicker than a product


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


def squares_by_differences(X: Array, Z: Array, scale: Any = 1) -> Array:
    """‖scale·(x − z)‖² for each row of X and of Z."""
    if X.shape[1] > MOST_DIRECT:
        return jnp.sum(((X[:, None] - Z) * scale) ** 2, axis=2)
    squares = (((x[:, None] - z) * scale) ** 2 for x, z in zip(X.T, Z.T, strict=True))
    return functools.reduce(jnp.add, squares)


def squares_by_product(X: Array, Z: Array) -> Array:
    """‖x − z‖², with the rounding of ‖x‖² + ‖z‖²: centre both first."""
    own, other = (jnp.sum(rows**2, axis=-1, keepdims=True) for rows in (X, Z))
    left = jnp.concatenate([X, own, jnp.ones_like(own)], axis=-1)
    return left @ jnp.hstack([-2 * Z, jnp.ones_like(other), other]).T


def scores(X: Array, Z: Array) -> Array:
    """‖x − z‖² − ‖x‖²."""
    return X @ (-2 * Z.T) + (Z**2).sum(1)
