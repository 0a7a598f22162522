"""Picks the kind of preconditioner from the problem's shape, and rebuilds it when that pays."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps
from jaxml.core.pytree import PyTree
from jaxml.solvers.preconditioning.blocks import Blocks
from jaxml.solvers.preconditioning.diagonal import EQUILIBRATION_PASSES, Diagonal, equilibration
from jaxml.solvers.preconditioning.kernel import Kernel
from jaxml.solvers.preconditioning.survey import Survey
from jaxml.solvers.problem import Point, Problem

_LARGEST_MATRIX = 4096


def _kind(problem: Problem) -> Any:
    """None unless the model is linear, with features common to its outputs."""
    if problem.structure.layout is None:
        return None
    count, width = problem.count, problem.layout.features
    is_wide = width > min(max(2 * count, 256), _LARGEST_MATRIX)
    if not problem.has_dense_features:
        return Diagonal(problem)
    # A kernel matrix needs all the rows in one place.
    if is_wide and count <= _LARGEST_MATRIX and problem.rows.shards is None:
        return Kernel(problem)
    return Blocks(problem) if width <= _LARGEST_MATRIX else Diagonal(problem)


class Preconditioner(NamedTuple):
    factors: PyTree
    #: Along a shift of all outputs that the loss ignores, only the penalty curves J. This is the
    #: inverse of that curvature for each feature, or NaN if the loss ignores no shift.
    shift: Array | None
    built_at: Array  # the value of J
    age: Array  # in steps

    @classmethod
    def empty(cls, problem: Problem) -> "Preconditioner":
        kind, dtype = _kind(problem), problem.structure.dtype
        never = jnp.asarray(jnp.inf, dtype), jnp.int32(0)
        if kind is None:
            return cls(jnp.zeros(problem.structure.size, dtype), None, *never)
        return cls(kind.empty(), jnp.zeros(problem.layout.features, dtype), *never)

    def refresh(self, problem: Problem, point: Point) -> tuple["Preconditioner", Array]:
        """Rebuilt if J has moved on and the steps since have cost about as much as a rebuild.

        Also gives the passes that took.
        """
        kind = _kind(problem)
        cost = EQUILIBRATION_PASSES if kind is None else kind.cost
        has_moved = self.built_at - point.value > 0.02 * jnp.abs(point.value)
        is_due = self.age >= jnp.where(has_moved, 0.6 * cost, 30 + 4 * cost)
        is_due |= jnp.isinf(self.built_at)

        def rebuild(old: Preconditioner) -> Preconditioner:
            now = point.value, jnp.int32(0)
            if kind is None:
                return Preconditioner(equilibration(problem, point.params), None, *now)
            survey = Survey.of(problem, point.params, kind.surveyed)
            ridge = survey.ridge.mean(0)
            # The gradient's rounding along the shift must not be blown up by a faint ridge.
            inverse = jnp.where(ridge > 0, 1 / (ridge + eps(ridge) * survey.diagonal.mean(0)), 0)
            shift = jnp.where(survey.ignores_shift, inverse, jnp.nan)
            return Preconditioner(kind.build(survey, old.factors), shift, *now)

        fresh = lax.cond(is_due, rebuild, lambda old: old, self)
        passes = jnp.int32(EQUILIBRATION_PASSES if kind is None else 1)
        return fresh._replace(age=fresh.age + 1), is_due * passes

    def apply(self, problem: Problem, vector: Array) -> Array:
        """The stand-in times a vector."""
        if self.shift is None:
            return self.factors * vector
        matrix, ignores_shift = problem.layout.to_matrix(vector), ~jnp.isnan(self.shift)
        common = jnp.where(ignores_shift, matrix.mean(0), 0)
        solved = _kind(problem).solve(self.factors, matrix - common)
        solved += jnp.where(ignores_shift, self.shift * common - solved.mean(0), 0)
        return problem.layout.to_vector(solved)

    @staticmethod
    def passes_to_apply(problem: Problem) -> int:
        return 2 if isinstance(_kind(problem), Kernel) else 0

    @staticmethod
    def is_to_scale(problem: Problem) -> bool:
        """Whether a step of length 1 along its product with the gradient is about right."""
        return isinstance(_kind(problem), Blocks | Kernel)
