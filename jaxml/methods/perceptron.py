"""Rosenblatt's rule: on each mistake, add the row to the weights or take it away."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.programs import small_program

_row = functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


class Progress(NamedTuple):
    #: A row for each output. A bias is the weight of a constant column.
    weights: Any
    #: The sum of the updates, each times the number of rows seen before it.
    delayed: Any
    seen: Any

    @property
    def average(self) -> Any:
        """Of the weights after each row seen (Freund and Schapire, 1999)."""
        return self.weights - self.delayed / self.seen


@small_program()
def epoch(
    progress: Progress, X: Array, signs: Array, rates: Array, order: Array, count: Any
) -> tuple[Progress, Array, Array]:
    """Visit the first `count` rows of `order`. `signs` is ±1 for each row and output.

    Also gives the number of mistakes, and the sum of their sizes.
    """
    signs, pushes = signs[order], (signs * rates[:, None])[order]

    # XLA runs a loop of so few operations three times as fast, so all else waits for its end.
    def visit(place: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (weights, outputs), x, push = carry, _row(X, _row(order, place)), _row(pushes, place)
        output = weights @ x
        weights += jnp.where(push * output > 0, 0, push)[:, None] * x
        return weights, lax.dynamic_update_index_in_dim(
            outputs, output, place, 0, allow_negative_indices=False
        )

    weights, outputs = lax.fori_loop(0, count, visit, (progress.weights, signs))
    margins, delayed = signs * outputs, progress.delayed
    is_wrong = ~(margins > 0)
    if delayed is not None:
        seen = progress.seen + jnp.arange(len(order), dtype=X.dtype)
        steps = jnp.zeros_like(pushes).at[order].add(is_wrong * pushes * seen[:, None])
        delayed += steps.T @ X
    loss = -jnp.minimum(margins, 0).sum()
    return Progress(weights, delayed, progress.seen + count), is_wrong.sum(), loss
