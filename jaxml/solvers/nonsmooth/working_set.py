"""A linear model's Hessian for the parameters that matter, from the rows that matter."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import gram, secant_update
from jaxml.core.rows import Batch, Rows
from jaxml.solvers.curvature import features, penalty_diagonal, row_curvature
from jaxml.solvers.preconditioning.survey import MOST_SAMPLED, column_squares, draw, pass_cost
from jaxml.solvers.problem import Point, Problem, curve


def _capacity(problem: Problem) -> int:
    """L1 leaves no more entries nonzero than there are rows, for each output."""
    size, outputs = problem.structure.size, problem.layout.outputs
    most = 1024 if outputs == 1 else 2048
    return size if size <= most else min(most, outputs * (problem.count + 64))


def _sample_size(problem: Problem) -> int:
    width = _capacity(problem)
    sample = max(8 * width, min(pass_cost(problem) // width, MOST_SAMPLED) // width)
    return sample if 2 * sample < problem.count else problem.count


def _samples(problem: Problem) -> bool:
    return _sample_size(problem) < problem.count


class WorkingSet(NamedTuple):
    members: Array
    matrix: Array
    #: The matrix is at most this many times the Hessian; infinite where that is not known.
    excess: Array
    built_at: Array  # the value of J
    squares: Array  # of each column, roughly

    @classmethod
    def empty(cls, problem: Problem) -> "WorkingSet":
        width, dtype = _capacity(problem), problem.structure.dtype
        squares = column_squares(problem, problem.rows.thinned(max(problem.count // 32, 64)))
        # A column that those rows miss seems tiny, which makes much of the rows that have it.
        squares = jnp.maximum(squares, jnp.finfo(dtype).tiny ** 0.5)
        members, never = jnp.arange(width, dtype=jnp.int32), jnp.asarray(jnp.inf, dtype)
        return cls(members, jnp.zeros((width, width), dtype), never, never, squares)

    def misses(self, problem: Problem, point: Point) -> Array:
        """Whether an entry outside the set is free, or would be."""
        terms = problem.kinks.terms(point.params)
        matters = terms.is_free(point.params) | (terms.pull(point.params, point.grad) > 0)
        return matters.sum() > matters[self.members].sum()

    def refresh(self, problem: Problem, point: Point) -> tuple["WorkingSet", Array]:
        """Rebuilt if the set or the curvature is out of date. Also gives the passes that took."""
        is_due = jnp.isinf(self.built_at) | self.misses(problem, point)
        loss = problem.objective.loss
        if not problem.structure.quadratic_loss:
            has_moved = self.built_at - point.value > 0.01 * jnp.abs(point.value)
            is_due |= has_moved | (not _samples(problem)) | (loss.convex and not loss.curved)
        return lax.cond(is_due, lambda: self._build(problem, point), lambda: self), 2 * is_due

    def corrected(self, problem: Problem, before: Point, after: Point) -> "WorkingSet":
        """With what a step has shown of the true curvature, by the update of BFGS."""
        if not _samples(problem):
            return self
        move = (after.params - before.params)[self.members]
        change = (after.grad - before.grad)[self.members]
        return self._replace(matrix=secant_update(self.matrix, move, change))

    def _build(self, problem: Problem, point: Point) -> "WorkingSet":
        layout, index = problem.layout, self._choose(problem, point)
        shape = layout.outputs, layout.features
        output, column = (layout.to_vector(axis)[index] for axis in jnp.indices(shape))

        def columns(batch: Batch) -> Array:
            rows = features(problem, batch.x)
            return rows if (1, len(index)) == shape else rows[:, column]

        def curvature(batch: Batch) -> Array:
            return row_curvature(problem, point.params, batch)[0]

        def rough_leverage(batch: Batch) -> Array:
            return jnp.minimum(features(problem, batch.x) ** 2 @ (1 / self.squares), 1)

        def of_shard(own: Rows) -> tuple[Array, tuple[Array, Array]]:
            if not _samples(problem):
                weight, rows = own.map(lambda batch: (curvature(batch), columns(batch)))
                return _gram(rows, weight, output), (weight.min()[None], jnp.ones(1, weight.dtype))
            weight, leverage = own.map(lambda batch: (curvature(batch), rough_leverage(batch)))
            # Rows with rare columns are all taken, and no row's chance is very small.
            wish = jnp.abs(weight).sum(1) * leverage
            size = _sample_size(problem) // problem.rows.devices
            drawn, chance = draw(wish + wish.mean() / 4, size, jnp.int32(0))
            rows = lax.map(
                lambda row: columns(own.take(row[None]))[0],
                drawn,
                batch_size=own.block if len(index) < layout.features else len(drawn),
            )
            matrix = _gram(rows, weight[drawn] / chance[:, None], output)
            return matrix, (weight.min()[None], chance.min()[None])

        matrix, (least_weight, least_chance) = problem.rows.by_shard(of_shard)
        is_convex, excess = least_weight.min() >= 0, 1 / least_chance.min()
        penalty, is_whole = _penalty_matrix(problem, point.params, index)
        excess = jnp.where(is_convex & is_whole & (layout.outputs == 1), excess, jnp.inf)
        return self._replace(
            members=index, matrix=matrix + penalty, excess=excess, built_at=point.value
        )

    def _choose(self, problem: Problem, point: Point) -> Array:
        """The free entries, if they leave room, and those with the most to gain."""
        if len(self.members) == len(point.params):
            return self.members
        terms = problem.kinks.terms(point.params)
        is_free, score = terms.is_free(point.params), terms.pull(point.params, point.grad)
        has_room = is_free.sum() <= len(self.members) - 32
        squares = problem.layout.to_vector(jnp.tile(self.squares, (problem.layout.outputs, 1)))
        score = jnp.where(is_free & has_room, jnp.inf, score * lax.rsqrt(squares))
        return lax.top_k(score.astype(jnp.float32), len(self.members))[1]


def _gram(rows: Array, weight: Array, output: Array) -> Array:
    """The ties between outputs are left to the line search."""
    if weight.shape[1] == 1:
        return gram(rows, jnp.abs(weight[:, 0]))
    rows *= jnp.sqrt(jnp.abs(weight))[:, output]
    return jnp.where(output == output[:, None], gram(rows, jnp.ones_like(rows[:, 0])), 0)


def _penalty_matrix(problem: Problem, params: Array, index: Array) -> tuple[Array, Array]:
    """The smooth penalty's Hessian within the set, and whether that is exact."""
    if problem.objective.penalty is None:
        return jnp.zeros((), params.dtype), jnp.array(True)
    if len(index) == len(params):
        units = jnp.eye(len(params), dtype=params.dtype)
        return jax.vmap(functools.partial(curve, problem.penalty, params))(units), jnp.array(True)
    lam, is_diagonal = penalty_diagonal(problem, params)
    return jnp.diag(lam[index]), is_diagonal
