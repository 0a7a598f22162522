"""A linear model's parameters as a matrix with a row per output and a column per feature."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.packing import Packing, pack
from jaxml.core.pytree import PyTree

_PROBE_ROWS = 16


class Layout(NamedTuple):
    """Each leaf, seen with the shape (before, outputs, after), has its outputs on the middle axis.

    That covers `x @ W`, `W @ x`, and weights that a model reshapes from a flat vector.
    """

    views: tuple[tuple[int, int, int], ...]

    @property
    def outputs(self) -> int:
        return self.views[0][1]

    @property
    def features(self) -> int:
        return sum(before * after for before, _, after in self.views)

    def to_matrix(self, vector: Array) -> Array:
        leaves = _packing(self.views).unpack(vector)
        return jnp.hstack([leaf.swapaxes(0, 1).reshape(self.outputs, -1) for leaf in leaves])

    def to_vector(self, matrix: Array) -> Array:
        ends = np.cumsum([before * after for before, _, after in self.views])
        parts = jnp.split(matrix, ends[:-1], axis=1)
        return pack(
            [
                part.reshape(outputs, before, after).swapaxes(0, 1)
                for part, (before, outputs, after) in zip(parts, self.views, strict=True)
            ]
        )

    def features_in(self, gradient: PyTree) -> Array:
        """The features, from the first output's gradient. Static slices let XLA skip the rest."""
        leaves = zip(jax.tree.leaves(gradient), self.views, strict=True)
        return pack([leaf.reshape(view)[:, 0] for leaf, view in leaves])


def _packing(shapes: tuple[tuple[int, ...], ...]) -> Packing:
    return Packing(jax.tree.structure([0] * len(shapes)), shapes)


def find_layout(
    apply: Callable[..., PyTree], model: PyTree, params: PyTree, x: PyTree, outputs: int
) -> Layout | None:
    """The layout of the linear model `apply(model, params, x)`, from its arguments' shapes."""
    leaves = jax.tree.leaves(params)
    if outputs == 1:
        return Layout(tuple((leaf.size, 1, 1) for leaf in leaves))
    if any(leaf.size % outputs for leaf in leaves):
        return None

    def pull(model: PyTree, params: PyTree, x: PyTree, cotangent: Array) -> PyTree:
        return jax.vjp(lambda p: pack(apply(model, p, x)), params)[1](cotangent)[0]

    random = np.random.default_rng(0)
    cotangent = np.arange(1, outputs + 1, dtype=leaves[0].dtype)
    rows = jax.tree.map(lambda leaf: _random(random, (_PROBE_ROWS, *leaf.shape), leaf.dtype), x)
    fixed = jax.tree.map(lambda leaf: _random(random, leaf.shape, leaf.dtype), (model, params))
    try:
        # Compiled ahead of time, it runs at once even within a trace.
        probe = jax.jit(jax.vmap(pull, (None, None, 0, None))).lower(*fixed, rows, cotangent)
        gradients = probe.compile()(*fixed, rows, cotangent)
    except TypeError:  # the model closes over a traced value
        return None
    views = [
        _view(np.nan_to_num(np.asarray(gradient)), cotangent)
        for gradient in jax.tree.leaves(gradients)
    ]
    return Layout(tuple(view for view in views if view)) if all(views) else None


def _view(gradient: np.ndarray, cotangent: np.ndarray) -> tuple[int, int, int] | None:
    """The view in which each row's gradient is the outer product of features and cotangent."""
    shape, outputs = gradient.shape[1:], len(cotangent)
    features = math.prod(shape) // outputs
    for after in [*(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), features]:
        if after and features % after == 0:
            view = (features // after, outputs, after)
            per_output = gradient.reshape(-1, *view) / cotangent[:, None]
            if np.allclose(per_output, per_output[:, :, :1], rtol=1e-2, atol=0):
                return view
    return None


def _random(random: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    is_real = jnp.issubdtype(dtype, jnp.floating)
    return (random.normal(size=shape) if is_real else random.integers(2, size=shape)).astype(dtype)
