"""A cheap stand-in for the inverse Hessian. It only proposes steps: no verdict rests on it.

For a linear model it is one Hessian block per output, each from a sample of the rows drawn in
proportion to their curvature. For any other J it is a diagonal that evens out the units.
"""

import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps, gram, inverse_root, noise
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch
from jaxml.solvers.curvature import features, penalty_diagonal, row_curvature
from jaxml.solvers.problem import Point, Problem, curve

K = lambda name, default: float(os.environ.get(name, default))
_MOST_FEATURES = 4096
_MOST_ENTRIES = 2**26  # of all blocks together; past it, the outputs share one block


class _Plan(NamedTuple):
    """Sizes that follow from the problem's shape."""

    blocks: int  # 0 for a diagonal
    pool: int  # rows whose curvature is looked at
    sample: int  # rows of the pool in each block
    cost: float  # of a rebuild, in passes

    @classmethod
    def of(cls, problem: Problem) -> "_Plan":
        layout, count = problem.structure.layout, problem.count
        if layout is None:
            return cls(0, 0, 0, 20)
        outputs, width = layout.outputs, layout.features
        if width > min(_MOST_FEATURES, max(K("WIDE", 2) * count, 256)):
            return cls(0, count, 0, 2)
        blocks = outputs if outputs * width**2 <= _MOST_ENTRIES else 1
        pool = max(count // 16, 200 * width * blocks)
        pool = pool if 3 * pool < count else count
        # In multiplications at the speed of a square product. A pass is bound by memory instead.
        per_pass = count * (width * (20 + 2 * outputs) + 300 * outputs)
        sample = min(pool, max(int(K("S", 4) * width), int(K("SP", 1) * per_pass) // (blocks * width**2)))
        sample = pool if 2 * sample > pool else sample
        per_block = (sample + width) * width**2 + 1000 * pool
        return cls(blocks, pool, sample, 2 * pool / count + blocks * per_block / per_pass)


class Preconditioner(NamedTuple):
    #: For each block R, with RᵀR its inverse; or the inverse diagonal.
    inverse: Array
    #: For a loss that ignores a shift of all outputs, as softmax does, the inverse curvature along
    #: that shift, which is the penalty's alone. NaN for other losses.
    shift: Array
    built_at: Array  # the J
    age: Array

    @classmethod
    def empty(cls, problem: Problem) -> "Preconditioner":
        structure, blocks = problem.structure, _Plan.of(problem).blocks
        width = structure.layout.features if structure.layout else 0
        inverse = jnp.zeros((blocks, width, width) if blocks else structure.size, structure.dtype)
        nothing = jnp.asarray(jnp.inf, structure.dtype)
        return cls(inverse, jnp.zeros(width, structure.dtype), nothing, jnp.int32(0))

    def refresh(self, problem: Problem, point: Point) -> tuple["Preconditioner", Array]:
        """Rebuild if it is likely to pay. Also gives the passes taken."""
        plan = _Plan.of(problem)
        has_moved = self.built_at - point.value > K("MOVE", 0.02) * jnp.abs(point.value)
        is_due = jnp.where(has_moved, self.age >= K("AGE", 0.7) * plan.cost, self.age >= 30 + 4 * plan.cost)
        is_due |= jnp.isinf(self.built_at)

        def rebuild() -> tuple[Array, Array, Array, Array]:
            if problem.structure.layout is None:
                return _equilibration(problem, point.params), self.shift, point.value, jnp.int32(0)
            return *_from_rows(problem, point.params, plan, self.inverse), point.value, jnp.int32(0)

        fresh = Preconditioner(*lax.cond(is_due, rebuild, lambda: tuple(self)))
        passes = 1 if problem.structure.layout else int(plan.cost)
        return fresh._replace(age=fresh.age + 1), jnp.where(is_due, jnp.int32(passes), 0)

    def apply(self, problem: Problem, vectors: Array) -> Array:
        """The stand-in times each of a stack of vectors."""
        layout = problem.structure.layout
        if layout is None:
            return self.inverse * vectors
        matrices = jax.vmap(layout.to_matrix, out_axes=1)(vectors)  # output, vector, feature
        ignores_shift = ~jnp.isnan(self.shift)
        common = jnp.where(ignores_shift, matrices.mean(0), 0)
        if self.inverse.ndim == 1:
            solved = layout.to_matrix(self.inverse)[:, None] * (matrices - common)
        else:
            groups = (matrices - common).reshape(len(self.inverse), -1, layout.features)
            solved = jnp.stack([groups[:, i:i+1] @ self.inverse.mT @ self.inverse for i in range(groups.shape[1])], 1).reshape(matrices.shape) if groups.shape[1] <= 2 else (groups @ self.inverse.mT @ self.inverse).reshape(matrices.shape)
        solved += jnp.where(ignores_shift, self.shift * common - solved.mean(0), 0)
        return jax.vmap(layout.to_vector, in_axes=1)(solved)


def _from_rows(problem: Problem, params: Array, plan: _Plan, old: Array) -> tuple[Array, Array]:
    layout = problem.structure.layout
    assert layout is not None
    ridge = layout.to_matrix(penalty_diagonal(problem, params)[0])

    pool = problem.rows.thinned(plan.pool)

    def survey(batch: Batch) -> tuple[PyTree, Array]:
        weight, along_shift = map(jnp.abs, row_curvature(problem, params, batch))
        return (weight.T @ features(problem, batch.x) ** 2, along_shift.sum()), weight

    (diagonal, along_shift), weight = pool.fold(
        survey, (jnp.zeros_like(ridge), jnp.zeros((), params.dtype))
    )
    if plan.pool < problem.count:
        diagonal = _with_unseen_columns(problem, diagonal, weight.sum(0) / problem.total_weight)
    ignores_shift = (layout.outputs > 1) & (along_shift < eps(params) ** 0.5 * weight.sum())
    common = ridge.mean(0)
    shift = jnp.where(ignores_shift, jnp.where(common > 0, 1 / common, 0), jnp.nan)
    if not plan.blocks:
        total = layout.to_vector(diagonal + ridge)
        if K("ID", 0): total = total * 0 + 1
        return 1 / jnp.where(total > 0, total, 1), shift

    if plan.blocks == 1:
        weight, diagonal, ridge = weight.mean(1, keepdims=True), diagonal.mean(0)[None], common[None]

    def block(output: Array) -> Array:
        index, row_weight = _sample(weight[:, output], plan.sample, output)
        matrix = gram(features(problem, pool.take(index).x), row_weight)
        # A sample misses rare columns. The exact diagonal makes up for them.
        missed = jnp.maximum(diagonal[output] - 2 * jnp.diagonal(matrix), 0)
        if layout.outputs > 1:
            return inverse_root(matrix + jnp.diag(missed + ridge[output]))
        penalty = jax.vmap(lambda e: curve(problem.penalty, params, e))(jnp.eye(len(params), dtype=params.dtype))
        return inverse_root(matrix + jnp.diag(missed) + penalty)

    # At a start from zero all outputs have the same block, and one serves for all.
    alike = jnp.allclose(weight, weight[:, :1], atol=0) & jnp.allclose(ridge, ridge[:1], atol=0)

    def store(output: Array, roots: Array) -> Array:
        return roots.at[output].set(lax.cond(alike & (output > 0), lambda _: roots[0], block, output))

    return lax.fori_loop(0, plan.blocks, store, old), shift


def _with_unseen_columns(problem: Problem, diagonal: Array, mean_curvature: Array) -> Array:
    """A column that is zero throughout the pool gets its size from all the rows."""

    def fill() -> Array:
        squares = problem.rows.sum(
            lambda batch: batch.weight @ features(problem, batch.x) ** 2, jnp.zeros_like(diagonal[0])
        )
        return jnp.where(diagonal == 0, mean_curvature[:, None] * squares, diagonal)

    return lax.cond((diagonal == 0).any(), fill, lambda: diagonal)


def _sample(weight: Array, size: int, salt: Array) -> tuple[Array, Array]:
    """`size` rows, drawn without replacement in proportion to weight, and their unbiased weights."""
    if size >= len(weight):
        return jnp.arange(size), weight
    # The jitter keeps the even spacing below from falling in step with a period in the rows.
    wish = weight * (1 + noise(weight.shape, weight.dtype, salt) / 4)

    def raise_rate(_: Array, rate: Array) -> Array:
        certain = rate * wish >= 1
        rest = jnp.sum(jnp.where(certain, 0, wish))
        return jnp.where(rest > 0, (size - jnp.sum(certain, dtype=wish.dtype)) / rest, rate)

    chance = jnp.minimum(lax.fori_loop(0, 4, raise_rate, jnp.zeros((), wish.dtype)) * wish, 1)
    edges, marks = jnp.cumsum(chance), jnp.arange(size, dtype=wish.dtype) + 0.5
    index = jnp.minimum(jnp.searchsorted(edges, marks), len(weight) - 1)
    is_drawn = (marks < edges[-1]) & (chance[index] > 0)
    return index, jnp.where(is_drawn, weight[index] / chance[index], 0)


def _equilibration(problem: Problem, params: Array) -> Array:
    """An inverse diagonal under which the Hessian's rows have about equal norms, from products
    with random vectors alone (Bradley and Murray, 2011)."""

    def improve(round_: Array, scale: Array) -> Array:
        signs = jnp.sign(noise((4, len(params)), params.dtype, round_))
        products = lax.map(lambda sign: problem.hessian_times(params, scale * sign), signs)
        norm = scale * jnp.abs(products).mean(0)
        return jnp.where((norm > 0) & jnp.isfinite(norm), scale * lax.rsqrt(norm), scale)

    return lax.fori_loop(0, 5, improve, jnp.ones_like(params)) ** 2
