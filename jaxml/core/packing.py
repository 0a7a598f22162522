"""A pytree of parameters as one vector, which is what solvers work on."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.pytree import PyTree


class Packing(NamedTuple):
    """The shape of a pytree. Unlike `ravel_pytree`'s closure it is hashable, and takes NumPy."""

    treedef: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: PyTree) -> "Packing":
        leaves, treedef = jax.tree.flatten(tree)
        return cls(treedef, tuple(np.shape(leaf) for leaf in leaves))

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def unpack(self, vector: Any) -> PyTree:
        return self.treedef.unflatten(self.leaves(vector))

    def leaves(self, vector: Any) -> list[Any]:
        leaves, start = [], 0
        for shape in self.shapes:
            stop = start + math.prod(shape)
            leaves.append(vector[start:stop].reshape(shape))
            start = stop
        return leaves


def pack(tree: PyTree) -> Any:
    """All leaves as one vector: a NumPy array if they all are."""
    leaves = jax.tree.leaves(tree)
    xp = np if all(isinstance(leaf, np.ndarray) for leaf in leaves) else jnp
    return xp.concatenate([xp.ravel(leaf) for leaf in leaves])


def when(
    condition: Any, function: Callable[[Any], PyTree], operand: PyTree, otherwise: PyTree
) -> PyTree:
    """Like `cond`, but under `vmap` too it skips the work when no member needs it."""

    def work(carry: tuple[Any, PyTree]) -> tuple[Any, PyTree]:
        # Unless it seems to depend on the loop, XLA moves the work out of it.
        return False, function(jax.lax.optimization_barrier((carry[0], operand))[1])

    return jax.lax.while_loop(lambda carry: carry[0], work, (condition, otherwise))[1]


def select(condition: Any, chosen: PyTree, otherwise: PyTree) -> PyTree:
    """`where` over two pytrees of one shape."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
