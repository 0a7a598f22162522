"""Where no matrix is affordable or known: a diagonal, which at least takes the units out."""

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import noise
from jaxml.solvers.preconditioning.survey import Survey
from jaxml.solvers.problem import Problem

_ROUNDS, _PROBES = 5, 4
EQUILIBRATION_PASSES = _ROUNDS * _PROBES


class Diagonal:
    """A linear model's exact diagonal."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.surveyed = problem, problem.count
        self.cost = 10.0

    def empty(self) -> Array:
        layout = self.problem.layout
        return jnp.zeros((layout.outputs, layout.features), self.problem.structure.dtype)

    def build(self, survey: Survey, old: Array) -> Array:
        total = survey.diagonal + survey.ridge
        return 1 / jnp.where(total > 0, total, 1)

    def solve(self, inverse: Array, vectors: Array) -> Array:
        return inverse * vectors


def inverse_diagonal(problem: Problem, params: Array) -> Array:
    """For each parameter, a step that suits its units."""
    if problem.structure.layout is None:
        return equilibration(problem, params)
    kind = Diagonal(problem)
    survey = Survey.of(problem, params, kind.surveyed)
    return problem.layout.to_vector(kind.build(survey, kind.empty()))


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
