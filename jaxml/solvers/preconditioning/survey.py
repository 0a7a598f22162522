"""One look at a linear model's curvature, from which each kind of preconditioner is built."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps, noise
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch, Rows
from jaxml.solvers.curvature import feature_sums, penalty_diagonal, row_curvature
from jaxml.solvers.problem import Problem

_MOST_ENTRIES = 2**26  # of all outputs' matrices together
MOST_SAMPLED = 2**24  # entries of X, past which more rows are not worth their memory


class Survey(NamedTuple):
    params: Array
    rows: Rows
    weight: Array  # row, output: the loss's curvature
    diagonal: Array  # output, feature: of the loss's Hessian
    ridge: Array  # output, feature: of the penalty's
    #: Whether the loss stays the same when all outputs move alike, as softmax does.
    ignores_shift: Array

    @classmethod
    def of(cls, problem: Problem, params: Array, count: int) -> "Survey":
        """From `count` of the rows."""
        rows = problem.rows.thinned(count)
        ridge = problem.layout.to_matrix(penalty_diagonal(problem, params)[0])

        def look(batch: Batch) -> tuple[PyTree, Array]:
            weight, along_shift = map(jnp.abs, row_curvature(problem, params, batch))
            return (
                jnp.abs(feature_sums(problem, batch.x, weight, jnp.square)),
                along_shift.sum(),
            ), weight

        nothing = jnp.zeros_like(ridge), jnp.zeros((), params.dtype)
        (diagonal, along_shift), weight = rows.fold(look, nothing)
        if count < problem.count:
            diagonal = _with_unseen_columns(problem, diagonal, weight.sum(0) / problem.total_weight)
        ignores_shift = (len(ridge) > 1) & (along_shift < eps(params) ** 0.5 * weight.sum())
        return cls(params, rows, weight, diagonal, ridge, ignores_shift)

    def per_output(
        self, factor: Callable[["Survey", Array], Array], old: Array, entries: int
    ) -> Array:
        """`factor(survey, output)` for each output, or for their mean if `old` has room for one.

        `entries` is the size of the largest array that one factor needs.
        """
        if len(old) == 1:
            weight = self.weight.mean(1, keepdims=True)
            diagonal, ridge = self.diagonal.mean(0)[None], self.ridge.mean(0)[None]
            mean = self._replace(weight=weight, diagonal=diagonal, ridge=ridge)
            return factor(mean, jnp.int32(0))[None]
        # One small factorisation leaves most of an accelerator idle.
        if jax.default_backend() != "cpu" and len(old) * entries <= _MOST_ENTRIES:
            return jax.vmap(lambda output: factor(self, output))(jnp.arange(len(old)))
        # At a start from zero all outputs are alike, and one factor serves for all.
        alike = jnp.allclose(self.weight, self.weight[:, :1], atol=0)
        alike &= (self.ridge == self.ridge[:1]).all()
        new = lax.fori_loop(
            0, jnp.where(alike, 1, len(old)), lambda i, new: new.at[i].set(factor(self, i)), old
        )
        return lax.fori_loop(
            1, jnp.where(alike, len(old), 1), lambda i, new: new.at[i].set(new[0]), new
        )


def matrices_for(problem: Problem, size: int) -> int:
    """How many size × size matrices to keep: one per output if they fit, else one for all."""
    outputs = problem.layout.outputs
    return outputs if outputs * size**2 <= _MOST_ENTRIES else 1


def pass_cost(problem: Problem) -> int:
    """A pass, which memory and exponentials bound, in multiplications of a square product."""
    outputs, width = problem.layout.outputs, problem.layout.features
    return problem.count * (width * (20 + 2 * outputs) + 300 * outputs)


def solve_by_roots(roots: Array, vectors: Array) -> Array:
    """RᵀR·v for each output's vector, with one R per output or one for all."""
    grouped = vectors.reshape(len(roots), -1, vectors.shape[1])
    return (grouped @ roots.mT @ roots).reshape(vectors.shape)


def draw(weight: Array, size: int, salt: Array) -> tuple[Array, Array]:
    """`size` rows, drawn without replacement in proportion to weight, and the chance of each."""
    if size == len(weight):
        return jnp.arange(size), jnp.ones_like(weight)
    # The jitter keeps the even spacing below from falling in step with a period in the rows.
    wish = weight * (1 + noise(weight.shape, weight.dtype, salt) / 4)

    def raise_rate(_: Array, rate: Array) -> Array:
        is_certain = rate * wish >= 1
        rest = jnp.sum(jnp.where(is_certain, 0, wish))
        return jnp.where(rest > 0, (size - jnp.sum(is_certain, dtype=wish.dtype)) / rest, rate)

    chance = jnp.minimum(lax.fori_loop(0, 4, raise_rate, jnp.zeros((), wish.dtype)) * wish, 1)
    edges, marks = jnp.cumsum(chance), jnp.arange(size, dtype=wish.dtype) + 0.5
    index = jnp.minimum(jnp.searchsorted(edges, marks), len(weight) - 1)
    is_drawn = (marks < edges[-1]) & (chance[index] > 0)
    return index, jnp.where(is_drawn, chance[index], jnp.inf)


def column_squares(problem: Problem, rows: Rows) -> Array:
    def squares(batch: Batch) -> Array:
        return feature_sums(problem, batch.x, batch.weight[:, None], jnp.square)[0]

    return rows.sum(squares, jnp.zeros(problem.layout.features, problem.structure.dtype))


def _with_unseen_columns(problem: Problem, diagonal: Array, mean_curvature: Array) -> Array:
    """A column that is zero in all the rows surveyed gets its size from all the rows."""

    def fill() -> Array:
        return jnp.where(
            diagonal == 0, mean_curvature[:, None] * column_squares(problem, problem.rows), diagonal
        )

    return lax.cond((diagonal == 0).any(), fill, lambda: diagonal)
