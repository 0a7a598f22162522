"""Penalties with a kink, which set parameters exactly to zero."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.leaves import Names, as_names
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.settings import check_number
from jaxml.penalties.base import Coupled, Entrywise, Leafwise, Penalty, Split, Terms
from jaxml.penalties.smooth import L2


@pytree
class L1(Entrywise):
    """lam·‖w‖₁. `lam` is a number, or an array over a leaf's first axes, such as its features.

    >>> float(L1(2.0)(jnp.array([3.0, -4.0])))
    14.0
    """

    lam: Any = 1.0
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self, "lam")

    def value(self, leaf: Array) -> Array:
        return jnp.sum(self.terms(leaf).l1 * jnp.abs(leaf))

    def terms(self, leaf: Array) -> Terms:
        return Terms(l1=self.over_first_axes("lam", leaf))


@pytree
class ElasticNet(Leafwise):
    """lam·(l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖²), after Zou and Hastie (2005)."""

    lam: Any = 1.0
    l1_ratio: Any = 0.5
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self, "lam")
        check_number(self, "l1_ratio", at_most=1)

    def __call__(self, params: PyTree) -> Array:
        return self._sum(params)(params)

    def split(self, params: PyTree) -> Split:
        return self._sum(params).split(params)

    def _sum(self, params: PyTree) -> Penalty:
        self.per_leaf(params)  # so that a wrong `on` is reported under this class's name
        return L1(self.lam * self.l1_ratio, self.on) + L2(self.lam * (1 - self.l1_ratio), self.on)


@pytree
class GroupLasso(Coupled):
    """Σ lam·‖w_group‖ (Yuan and Lin, 2006), which sets whole groups to zero.

    `groups` has a label for each feature, along a leaf's first axis. Without it each feature is a
    group, across the outputs. `lam` is a number, or one for each group in the labels' sorted order.

    >>> float(GroupLasso(2.0, ["a", "b", "a"])(jnp.array([3.0, 1.0, 4.0])))
    12.0
    """

    lam: Any
    groups: Any
    count: int | None = static()
    on: Names = static()

    def __init__(self, lam: Any = 1.0, groups: Any = None, on: Names = None) -> None:
        count = None
        if groups is not None:
            if not np.iterable(groups) or any(map(np.ndim, groups)):
                raise ValueError("GroupLasso's groups need one label a feature, as in [0, 0, 1]")
            labels, groups = np.unique(np.asarray(groups), return_inverse=True)
            count = len(labels)
        vars(self).update(lam=lam, groups=groups, count=count, on=as_names(on))
        check_number(self, "lam")

    def value(self, leaf: Array) -> Array:
        leaf = self.by_feature(leaf)
        return jnp.sum(self._lam(leaf) * self._norms(leaf))

    def prox(self, leaf: Array, step: Array) -> Array:
        leaf, step = self.by_feature(leaf), self.by_feature(step)
        norm = self._per_entry(self._norms(leaf), leaf)
        shrink = step * self._per_entry(self._lam(leaf), leaf)
        shrunk = leaf * (1 - shrink / jnp.where(norm > 0, norm, 1))
        return self.by_feature(jnp.where(norm < shrink, 0, shrunk))

    def pool(self, step: Array) -> Array:
        step = self.by_feature(step)
        least = jax.ops.segment_min(step.reshape(len(step), -1).min(1), *self._index(step))
        return self.by_feature(self._per_entry(least, step))

    def _index(self, leaf: Array) -> tuple[Array, int]:
        if self.count is None:
            if leaf.ndim < 2:
                raise ValueError("GroupLasso on a vector needs groups=, with a label per feature")
            return jnp.arange(len(leaf)), len(leaf)
        if leaf.shape[:1] != self.groups.shape:
            raise ValueError(
                f"GroupLasso has {len(self.groups)} labels, but its leaf has shape {leaf.shape}"
            )
        return jnp.asarray(self.groups), self.count

    def _lam(self, leaf: Array) -> Array:
        lam, count = jnp.asarray(self.lam, leaf.dtype), self._index(leaf)[1]
        if lam.shape not in ((), (count,)):
            raise ValueError(f"GroupLasso has {count} groups, but its lam has shape {lam.shape}")
        return jnp.broadcast_to(lam, count)

    def _norms(self, leaf: Array) -> Array:
        index, count = self._index(leaf)
        squares = jax.ops.segment_sum(jnp.sum(leaf.reshape(len(leaf), -1) ** 2, 1), index, count)
        return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)

    def _per_entry(self, per_group: Array, leaf: Array) -> Array:
        return jax.lax.broadcast_in_dim(per_group[self._index(leaf)[0]], leaf.shape, (0,))


@pytree
class _Functions:
    value: Callable[[Array], Array]
    prox: Callable[[Array, Array], Array]


@pytree
class Custom(Coupled):
    """A user's convex non-smooth penalty of one leaf, as its value and its proximal operator.

    `prox(w, step)` returns the v that minimises ‖v − w‖² / (2·step) + value(v).
    """

    functions: _Functions
    on: Names = static()

    def __init__(
        self,
        value: Callable[[Array], Array],
        prox: Callable[[Array, Array], Array],
        on: Names = None,
    ) -> None:
        if not (callable(value) and callable(prox)):
            raise TypeError("penalties.Custom needs two functions: value(w) and prox(w, step)")
        vars(self).update(functions=_Functions(value, prox), on=as_names(on))

    def value(self, leaf: Array) -> Array:
        value = jnp.asarray(self.functions.value(leaf), leaf.dtype)
        if value.shape:
            raise ValueError(f"the penalty must be a scalar, but has shape {value.shape}")
        return value

    def prox(self, leaf: Array, step: Array) -> Array:
        moved = jnp.asarray(self.functions.prox(leaf, step.min()), leaf.dtype)
        if moved.shape != leaf.shape:
            raise ValueError(f"the penalty's prox turns shape {leaf.shape} into {moved.shape}")
        return moved
