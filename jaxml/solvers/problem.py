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
from jaxml.losses import PiecewiseLinear
from jaxml.objective import Objective
from jaxml.penalties.base import split
from jaxml.solvers.kinks import Kinks
from jaxml.solvers.layout import Layout
from jaxml.solvers.structure import Function, Structure

Scalar = Callable[[Array], Array]
MOST_DENSE = 1024  # parameters for which a matrix is formed
MOST_UNFOLDED = 2048  # sparse columns for which a block's features are formed densely


class Point(NamedTuple):
    """Parameters, with J there, and the gradient of its smooth part."""

    params: Array
    value: Array
    grad: Array


@pytree
class Problem:
    objective: Any  # an Objective or a Function, without its kinks
    kinks: Kinks
    rows: Any  # Rows, or None with a Function
    structure: Structure = static()
    #: J at zero, from which the gain is measured. The driver fills it in.
    reference: Any = None

    @classmethod
    def of(cls, J: Objective, params: PyTree, X: PyTree, y: PyTree, weight: Any) -> "Problem":
        count = J.count_rows(X, y, weight)
        smooth, nonsmooth = split(J.penalty, params)
        J = J if smooth is J.penalty else Objective(J.model, J.loss, smooth)
        kinks = Kinks.of(nonsmooth, params)
        structure = Structure.of(J, kinks, params, X, y)
        row_bytes, params_bytes = structure.row_bytes, structure.size * structure.dtype.itemsize
        if structure.size <= MOST_DENSE and not structure.linear:
            row_bytes = max(row_bytes, structure.outputs * params_bytes)  # a row of the Jacobian
        if structure.is_sparse and X.shape[1] <= MOST_UNFOLDED:
            row_bytes = max(row_bytes, X.shape[1] * structure.dtype.itemsize)
        rows = Rows.of(X, y, weight, block_size(count, row_bytes, params_bytes))
        return cls(J, kinks, rows, structure)

    @classmethod
    def of_function(cls, fun: Any, params: PyTree, args: PyTree, penalty: Any) -> "Problem":
        smooth, nonsmooth = split(penalty, params)
        function, kinks = Function(fun, args, smooth), Kinks.of(nonsmooth, params)
        return cls(function, kinks, None, Structure.of(function, kinks, params))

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
    def has_dense_features(self) -> bool:
        """Whether a linear model's design matrix may be formed, a block at a time."""
        return not self.structure.is_sparse or self.structure.x.size <= MOST_UNFOLDED

    @property
    def is_small(self) -> bool:
        """Whether a Hessian costs only about a millisecond."""
        size = self.structure.size
        return size <= 200 and self.count * size**2 <= 3e7

    @property
    def has_quick_hessian(self) -> bool:
        """Whether an exact Hessian is cheap enough to form at each of many steps."""
        return self.count * self.structure.size**2 <= 2e9

    @property
    def has_kinked_loss(self) -> bool:
        return self.rows is not None and isinstance(self.objective.loss, PiecewiseLinear)

    def roughness(self, allowed: bool = False) -> str | None:
        """Why a solver for a smooth J cannot go on. Kinks in the penalty may be `allowed`."""
        if self.has_kinked_loss:
            return f"cannot handle the kink in the loss {type(self.objective.loss).__name__}"
        if self.kinks and not allowed:
            names = dict.fromkeys(type(part).__name__ for part in self.kinks.parts)
            return f"cannot handle the non-smooth penalty {' + '.join(names)}"
        return None

    def unpack(self, params: Any) -> PyTree:
        return self.structure.packing.unpack(params)

    def along(self, vector: Array) -> Array:
        """The derivative of `unpack`, which is symmetric, times a vector."""
        return vector

    def value(self, params: Array) -> Array:
        value = self.total(lambda term: term(params))
        return value + self.kinks.value(params) if self.kinks else value

    def evaluate(self, params: Array) -> Point:
        """J and its gradient, from the user's own functions, in one pass."""
        value, grad = self.total(lambda term: jax.value_and_grad(term)(params))
        return Point(params, value + self.kinks.value(params) if self.kinks else value, grad)

    def slope(self, start: Point, params: Array) -> Array:
        """The change of J on moving to `params`, with its smooth part taken as linear."""
        slope = start.grad @ (params - start.params)
        return slope + self.kinks.change(start.params, params) if self.kinks else slope

    def change(self, start: Point, end: Point) -> Array:
        """J(end) − J(start): from the gradients, where rounding in J would hide it."""
        slope, rise = self.slope(start, end.params), end.value - start.value
        by_slopes = slope + (end.grad - start.grad) @ (end.params - start.params) / 2
        is_hidden = jnp.maximum(jnp.abs(slope), jnp.abs(rise)) <= self.slack(start.value)
        change = jnp.where(is_hidden, by_slopes, rise)
        return jnp.where(jnp.isfinite(rise + by_slopes), change, jnp.inf)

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
        return pack(self.objective.output(self.unpack(params), x))

    def push(self, move: Array) -> Array:
        """How a move of a linear model's parameters changes each row's outputs."""

        def of_row(x: PyTree) -> Array:
            return jax.jvp(lambda params: self.output(params, x), (move,), (move,))[1]

        return self.rows.map(lambda batch: jax.vmap(of_row)(batch.x))

    def output_loss(self, output: Array, y: PyTree) -> Array:
        """One example's loss, from its outputs as a vector."""
        tree = Packing.of(self.structure.output).unpack(output)
        return jnp.asarray(self.objective.loss(tree, y), output.dtype)

    def noise(self, value: Array) -> Array:
        """How far rounding may move a computed J."""
        reference = jnp.where(jnp.isfinite(self.reference), self.reference, 0)
        return 8 * eps(value) * (jnp.abs(value) + jnp.abs(reference))

    def slack(self, value: Array) -> Array:
        """The change of J below which slopes are more telling than values."""
        return self.noise(value) + eps(value) ** 0.5 * jnp.abs(value)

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
