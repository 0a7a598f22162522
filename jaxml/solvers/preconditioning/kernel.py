"""For wide data: the Hessian's inverse through the rows' kernel matrix, by Woodbury's identity.

(Λ + ΦᵀDΦ)⁻¹ = Λ⁻¹ − Λ⁻¹Φᵀ(D⁻¹ + K)⁻¹ΦΛ⁻¹, where K = ΦΛ⁻¹Φᵀ is formed once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps, inverse_root
from jaxml.core.rows import Batch
from jaxml.solvers.curvature import features
from jaxml.solvers.preconditioning.survey import Survey, matrices_for, pass_cost, solve_by_roots
from jaxml.solvers.problem import Problem


class Factors(NamedTuple):
    variance: Array  # Λ⁻¹; zero until the first build
    kernel: Array
    roots: Array


class Kernel:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.surveyed = problem, problem.count
        self.blocks = matrices_for(problem, problem.count)
        self.cost = 1 + self.blocks * problem.count**3 / pass_cost(problem)

    def empty(self) -> Factors:
        count, width = self.problem.count, self.problem.layout.features
        shapes = width, (count, count), (self.blocks, count, count)
        return Factors(*(jnp.zeros(shape, self.problem.structure.dtype) for shape in shapes))

    def build(self, survey: Survey, old: Factors) -> Factors:
        def form() -> tuple[Array, Array]:
            # Each feature gets at least the ridge that the subtraction above can bear.
            ridge, unit = survey.ridge.mean(0), eps(old.kernel)
            least = jnp.where(ridge > 0, 100 * unit, unit**0.5) * survey.diagonal.mean(0)
            ridge = jnp.maximum(ridge, least)
            variance = 1 / jnp.where(ridge > 0, ridge, 1)
            scale = jnp.sqrt(variance)
            rows = survey.rows.map(lambda batch: features(self.problem, batch.x) * scale)
            return variance, rows @ rows.T

        def root(survey: Survey, output: Array) -> Array:
            scale = jnp.sqrt(survey.weight[:, output])
            inner = jnp.eye(len(scale), dtype=scale.dtype) + scale[:, None] * kernel * scale
            return inverse_root(inner) * scale

        variance, kernel = lax.cond(old.variance[0] > 0, lambda: old[:2], form)
        return Factors(variance, kernel, survey.per_output(root, old.roots, kernel.size))

    def solve(self, factors: Factors, vectors: Array) -> Array:
        problem = self.problem
        prior = problem.layout.to_vector(factors.variance * vectors)

        def outputs(params: Array, batch: Batch) -> Array:
            return jax.vmap(problem.output, (None, 0))(params, batch.x)

        def pull(batch: Batch) -> Array:
            dual = batch.weight[:, None] * batch.y
            return jax.vjp(lambda params: outputs(params, batch), prior)[1](dual)[0]

        dual = solve_by_roots(factors.roots, problem.push(prior).T).T
        pulled = problem.rows.with_targets(dual).sum(pull, jnp.zeros_like(prior))
        return factors.variance * (vectors - problem.layout.to_matrix(pulled))
