"""J = L + P: a model, a loss and a penalty as one function of the parameters."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxml import losses, models
from jaxml.adapters import adapt
from jaxml.core.code import accepted
from jaxml.core.packing import pack
from jaxml.core.precision import full_products
from jaxml.core.pytree import PyTree, pytree
from jaxml.core.rows import Batch, Rows, block_size
from jaxml.core.tracing import abstract, bytes_per_row


@pytree
class Objective:
    """J(params, X, y, sample_weight) = Σₙ weightₙ · loss(model(params, xₙ), yₙ) + penalty(params).

    `model` and `loss` see one example. Parameters, inputs, targets and outputs may be pytrees.
    With no `y` the target is `x` itself. The model may be a Flax or Equinox module.

    >>> J = Objective(lambda w, x: w * x, losses.Squared(), lambda w: w**2)
    >>> float(J(2.0, jnp.array([1.0, 2.0]), jnp.array([1.0, 1.0])))  # ½(1² + 3²) + 2²
    9.0
    """

    model: Callable[..., PyTree]
    loss: losses.Loss
    penalty: Callable[[PyTree], Array] | None

    def __init__(
        self,
        model: Callable[..., PyTree],
        loss: Callable[[PyTree, PyTree], Array],
        penalty: Callable[[PyTree], Array] | None = None,
    ) -> None:
        for name, part in {"model": model, "loss": loss, "penalty": penalty}.items():
            if isinstance(part, type):
                raise TypeError(f"the {name} is a class: call it, as in {part.__name__}()")
            if not callable(part) and not (name == "penalty" and part is None):
                raise TypeError(f"the {name} must be a function, not {part!r}")
        loss = loss if isinstance(loss, losses.Loss) else losses.Custom(loss)
        vars(self).update(model=adapt(model), loss=loss, penalty=penalty)

    def __call__(
        self, params: PyTree, X: PyTree, y: PyTree = None, sample_weight: Any = None
    ) -> Array:
        params, X, y, weight = jax.tree.map(jnp.asarray, (params, X, y, sample_weight))
        count = self.count_rows(X, y, weight)
        width = self.row_bytes(abstract(params), *abstract((X, y), rows=True))
        rows = Rows.of(X, y, weight, block_size(count, width, pack(params).nbytes))
        with full_products():
            first = rows.take(jnp.zeros(1, int))
            penalty = self.penalty_at(params) + jnp.zeros_like(self.batch_loss(params, first))
            return rows.sum(lambda batch: self.batch_loss(params, batch), penalty)

    def batch_loss(self, params: PyTree, batch: Batch, key: Array | None = None) -> Array:
        """The weighted sum of the losses of some rows."""
        keys = None if key is None else jax.random.split(key, len(batch.weight))
        values = jax.vmap(self.example_loss, (None, 0, 0, 0))(params, batch.x, batch.y, keys)
        return jnp.sum(batch.weight * values)

    def example_loss(self, params: PyTree, x: PyTree, y: PyTree, key: Array | None = None) -> Array:
        return _scalar("the loss of one example", self.loss(self.output(params, x, key), y))

    def output(self, params: PyTree, x: PyTree, key: Array | None = None) -> PyTree:
        """The model's output. A model with an argument named `key` gets it, for its dropout."""
        return self.model(params, x, **accepted(self.model, key=key))

    def penalty_at(self, params: PyTree) -> Array:
        return _scalar("the penalty", 0.0 if self.penalty is None else self.penalty(params))

    def row_bytes(self, params: PyTree, x: PyTree, y: PyTree) -> int:
        """The memory that one example takes, from the shapes of the parameters and of one row."""
        return bytes_per_row(
            lambda shared, row: shared[0].example_loss(shared[1], *row),
            (self, params),
            (x, x if y is None else y),
        )

    def count_rows(self, X: PyTree, y: PyTree, sample_weight: Any) -> int:
        """The number of examples, on which all the data must agree."""
        if y is None and isinstance(self.model, models.Linear):
            raise ValueError("y is missing: a Linear model would only learn to copy x")
        if sample_weight is not None and sample_weight.ndim != 1:
            raise ValueError(f"sample_weight needs one number a row, not {sample_weight.shape}")
        return count_rows(X=X, y=y, sample_weight=sample_weight)


def count_rows(**data: PyTree) -> int:
    """The length that all leaves of the named data share."""
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(list(data.values()))}
    if len(lengths) == 1 and (length := lengths.pop()) and length[0] > 0:
        return length[0]
    shapes = ", ".join(
        f"{name}{jax.tree_util.keystr(path)} has shape {leaf.shape}"
        for name, tree in data.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    )
    raise ValueError(f"the data need the same number of rows, and at least one: {shapes or 'no X'}")


def _scalar(name: str, value: Any) -> Array:
    value = jnp.asarray(value)
    if value.shape:
        raise ValueError(f"{name} must be a scalar, but has shape {value.shape}")
    return value
