"""Rosenblatt's rule: on each mistake, add the row to the weights or take it away."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.programs import small_program


class Plane(NamedTuple):
    """One for each output."""

    weights: Any
    bias: Any


class Progress(NamedTuple):
    plane: Plane
    #: The sum of the updates, each times the number of rows seen before it.
    delayed: Plane | None
    seen: Any

    @property
    def average(self) -> Plane:
        """Of the planes after each row seen (Freund and Schapire, 1999)."""
        return jax.tree.map(
            lambda last, delayed: last - delayed / self.seen, self.plane, self.delayed
        )


@small_program()
def epoch(
    progress: Progress, X: Array, signs: Array, rates: Array, order: Array, count: Any, bias: Any
) -> tuple[Progress, Array, Array]:
    """Visit the first `count` rows of `order`. `signs` is ±1 for each row and output.

    Also gives the number of mistakes, and the sum of their sizes.
    """

    def visit(place: Array, carry: tuple[Plane, Any, Array]) -> tuple[Plane, Any, Array]:
        (plane, delayed, errors), row = carry, order[place]
        x, sign = X[row], signs[row]
        margins = sign * (jnp.sum(plane.weights * x, axis=1) + plane.bias)
        is_wrong = ~(margins > 0)
        step = jnp.where(is_wrong, sign * rates[row], 0)
        move = Plane(step[:, None] * x, step * bias)
        if delayed is not None:
            seen = (progress.seen + place).astype(x.dtype)
            delayed = jax.tree.map(lambda old, new: old + seen * new, delayed, move)
        errors += jnp.stack([is_wrong.astype(x.dtype), -jnp.minimum(margins, 0)], 1).sum(0)
        return jax.tree.map(jnp.add, plane, move), delayed, errors

    start = progress.plane, progress.delayed, jnp.zeros(2, X.dtype)
    plane, delayed, (mistakes, loss) = lax.fori_loop(0, count, visit, start)
    return Progress(plane, delayed, progress.seen + count), mistakes, loss
