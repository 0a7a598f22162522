"""For tall data: a Hessian block per output, from rows drawn in proportion to their curvature."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import diagonal, gram, inverse_root
from jaxml.core.rows import Rows
from jaxml.solvers.curvature import features
from jaxml.solvers.preconditioning.survey import (
    MOST_SAMPLED,
    Survey,
    draw,
    matrices_for,
    pass_cost,
    solve_by_roots,
)
from jaxml.solvers.problem import Problem, curve


class Blocks:
    def __init__(self, problem: Problem) -> None:
        self.problem, count = problem, problem.count
        self.width = width = problem.layout.features
        self.blocks = blocks = matrices_for(problem, width)
        thinned = max(min(count // 16, MOST_SAMPLED // width), 200 * width * blocks)
        self.surveyed = thinned if 3 * thinned < count else count
        # Four rows a feature give a fair spectrum. More are taken while they cost under a pass.
        sample = max(4 * width, pass_cost(problem) // (blocks * width**2))
        self.sample = sample if 2 * sample < self.surveyed else self.surveyed
        per_block = (self.sample + width) * width**2 + 1000 * self.surveyed
        self.cost = 2 * self.surveyed / count + blocks * per_block / pass_cost(problem)

    def empty(self) -> Array:
        return jnp.zeros((self.blocks, self.width, self.width), self.problem.structure.dtype)

    def build(self, survey: Survey, old: Array) -> Array:
        return survey.per_output(self._root, old, max(self.sample, self.width) * self.width)

    def solve(self, roots: Array, vectors: Array) -> Array:
        return solve_by_roots(roots, vectors)

    def _root(self, survey: Survey, output: Array) -> Array:
        problem, size = self.problem, -(-self.sample // survey.rows.devices)

        def of_shard(rows: Rows, weight: Array) -> tuple[Array, None]:
            index, chance = draw(weight, size, output)
            return gram(features(problem, rows.take(index).x), weight[index] / chance), None

        matrix = survey.rows.by_shard(of_shard, survey.weight[:, output])[0]
        # A sample misses rare columns. The survey's diagonal makes up for them.
        missed = jnp.maximum(survey.diagonal[output] - 2 * diagonal(matrix), 0)
        if problem.layout.outputs > 1:
            return inverse_root(matrix + jnp.diag(missed + survey.ridge[output]))
        units = jnp.eye(self.width, dtype=matrix.dtype)
        penalty = jax.vmap(lambda unit: curve(problem.penalty, survey.params, unit))(units)
        return inverse_root(matrix + jnp.diag(missed) + penalty)
