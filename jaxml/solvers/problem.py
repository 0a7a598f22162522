"""J with its data, as a solver sees it: a function of one vector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import eps
from jaxml.core.packing import Packing, pack
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.rows import Batch, Rows, block_size
from jaxml.objective import Objective
from jaxml.solvers.layout import Layout
from jaxml.solvers.structure import Structure

Scalar = Callable[[Array], Array]


class Point(NamedTuple):
    """Parameters, with J and its gradient there."""

    params: Array
    value: Array
    grad: Array


@pytree
class Problem:
    objective: Any  # an Objective, or a Function
    rows: Any  # Rows, or None with a Function
    structure: Structure = static()
    #: J at zero, from which the gain is measured. The driver fills it in.
    reference: Any = None

    @classmethod
    def of(
        cls, objective: Objective, params: PyTree, X: PyTree, y: PyTree, weight: Any
    ) -> "Problem":
        count = objective.count_rows(X, y, weight)
        structure = Structure.of(objective, params, X, y)
        block = block_size(count, structure.row_bytes, structure.size * structure.dtype.itemsize)
        return cls(objective, Rows.of(X, y, weight, block), structure)

    @property
    def count(self) -> int:
        return 1 if self.rows is None else self.rows.count

    @property
    def total_weight(self) -> Any:
        """Learning rates act on J divided by this."""
        return 1 if self.rows is None else self.rows.total_weight

    @property
    def layout(self) -> Layout:
        """For code that runs only where the structure has a layout."""
        assert self.structure.layout is not None
        return self.structure.layout

    @property
    def is_small(self) -> bool:
        """Whether a Hessian costs only about a millisecond."""
        size = self.structure.size
        return size <= 200 and self.count * size**2 <= 3e7

    def unpack(self, params: Any) -> PyTree:
        return self.structure.packing.unpack(params)

    def value(self, params: Array) -> Array:
        return self.total(lambda term: term(params))

    def evaluate(self, params: Array) -> Point:
        """J and its gradient, from the user's own functions, in one pass."""
        return Point(params, *self.total(lambda term: jax.value_and_grad(term)(params)))

    def hessian_times(self, params: Array, vector: Array) -> Array:
        return self.total(lambda term: curve(term, params, vector))

    def total(self, derive: Callable[[Scalar], PyTree]) -> PyTree:
        """A linear operation, such as a derivative, summed over the terms of J."""
        start = derive(self.penalty)
        if self.rows is None:
            return start
        return self.rows.sum(lambda batch: derive(lambda p: self.loss(p, batch)), start)

    def penalty(self, params: Array) -> Array:
        return self.objective.penalty_at(self.unpack(params)).astype(params.dtype)

    def loss(self, params: Array, batch: Batch) -> Array:
        tree = jax.tree.map(_held_wide, self.unpack(params))
        return self.objective.batch_loss(tree, batch).astype(params.dtype)

    def output(self, params: Array, x: PyTree) -> Array:
        """One example's outputs, as a vector."""
        return pack(self.objective.model(self.unpack(params), x))

    def output_loss(self, output: Array, y: PyTree) -> Array:
        """One example's loss, from its outputs as a vector."""
        tree = Packing.of(self.structure.output).unpack(output)
        return jnp.asarray(self.objective.loss(tree, y), output.dtype)

    def noise(self, value: Array) -> Array:
        """How far rounding may move a computed J."""
        reference = jnp.where(jnp.isfinite(self.reference), self.reference, 0)
        return 8 * eps(value) * (jnp.abs(value) + jnp.abs(reference))

    def size(self, value: Array) -> Array:
        """A positive guess at how much J can change."""
        size = jnp.abs(value) + self.gain(value)
        return jnp.where(size > 0, size, 1)

    def gain(self, value: Array) -> Array:
        """How far J lies from its reference. It does not change when a constant is added to J."""
        return jnp.where(jnp.isfinite(self.reference), jnp.abs(self.reference - value), 0)


def curve(function: Scalar, at: Array, vector: Array) -> Array:
    """A function's Hessian times a vector."""
    return jax.jvp(jax.grad(function), (at,), (vector,))[1]


def _held_wide(leaf: Array) -> Array:
    """XLA on the CPU forms a tall gradient, Xᵀ·R, at half the speed of its transpose."""
    is_tall = leaf.ndim == 2 and leaf.shape[0] > 4 * leaf.shape[1]
    return jax.lax.optimization_barrier(leaf.T).T if is_tall else leaf
