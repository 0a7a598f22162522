"""What penalties have in common, and how a sum of them splits into smooth and non-smooth parts."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.leaves import as_names, named, paths
from jaxml.core.pytree import PyTree, pytree

_WEIGHT_NAMES = ("weights", "weight", "kernel")
Function = Callable[[PyTree], Array]


class Split(NamedTuple):
    smooth: Function | None
    #: For each leaf of the parameters, the non-smooth penalties on it.
    nonsmooth: tuple[tuple[Any, ...], ...]


def split(penalty: Function | None, params: PyTree) -> Split:
    """A plain function counts as smooth."""
    if isinstance(penalty, Penalty):
        return penalty.split(params)
    return Split(penalty, ((),) * len(jax.tree.leaves(params)))


class Penalty:
    """A penalty that adds to another, or to a plain function, with `+`."""

    @property
    def convex(self) -> bool:
        return True

    def __call__(self, params: PyTree) -> Array:
        raise NotImplementedError

    def split(self, params: PyTree) -> Split:
        return split(None, params)._replace(smooth=self)

    def __add__(self, other: Function) -> "Penalty":
        return Sum(self, other) if callable(other) else NotImplemented

    __radd__ = __add__


@pytree
class Sum(Penalty):
    first: Function
    second: Function

    @property
    def convex(self) -> bool:
        return all(getattr(part, "convex", False) for part in (self.first, self.second))

    def __call__(self, params: PyTree) -> Array:
        return self.first(params) + self.second(params)

    def split(self, params: PyTree) -> Split:
        (one, these), (other, those) = split(self.first, params), split(self.second, params)
        smooth = other if one is None else one if other is None else Sum(one, other)
        return Split(smooth, tuple(a + b for a, b in zip(these, those, strict=True)))


@dataclass(frozen=True)
class _Oriented(Penalty):
    #: Whether the features lie along the last axis of the leaf, as in an Equinox layer.
    transposed: bool = field(default=False, init=False, repr=False, metadata={"static": True})

    def by_feature(self, leaf: Array) -> Array:
        """The leaf with its features first. Twice over, it is the leaf again."""
        return leaf.T if self.transposed else leaf


class Leafwise(_Oriented):
    """The sum of `value` over the leaves that `on` names."""

    on: Any

    def __post_init__(self) -> None:
        vars(self)["on"] = as_names(self.on)

    def value(self, leaf: Array) -> Array:
        raise NotImplementedError

    def __call__(self, params: PyTree) -> Array:
        pairs = zip(self.per_leaf(params), jax.tree.leaves(params), strict=True)
        return jnp.asarray(sum(part.value(_real(leaf)) for part, leaf in pairs if part is not None))

    def per_leaf(self, params: PyTree) -> list[Any]:
        """For each leaf, the penalty that acts on it, or None."""
        pairs = zip(self._chosen(params), jax.tree.leaves_with_path(params), strict=True)
        return [self._facing(*leaf) if is_chosen else None for is_chosen, leaf in pairs]

    def _chosen(self, params: PyTree) -> list[bool]:
        name = type(self).__name__
        if self.on is not None:
            return named(params, self.on, name)
        # Flax's nnx keeps each array in a `value` of its own.
        ends = [[key for key in path if key != "value"] or path for path in paths(params)]
        chosen = [not path or path[-1] in _WEIGHT_NAMES for path in ends]
        if not any(chosen):
            raise ValueError(
                f"{name} found no leaf named {' or '.join(_WEIGHT_NAMES)} among "
                f"{['.'.join(path) for path in paths(params)]}: name its leaves with on="
            )
        return chosen

    def _facing(self, path: tuple[Any, ...], leaf: Any) -> "Leafwise":
        if path[-1:] != (jax.tree_util.GetAttrKey("weight"),) or jnp.ndim(leaf) != 2:
            return self
        part = copy.copy(self)
        vars(part)["transposed"] = True
        return part

    def over_first_axes(self, name: str, leaf: Array) -> Array:
        """A number, or an array over the leaf's first axes, in the leaf's shape."""
        given = jnp.asarray(getattr(self, name), leaf.dtype)
        axes = [1] if self.transposed and given.ndim == 1 else range(given.ndim)
        if given.ndim > leaf.ndim or given.shape != tuple(leaf.shape[axis] for axis in axes):
            raise ValueError(
                f"{type(self).__name__}'s {name} has shape {given.shape}, "
                f"but its leaf has {leaf.shape}"
            )
        return jax.lax.broadcast_in_dim(given, leaf.shape, axes)


class Terms(NamedTuple):
    """l1·|w| for lower ≤ w ≤ upper: the form of every penalty that acts entry by entry."""

    l1: Any = 0.0
    lower: Any = -jnp.inf
    upper: Any = jnp.inf

    def prox(self, point: Array, step: Any) -> Array:
        # With `where`, not `clip`, the derivative at a tie is 0 or 1, and never ½.
        shrink = step * self.l1
        point = jnp.where(jnp.abs(point) < shrink, 0, point - jnp.sign(point) * shrink)
        point = jnp.where(point < self.lower, self.lower, point)
        return jnp.where(point > self.upper, self.upper, point)

    def is_free(self, point: Array) -> Array:
        """Which entries are away from their kink and their bounds."""
        return ((point != 0) | (self.l1 == 0)) & (self.lower < point) & (point < self.upper)

    def pull(self, point: Array, grad: Array) -> Array:
        """How fast a function with this gradient, plus the terms, can fall along each entry."""
        up = -grad - jnp.where(point < 0, -self.l1, self.l1)
        down = grad - jnp.where(point > 0, -self.l1, self.l1)
        up = jnp.where(point < self.upper, up, -jnp.inf)
        down = jnp.where(point > self.lower, down, -jnp.inf)
        return jnp.maximum(up, down)


class NonSmooth(Leafwise):
    """A penalty that solvers reach through its proximal operator."""

    #: Whether its value is 0 where it holds, and infinite elsewhere.
    is_constraint: ClassVar[bool] = False

    def split(self, params: PyTree) -> Split:
        return Split(None, tuple(() if part is None else (part,) for part in self.per_leaf(params)))


class Entrywise(NonSmooth):
    def terms(self, leaf: Array) -> Terms:
        raise NotImplementedError


class Coupled(NonSmooth):
    """A non-smooth penalty that ties the entries of a leaf together."""

    def prox(self, leaf: Array, step: Array) -> Array:
        """The w that minimises ‖w − leaf‖² / 2·step + value(w). `step` comes from `pool`."""
        raise NotImplementedError

    def pool(self, step: Array) -> Array:
        """The least step of each set of tied entries, in the leaf's shape."""
        return jnp.full_like(step, step.min())


def _real(leaf: Any) -> Array:
    return jnp.asarray(leaf, jnp.result_type(leaf, float))
