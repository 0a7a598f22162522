"""Constraints: penalties that are 0 where they hold, and infinite elsewhere.

Solvers project onto them, so they hold exactly, and an optimum on the boundary is found.
"""

import copy
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.leaves import Names, spread
from jaxml.core.linalg import eps
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.penalties.base import Coupled, Entrywise, Terms

_LONGEST_ORDER = 4096


class _Box(Entrywise):
    is_constraint = True

    def value(self, leaf: Array) -> Array:
        _, lower, upper = self.terms(leaf)
        return _zero_if((lower <= leaf) & (leaf <= upper), leaf)


@pytree
class Bounds(_Box):
    """lower ≤ w ≤ upper. Each is None, a number, or an array over a leaf's first axes.

    Either may also be a pytree shaped like the parameters, with None or no entry for a free leaf.

    >>> float(Bounds({"scale": 0}, None)({"scale": -1.0, "mean": 2.0}))
    inf
    """

    lower: Any = None
    upper: Any = None
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        for side, free in {"lower": -np.inf, "upper": np.inf}.items():
            read = functools.partial(_as_bound, free=free)
            vars(self)[side] = jax.tree.map(read, getattr(self, side), is_leaf=_is_list_of_numbers)

    def terms(self, leaf: Array) -> Terms:
        return Terms(0, self.over_first_axes("lower", leaf), self.over_first_axes("upper", leaf))

    def _chosen(self, params: PyTree) -> list[bool]:
        sides = self._sides(params)
        if all(map(_is_array, sides)) or self.on is not None:
            return super()._chosen(params)
        # Beside a pytree, a number bounds the leaves that the pytree bounds.
        trees = [spread(side, params, "Bounds") for side in sides if not _is_array(side)]
        return [any(bound is not None for bound in bounds) for bounds in zip(*trees, strict=True)]

    def per_leaf(self, params: PyTree) -> list[Any]:
        parts, leaves = super().per_leaf(params), jax.tree.leaves(params)
        lower, upper = (spread(side, params, "Bounds") for side in self._sides(params))
        return [
            part and part._for_leaf(low, high, jnp.result_type(leaf, float))
            for part, leaf, low, high in zip(parts, leaves, lower, upper, strict=True)
        ]

    def _sides(self, params: PyTree) -> list[PyTree]:
        """For a bare array, a tuple of numbers is an array too."""
        sides = {-np.inf: self.lower, np.inf: self.upper}
        return [
            _as_bound(list(side), free) if isinstance(side, tuple) and _is_array(params) else side
            for free, side in sides.items()
        ]

    def _for_leaf(self, lower: Any, upper: Any, dtype: Any) -> "Bounds":
        lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
        if not any(isinstance(side, jax.core.Tracer) for side in (lower, upper)):
            low, high = np.broadcast_arrays(np.transpose(lower), np.transpose(upper))
            if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
                raise ValueError(f"Bounds leave no room between lower={lower} and upper={upper}")
            inner = _rounded(low.T, dtype, np.inf), _rounded(high.T, dtype, -np.inf)
            lower, upper = np.minimum(*inner), inner[1]
        part = copy.copy(self)
        vars(part).update(lower=lower, upper=upper)
        return part


@pytree
class Positive(_Box):
    """w > 0. Where the optimum is at 0, w ends a hair above it, so that its log is finite."""

    on: Names = static(default=None)

    def terms(self, leaf: Array) -> Terms:
        return Terms(lower=float(jnp.finfo(leaf.dtype).tiny) ** 0.5)


@pytree
class Ordered(Coupled):
    """w[0] ≤ w[1] ≤ …, along a leaf's last axis, for up to 4,096 entries."""

    on: Names = static(default=None)

    is_constraint = True

    def value(self, leaf: Array) -> Array:
        return _zero_if(jnp.diff(leaf) >= 0, leaf)

    def prox(self, leaf: Array, step: Array) -> Array:
        if not leaf.ndim or leaf.shape[-1] > _LONGEST_ORDER:
            raise ValueError(f"Ordered needs 1 to {_LONGEST_ORDER} entries, not shape {leaf.shape}")
        return jnp.vectorize(_isotonic, signature="(n)->(n)")(leaf)


@pytree
class Simplex(Coupled):
    """w ≥ 0 and Σw = 1, along a leaf's last axis."""

    on: Names = static(default=None)

    is_constraint = True

    def value(self, leaf: Array) -> Array:
        sums_to_one = jnp.abs(leaf.sum(-1) - 1) <= eps(leaf) ** 0.5
        return _zero_if((leaf >= 0).all(-1) & sums_to_one, leaf)

    def prox(self, leaf: Array, step: Array) -> Array:
        if not leaf.ndim:
            raise ValueError("Simplex needs a vector, not a scalar")
        # A large shift would drown the 1.
        leaf = leaf - lax.stop_gradient(leaf.max(-1, keepdims=True))
        largest = -jnp.sort(-leaf)
        counts = jnp.arange(1, leaf.shape[-1] + 1, dtype=leaf.dtype)
        is_kept = leaf > ((largest.cumsum(-1) - 1) / counts).max(-1, keepdims=True)
        kept = jnp.where(is_kept, leaf, 0)
        level = (kept.sum(-1, keepdims=True) - 1) / is_kept.sum(-1, leaf.dtype, keepdims=True)
        return jnp.where(is_kept & (leaf > level), leaf - level, 0)


def _isotonic(vector: Array) -> Array:
    """The nearest rising vector. Entry i is the max over j ≤ i of the min over k ≥ i of the mean
    of j…k, which finds the runs; their means then give the right derivative at ties too."""
    place = jnp.arange(len(vector))
    length = (place - place[:, None] + 1).astype(vector.dtype)
    sums = jnp.where(length > 0, lax.stop_gradient(vector), 0).cumsum(1)
    least = lax.cummin(jnp.where(length > 0, sums / length, jnp.inf), 1, reverse=True)
    rising = jnp.where(length > 0, least, -jnp.inf).max(0)
    together = (rising == rising[:, None]).astype(vector.dtype)
    return rising + together @ (vector - lax.stop_gradient(vector)) / together.sum(1)


def _zero_if(holds: Array, leaf: Array) -> Array:
    return jnp.where(holds.all(), 0, jnp.inf).astype(leaf.dtype)


def _is_array(tree: PyTree) -> bool:
    return tree is None or jax.tree_util.all_leaves([tree])


def _is_list_of_numbers(node: Any) -> bool:
    if not isinstance(node, list):
        return False
    if node and all(isinstance(item, tuple) and len(item) == 2 for item in node):
        raise TypeError("Bounds takes all the lower bounds and then all the upper, not pairs")
    is_number = [
        np.isscalar(item) or _is_list_of_numbers(item) for item in node if item is not None
    ]
    return bool(is_number) and all(is_number)


def _as_bound(given: Any, free: float) -> Any:
    """`free` stands in for None."""
    if isinstance(given, list):
        given = jax.tree.map(lambda v: free if v is None else v, given, is_leaf=lambda v: v is None)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
        return jnp.asarray(given)
    bound = np.array(given, float)
    if np.isnan(bound).any():
        raise ValueError(f"a bound is NaN in {given}: for no bound, use None or infinity")
    return bound


def _rounded(bound: np.ndarray, dtype: Any, inward: float) -> np.ndarray:
    """In `dtype`, without loosening it."""
    with np.errstate(over="ignore"):
        near = bound.astype(dtype)
    is_outside = near < bound if inward > 0 else near > bound
    return np.where(is_outside, np.nextafter(near, np.array(inward, dtype)), near)
