"""`fixed=`: the objective as a function of the other leaves alone.

Its structure is then found afresh, so a network with only its last layer free is a linear model.
"""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml.core.code import accepted
from jaxml.core.leaves import as_names, named, spread
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.objective import Objective
from jaxml.penalties.base import Penalty, Split, split


@pytree
class Held:
    """The fixed leaves, with None for each free one."""

    leaves: tuple[Any, ...]
    treedef: Any = static()

    @classmethod
    def of(cls, params: PyTree, fixed: Any) -> "Held":
        leaves, treedef = jax.tree.flatten(params)
        marks = jax.tree.leaves(fixed)
        if not marks:
            chosen = [False] * len(leaves)
        elif all(isinstance(mark, bool | np.bool_) for mark in marks):
            chosen = spread(fixed, params, "fixed")
        elif isinstance(fixed, set) or all(isinstance(mark, str | int) for mark in marks):
            chosen = named(params, as_names(fixed) or (), "fixed")
        else:
            raise TypeError(
                "fixed takes names of leaves, or a pytree with True for each: "
                "to hold part of a leaf, give it Bounds with lower = upper"
            )
        if all(chosen):
            raise ValueError("fixed holds every leaf, which leaves nothing to fit")
        return cls(tuple(a if b else None for a, b in zip(leaves, chosen, strict=True)), treedef)

    @property
    def marks(self) -> PyTree:
        """The `fixed` that holds these leaves."""
        return self.treedef.unflatten([leaf is not None for leaf in self.leaves])

    def free(self, params: PyTree) -> PyTree:
        pairs = zip(jax.tree.leaves(params), self.leaves, strict=True)
        return self.treedef.unflatten([leaf if held is None else None for leaf, held in pairs])

    def whole(self, free: PyTree) -> PyTree:
        others = iter(jax.tree.leaves(free))
        return self.treedef.unflatten([next(others) if v is None else v for v in self.leaves])

    def objective(self, J: Objective) -> Objective:
        penalty = None if J.penalty is None else _Penalty(J.penalty, self)
        return Objective(_Model(J.model, self), J.loss, penalty)


@pytree
class _Model:
    model: Any
    held: Held

    def __call__(self, free: PyTree, x: PyTree, key: Array | None = None) -> PyTree:
        return self.model(self.held.whole(free), x, **accepted(self.model, key=key))


@pytree
class _Penalty(Penalty):
    penalty: Any
    held: Held
    #: The non-smooth penalties of each fixed leaf, which add a constant to J.
    constants: tuple[tuple[Any, ...], ...] = ()

    @property
    def convex(self) -> bool:
        return self.penalty is None or getattr(self.penalty, "convex", False)

    def __call__(self, free: PyTree) -> Array:
        pairs = zip(self.constants, self.held.leaves, strict=False)
        constant: Any = sum(part.value(leaf) for parts, leaf in pairs for part in parts)
        return constant if self.penalty is None else constant + self.penalty(self.held.whole(free))

    def split(self, params: PyTree) -> Split:
        smooth, nonsmooth = split(self.penalty, self.held.whole(params))
        pairs = list(zip(nonsmooth, self.held.leaves, strict=True))
        constants = tuple(() if leaf is None else parts for parts, leaf in pairs)
        for parts, leaf in zip(constants, self.held.leaves, strict=True):
            if broken := [part for part in parts if _is_infinite(part.value(leaf))]:
                raise ValueError(f"a fixed leaf's value, {leaf}, breaks {type(broken[0]).__name__}")
        free = tuple(parts for parts, leaf in pairs if leaf is None)
        return Split(_Penalty(smooth, self.held, constants), free)


def _is_infinite(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer) and bool(np.isinf(value))
