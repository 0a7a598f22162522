"""The non-smooth part of a penalty, as solvers see it: a function of one vector, with a prox."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import eps
from jaxml.core.packing import Packing, pack
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.penalties import L1, GroupLasso
from jaxml.penalties.base import Coupled, Entrywise, Terms


@pytree
class Kinks:
    """Solvers only visit points that `prox` gave, or points between them, so constraints hold."""

    #: For each leaf, the penalties that act entry by entry, and one or None that does not.
    entrywise: tuple[tuple[Entrywise, ...], ...]
    coupled: tuple[Coupled | None, ...]
    packing: Packing = static()

    @classmethod
    def of(cls, per_leaf: tuple[tuple[Any, ...], ...], params: PyTree) -> "Kinks":
        entrywise, coupled = [], []
        for parts in per_leaf:
            entrywise.append(tuple(part for part in parts if isinstance(part, Entrywise)))
            tied = [part for part in parts if isinstance(part, Coupled)]
            coupled.append(tied[0] if tied else None)
            others = [part for part in parts if not isinstance(part, L1)]
            # Only for these sums is the prox that of each part in turn.
            if tied and len(parts) > 1 and [type(part) for part in others] != [GroupLasso]:
                raise ValueError(
                    f"{' + '.join(type(part).__name__ for part in parts)} on one leaf has no known "
                    "prox: write it as penalties.Custom(value, prox)"
                )
        return cls(tuple(entrywise), tuple(coupled), Packing.of(params))

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def parts(self) -> list[Any]:
        entrywise = [part for parts in self.entrywise for part in parts]
        return entrywise + [part for part in self.coupled if part is not None]

    @property
    def are_entrywise(self) -> bool:
        return all(part is None for part in self.coupled)

    @property
    def are_bounds(self) -> bool:
        return self.are_entrywise and all(part.is_constraint for part in self.parts)

    def terms(self, like: Array) -> Terms:
        """The penalties that act entry by entry, as three vectors."""
        per_leaf = []
        for parts, leaf in zip(self.entrywise, self.packing.leaves(like), strict=True):
            l1, lower, upper = zip(Terms(), *(part.terms(leaf) for part in parts), strict=True)
            joined = (
                sum(l1),
                functools.reduce(jnp.maximum, lower),
                functools.reduce(jnp.minimum, upper),
            )
            per_leaf.append([jnp.full_like(leaf, term) for term in joined])
        return Terms(*map(pack, zip(*per_leaf, strict=True)))

    def value(self, params: Array) -> Array:
        return self.terms(params).l1 @ jnp.abs(params) + self._coupled_value(params)

    def change(self, before: Array, after: Array) -> Array:
        """value(after) − value(before), with less rounding."""
        coupled = self._coupled_value(after) - self._coupled_value(before)
        return self.terms(before).l1 @ (jnp.abs(after) - jnp.abs(before)) + coupled

    def blur(self, params: Array, grad: Array) -> Any:
        """How far rounding within the coupled penalties may move a computed change of J."""
        if self.are_entrywise:
            return 0
        return 8 * eps(params) * jnp.sum(self._is_coupled(params) * jnp.abs(params * grad))

    def prox(self, params: Array, step: Array) -> Array:
        """`step` has an entry per parameter, and comes from `pool`."""
        params = self.terms(params).prox(params, step)
        return self._map_coupled(lambda part, *leaves: part.prox(*leaves), params, step)

    def along(self, source: Array, step: Array, vector: Array) -> Array:
        """The prox's derivative at `source`, which is symmetric, times a vector."""
        return jax.jvp(lambda at: self.prox(at, step), (source,), (vector,))[1]

    def project(self, params: Array) -> Array:
        """The nearest point at which the constraints hold."""
        return self.prox(params, jnp.zeros_like(params)) if self else params

    def pool(self, step: Array) -> Array:
        return self._map_coupled(lambda part, leaf: part.pool(leaf), step)

    def unresisted(self, ray: Array) -> Array:
        """The entries of a ray that can grow without limit and without cost."""
        l1, lower, upper = self.terms(ray)
        is_open = jnp.isinf(jnp.where(ray > 0, upper, lower))
        return jnp.where(is_open & (l1 == 0) & (self._is_coupled(ray) == 0), ray, 0)

    def _coupled_value(self, params: Array) -> Any:
        pairs = zip(self.coupled, self.packing.leaves(params), strict=True)
        return sum(part.value(leaf) for part, leaf in pairs if part and not part.is_constraint)

    def _is_coupled(self, like: Array) -> Array:
        return self._map_coupled(lambda _, leaf: jnp.ones_like(leaf), jnp.zeros_like(like))

    def _map_coupled(self, function: Callable[..., Array], vector: Array, *rest: Array) -> Array:
        if self.are_entrywise:
            return vector
        groups = zip(self.coupled, *map(self.packing.leaves, (vector, *rest)), strict=True)
        return pack([function(part, *leaves) if part else leaves[0] for part, *leaves in groups])
