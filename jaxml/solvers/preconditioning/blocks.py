"""For tall data: a Hessian block per output, from rows drawn in proportion to their curvature."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import diagonal, gram, inverse_root, noise
from jaxml.solvers.curvature import features
from jaxml.solvers.preconditioning.survey import Survey, matrices_for, pass_cost, solve_by_roots
from jaxml.solvers.problem import Problem, curve


class Blocks:
    def __init__(self, problem: Problem) -> None:
        self.problem, count = problem, problem.count
        self.width = width = problem.layout.features
        self.blocks = blocks = matrices_for(problem, width)
        thinned = max(count // 16, 200 * width * blocks)
        self.surveyed = thinned if 3 * thinned < count else count
        # Four rows a feature give a fair spectrum. More are taken while they cost under a pass.
        sample = max(4 * width, pass_cost(problem) // (blocks * width**2))
        self.sample = sample if 2 * sample < self.surveyed else self.surveyed
        per_block = (self.sample + width) * width**2 + 1000 * self.surveyed
        self.cost = 2 * self.surveyed / count + blocks * per_block / pass_cost(problem)

    def empty(self) -> Array:
        return jnp.zeros((self.blocks, self.width, self.width), self.problem.structure.dtype)

    def build(self, survey: Survey, old: Array) -> Array:
        return survey.per_output(self._root, old)

    def solve(self, roots: Array, vectors: Array) -> Array:
        return solve_by_roots(roots, vectors)

    def _root(self, survey: Survey, output: Array) -> Array:
        problem, weight = self.problem, survey.weight[:, output]
        index, weight = _draw(weight, self.sample, output)
        matrix = gram(features(problem, survey.rows.take(index).x), weight)
        # A sample misses rare columns. The survey's diagonal makes up for them.
        missed = jnp.maximum(survey.diagonal[output] - 2 * diagonal(matrix), 0)
        if problem.layout.outputs > 1:
            return inverse_root(matrix + jnp.diag(missed + survey.ridge[output]))
        units = jnp.eye(self.width, dtype=matrix.dtype)
        penalty = jax.vmap(lambda unit: curve(problem.penalty, survey.params, unit))(units)
        return inverse_root(matrix + jnp.diag(missed) + penalty)


def _draw(weight: Array, size: int, salt: Array) -> tuple[Array, Array]:
    """`size` rows, drawn without replacement in proportion to weight, and unbiased weights."""
    if size == len(weight):
        return jnp.arange(size), weight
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
    return index, jnp.where(is_drawn, weight[index] / chance[index], 0)
