"""Built-in models. A model is a pure function `model(params, x)` of one example.

These also make their own starting point, with `init(inputs, outputs)`.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.settings import check_count, check_number
from jaxml.core.storage.sparse import SparseRow

__all__ = ["MLP", "Linear"]


@pytree
class Linear:
    """x · weights + bias, with params `{"weights": (d,) or (d, k), "bias": () or (k,)}`.

    `outputs=None` takes k from the data: the classes, or the columns of y. An example of any
    shape is flattened. With a `basis`, such as `features.Polynomial(3)`, x is `basis(x)`.

    >>> float(Linear()({"weights": jnp.array([1.0, 2.0]), "bias": 0.5}, jnp.array([3.0, 4.0])))
    11.5
    """

    outputs: int | None = static(default=None)
    bias: bool = static(default=True)
    basis: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        if self.outputs is not None:
            check_count("Linear's outputs", self.outputs)
        if self.basis is not None and not callable(self.basis):
            raise TypeError(f"basis must be a function of one example, not {self.basis!r}")

    def init(self, inputs: int, outputs: tuple[int, ...]) -> PyTree:
        shape = outputs if self.outputs is None else (self.outputs,)
        weights = {"weights": np.zeros((inputs, *shape))}
        return weights | {"bias": np.zeros(shape)} if self.bias else weights

    def expand(self, x: Array) -> Array:
        return x if self.basis is None else self.basis(x)

    def __call__(self, params: PyTree, x: Array) -> Array:
        output = _project(self.expand(x), params["weights"])
        return output + params["bias"] if self.bias else output


@pytree
class MLP:
    """A multilayer perceptron, with params `[{"weights": ..., "bias": ...}, ...]` by layer.

    Weights start uniform with the variance of Glorot and Bengio (2010), drawn from `seed`.
    `dropout` is the share of hidden units that a minibatch fit drops for each example.
    """

    hidden: tuple[int, ...] = static(default=(100,))
    outputs: int | None = static(default=None)
    activation: Callable[[Array], Array] = jax.nn.relu
    seed: int = 0
    dropout: Any = None

    def __post_init__(self) -> None:
        if self.dropout is not None:
            check_number(self, "dropout", below=1)
        sizes = np.atleast_1d(self.hidden)
        vars(self)["hidden"] = tuple(check_count("a hidden layer's size", size) for size in sizes)
        if self.outputs is not None:
            check_count("MLP's outputs", self.outputs)
        if not callable(self.activation):
            raise TypeError(f"activation must be a function such as jnp.tanh: {self.activation!r}")

    def init(self, inputs: int, outputs: tuple[int, ...]) -> PyTree:
        random = np.random.default_rng(self.seed)
        last = outputs if self.outputs is None else (self.outputs,)
        layers = []
        for (fan_in, *_), shape in pairwise([(inputs,), *zip(self.hidden), last]):
            limit = np.sqrt(6 / (fan_in + np.prod(shape)))
            weights = random.uniform(-limit, limit, (fan_in, *shape))
            layers.append({"weights": weights, "bias": np.zeros(shape)})
        return layers

    def __call__(self, params: PyTree, x: Array, key: Array | None = None) -> Array:
        for depth, layer in enumerate(params[:-1]):
            x = self.activation(_project(x, layer["weights"]) + layer["bias"])
            if key is not None and self.dropout is not None:
                kept = jnp.asarray(1 - self.dropout, x.dtype)
                x *= jax.random.bernoulli(jax.random.fold_in(key, depth), kept, x.shape) / kept
        return _project(x, params[-1]["weights"]) + params[-1]["bias"]


def _project(x: Array | SparseRow, weights: Array) -> Array:
    if isinstance(x, SparseRow):
        return x @ weights
    if jnp.size(x) != len(weights):
        raise ValueError(f"the weights are for {len(weights)} features, but x has {jnp.size(x)}")
    return jnp.ravel(x) @ weights
