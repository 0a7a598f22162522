"""What can be learned of a function by tracing it, without running it."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.core.storage.base import Table

_MARK = 10007  # a batch size that no other axis is likely to be a multiple of


def abstract(tree: PyTree, *, rows: bool = False) -> PyTree:
    """Shapes and dtypes alone. With `rows`, those of one row."""

    def of_leaf(leaf: Any) -> PyTree:
        if isinstance(leaf, Table):
            return leaf.row
        return jax.ShapeDtypeStruct(np.shape(leaf)[rows:], dtype_of(leaf))

    return jax.tree.map(of_leaf, tree)


def dtype_of(leaf: Any) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(getattr(leaf, "dtype", type(leaf)))


def _batch(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((_MARK, *leaf.shape), leaf.dtype), tree)


def ignores(function: Callable[..., PyTree], first: PyTree, *rest: PyTree) -> bool:
    """Whether no operation leads from the first argument to the result.

    `vmap` tracks just this, through `jit`, loops and custom derivatives, and refuses
    `out_axes=None` for a result that depends on the mapped argument.
    """
    mapped = jax.vmap(function, in_axes=(0, *[None] * len(rest)), out_axes=None)
    try:
        jax.eval_shape(mapped, _batch(first), *rest)
    except ValueError:
        return False
    return True


def reads_leaf(function: Callable[..., PyTree], tree: PyTree, place: int, *rest: PyTree) -> bool:
    """Whether `function(tree, *rest)` depends on the leaf of `tree` at `place`."""
    leaves, treedef = jax.tree.flatten(abstract(tree))

    def with_leaf(leaf: Any, others: list[Any], *rest: PyTree) -> PyTree:
        swapped = [*others[:place], leaf, *others[place + 1 :]]
        return function(jax.tree.unflatten(treedef, swapped), *rest)

    return not ignores(with_leaf, leaves[place], leaves, *rest)


def bytes_per_row(function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, row: PyTree) -> int:
    """The size of the largest array that `vmap(function)` holds for each row."""
    jaxpr = jax.make_jaxpr(jax.vmap(function, in_axes=(None, 0)))(shared, _batch(row))
    sizes = [
        aval.size // _MARK * aval.dtype.itemsize
        for aval in _arrays(jaxpr.jaxpr)
        if getattr(aval, "size", 1) % _MARK == 0
    ]
    return max([8, *sizes])


def _arrays(jaxpr: Any) -> Iterator[Any]:
    yield from (var.aval for var in jaxpr.invars)
    for equation in jaxpr.eqns:
        yield from (var.aval for var in equation.outvars)
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from _arrays(getattr(inner, "jaxpr", inner))
