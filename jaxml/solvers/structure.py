"""What kind of function J is, found from the function itself and not from its class."""

import copy
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.code import captured, functions_in
from jaxml.core.packing import Packing, pack
from jaxml.core.pytree import PyTree, pytree
from jaxml.core.storage.sparse import SPARSE_MISUSE, SparseRow, SparseTable
from jaxml.core.tracing import abstract, ignores
from jaxml.losses import PiecewiseLinear
from jaxml.objective import Objective
from jaxml.solvers.layout import Layout, find_layout


@pytree
class Function:
    """A plain `fun(params, *args)`: to a solver, a J that is all penalty and has no rows."""

    fun: Any
    args: tuple[PyTree, ...]
    penalty: Any = None

    def penalty_at(self, params: PyTree) -> Array:
        value = jnp.asarray(self.fun(params, *self.args))
        if value.shape:
            raise ValueError(f"the function must return a scalar, but has shape {value.shape}")
        return value if self.penalty is None else value + self.penalty(params)


class Structure:
    """Facts about J that hold for all data and hyperparameters of one shape.

    They are found on demand, by tracing. An instance is part of a compiled program's key.
    """

    def __init__(self, objective: Any, kinks: PyTree, params: PyTree, x: PyTree, y: PyTree) -> None:
        self.objective, self.params, self.x, self.y = objective, params, x, x if y is None else y
        self.packing = Packing.of(params)
        self.size = self.packing.size
        self.dtype = jnp.result_type(*jax.tree.leaves(params))
        self.has_rows = isinstance(objective, Objective)

        self.is_sparse = isinstance(x, SparseRow)
        self._functions = functions_in((objective, kinks))
        before = captured(self._functions)
        jax.eval_shape(type(objective).penalty_at, objective, params)
        try:
            self.row_bytes = objective.row_bytes(params, x, y) if self.has_rows else 0
        except (AttributeError, IndexError, TypeError) as error:
            if self.is_sparse and "SparseRow" in str(error):
                raise TypeError(SPARSE_MISUSE) from error
            error.add_note(f"The model and the loss are traced by JAX, on one example: x is {x}.")
            raise
        # What the functions change by being traced, such as a counter, is not an input of theirs.
        after = captured(self._functions)
        self._inputs = {path: value for path, value in after.items() if before.get(path) == value}

    @staticmethod
    def of(
        objective: Any, kinks: PyTree, params: PyTree, X: PyTree = None, y: PyTree = None
    ) -> "Structure":
        """The structure for these shapes: the same instance while its program is still right."""
        leaves, treedef = jax.tree.flatten((objective, kinks, params))
        columns, data_treedef = jax.tree.flatten((X, y))
        slot = _slot(
            treedef,
            tuple((getattr(leaf, "shape", ()), getattr(leaf, "dtype", None)) for leaf in leaves),
            data_treedef,
            isinstance(X, SparseTable),
            tuple((column.shape[1:], column.dtype) for column in columns),
            jax.config.jax_enable_x64,  # type: ignore[attr-defined]
        )
        if not slot or slot[0].is_stale():
            slot[:] = [
                Structure(*abstract((objective, kinks, params)), *abstract((X, y), rows=True))
            ]
        return slot[0]

    def is_stale(self) -> bool:
        now = captured(self._functions) if self._functions else {}
        return any(now.get(path, value) != value for path, value in self._inputs.items())

    @functools.cached_property
    def output(self) -> PyTree:
        """The shape of one example's output."""
        return jax.eval_shape(_apply, self.objective, self.params, self.x)

    @functools.cached_property
    def outputs(self) -> int:
        return Packing.of(self.output).size

    @functools.cached_property
    def linear(self) -> bool:
        """Whether the output is affine in the parameters: its Jacobian does not depend on them."""
        if not self.has_rows:
            return False
        if any(leaf.dtype != self.dtype for leaf in jax.tree.leaves(self.output)):
            return False

        def pull(params: PyTree, objective: Objective, x: PyTree, cotangent: PyTree) -> PyTree:
            return jax.vjp(lambda p: objective.output(p, x), params)[1](cotangent)

        return ignores(pull, self.params, self.objective, self.x, self.output)

    @functools.cached_property
    def layout(self) -> Layout | None:
        """The parameters as a matrix that multiplies features common to all outputs, if any."""
        if not self.linear:
            return None
        return find_layout(_apply, self.objective, self.params, self.x, self.outputs)

    @functools.cached_property
    def entangled(self) -> "Structure":
        """The structure of J after any linear change of its parameters."""
        changed = copy.copy(self)
        vars(changed).update(layout=self.layout if self.linear and self.outputs == 1 else None)
        return changed

    @functools.cached_property
    def quadratic_loss(self) -> bool:
        """Whether the loss's second derivative is the same at every output."""
        if not self.has_rows or isinstance(self.objective.loss, PiecewiseLinear):
            return False

        def curve(output: PyTree, objective: Objective, y: PyTree, tangent: PyTree) -> PyTree:
            gradient = jax.grad(lambda f: jnp.asarray(objective.loss(f, y), self.dtype))
            return jax.jvp(gradient, (output,), (tangent,))[1]

        output = jax.tree.map(lambda leaf: leaf.update(dtype=self.dtype), self.output)
        return ignores(curve, output, self.objective, self.y, output)

    @functools.cached_property
    def quadratic_penalty(self) -> bool:
        """Whether the penalty's Hessian is the same everywhere."""

        def curve(params: PyTree, objective: Objective, tangent: PyTree) -> PyTree:
            gradient = jax.grad(lambda p: objective.penalty_at(p).astype(self.dtype))
            return pack(jax.jvp(gradient, (params,), (tangent,))[1])

        return ignores(curve, self.params, self.objective, self.params)

    @functools.cached_property
    def convex(self) -> bool:
        """Whether J is known to be convex. Of a user's loss or penalty that is not known."""
        if not self.has_rows:
            return False
        penalty = self.objective.penalty
        convex_penalty = penalty is None or getattr(penalty, "convex", False)
        return self.objective.loss.convex and convex_penalty and self.linear

    @property
    def can_recede(self) -> bool:
        """Whether J might have no finite optimum."""
        return not self.convex or self.objective.loss.can_recede


def _apply(objective: Objective, params: PyTree, x: PyTree) -> PyTree:
    return objective.output(params, x)


@functools.lru_cache(maxsize=256)
def _slot(*key: Any) -> list[Structure]:
    return []
