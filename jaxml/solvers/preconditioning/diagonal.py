"""Where no matrix is affordable or known: a diagonal, which at least takes the units out."""

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps, noise
from jaxml.core.rows import Batch
from jaxml.solvers.curvature import feature_sums
from jaxml.solvers.preconditioning.survey import Survey
from jaxml.solvers.problem import Problem

_ROUNDS, _PROBES = 5, 4
EQUILIBRATION_PASSES = _ROUNDS * _PROBES


class Diagonal:
    """A linear model's exact diagonal, with the features' means apart as a term of rank one.

    Features that are never negative, as counts are, all rise and fall with the bias.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.surveyed = problem, problem.count
        self.cost = 10.0

    def empty(self) -> Array:
        layout = self.problem.layout
        return jnp.zeros((2, layout.outputs, layout.features), self.problem.structure.dtype)

    def build(self, survey: Survey, old: Array) -> Array:
        """The inverse of a diagonal, and the vector whose square Sherman and Morrison subtract."""

        def of_batch(batch: Batch) -> Array:
            return feature_sums(self.problem, batch.x, batch.weight[:, None] * batch.y, lambda x: x)

        sums = survey.rows.with_targets(survey.weight).sum(of_batch, 0 * old[0])
        totals = survey.weight.sum(0)
        means = sums * lax.rsqrt(jnp.where(totals > 0, totals, 1))[:, None]
        spread = jnp.maximum(survey.diagonal - means**2, eps(means) ** 0.4 * survey.diagonal)
        inverse = _inverse(spread + survey.ridge)
        return jnp.stack(
            [
                inverse,
                inverse * means * lax.rsqrt(1 + jnp.sum(inverse * means**2, 1, keepdims=True)),
            ]
        )

    def solve(self, factors: Array, vectors: Array) -> Array:
        inverse, shared = factors
        return inverse * vectors - shared * jnp.sum(shared * vectors, 1, keepdims=True)


def _inverse(diagonal: Array) -> Array:
    return 1 / jnp.where(diagonal > 0, diagonal, 1)


def inverse_diagonal(problem: Problem, params: Array) -> Array:
    """For each parameter, a step that suits its units."""
    if problem.structure.layout is None:
        return equilibration(problem, params)
    survey = Survey.of(problem, params, problem.count)
    return problem.layout.to_vector(_inverse(survey.diagonal + survey.ridge))


def equilibration(problem: Problem, params: Array) -> Array:
    """For any J, an inverse diagonal under which the Hessian's rows have about equal norms.

    It needs only products with random signs (Bradley and Murray, 2011).
    """

    def improve(index: Array, scale: Array) -> Array:
        signs = jnp.sign(noise((_PROBES, len(params)), params.dtype, index))
        products = lax.map(lambda sign: problem.hessian_times(params, scale * sign), signs)
        norm = scale * jnp.abs(products).mean(0)
        return jnp.where((norm > 0) & jnp.isfinite(norm), scale * lax.rsqrt(norm), scale)

    return lax.fori_loop(0, _ROUNDS, improve, jnp.ones_like(params)) ** 2
