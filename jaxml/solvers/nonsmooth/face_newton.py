"""Newton's method for any penalty with a prox. It measures the gap that other solvers leave.

Near a point, the prox maps onto a face on which the penalty is smooth, such as the nonzero entries
for L1. The prox's derivative P describes that face, so no penalty needs code of its own.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import eps, noise
from jaxml.core.pytree import PyTree, pytree
from jaxml.solvers.line_search import backtrack
from jaxml.solvers.newton import Newton, conclude, propose
from jaxml.solvers.nonsmooth.proximal_gradient import descend, step_units
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State


@pytree
class Face(Problem):
    """J to second order along the face through `anchor`, which is prox(source, step)."""

    anchor: Any = None
    source: Any = None
    step: Any = None

    @classmethod
    def through(cls, problem: Problem, anchor: Array, source: Array, step: Array) -> "Face":
        fields = vars(replace(problem, structure=problem.structure.entangled))
        return cls(**fields, anchor=anchor, source=source, step=step)

    def along(self, vector: Array) -> Array:
        """P times a vector."""
        return self.kinks.along(self.source, self.step, vector)

    @property
    def is_held(self) -> Array:
        return self.along(noise(self.source.shape, self.source.dtype)) == 0

    def unpack(self, params: Array) -> PyTree:
        return super().unpack(self.anchor + self.along(params - self.anchor))

    def penalty(self, params: Array) -> Array:
        """The smooth penalty, and the other's curvature P(I − P)/step. Its slope is left out."""
        move = params - self.anchor
        along, probe = self.along(move), self.along(noise(move.shape, move.dtype))
        # Moves off the face do nothing. They get a curvature, to keep the Hessian definite.
        is_flat = jnp.abs(self.along(probe) - probe).max() <= 16 * eps(move)
        across = jnp.where(is_flat, move - along, jnp.where(self.is_held, move, 0))
        curved = jnp.where(is_flat, 0, along * (move - along))
        return super().penalty(params) + jnp.sum((curved + across**2) / self.step) / 2


@pytree
class FaceNewton:
    """A proximal gradient step picks the face, and a Newton step minimises J along it."""

    patience = 3

    def init(self, problem: Problem, params: Array) -> State:
        return self.resume(problem, problem.evaluate(params))

    def resume(self, problem: Problem, point: Point) -> State:
        newton = Newton().resume(replace(problem, structure=problem.structure.entangled), point)
        return State(point, newton.memory._replace(model=step_units(problem, point.params)))

    def step(self, problem: Problem, state: State) -> State:
        before, kinks = state.memory, problem.kinks
        first = descend(problem, state.point, before.model, jnp.ones_like(state.point.value))
        near, step = first.point, first.rate * before.model
        face = Face.through(problem, near.params, first.source, step)
        slope = face.along(near.grad + (first.source - near.params) / step)
        proposal, memory = propose(face, near._replace(grad=slope), before)

        def path(length: Any) -> Array:
            return kinks.prox(first.source + length * proposal.direction, step)

        # The way off a saddle has no slope to give it a sign, and a bound may block one side.
        forward, backward = (jnp.abs(path(sign) - near.params).sum() for sign in (1, -1))
        sign = jnp.where((slope @ proposal.direction == 0) & (backward > forward), -1, 1)
        found = backtrack(problem, near, lambda length: path(sign * length))

        move, end = near.params - state.point.params, found.point
        decrement = jnp.abs(slope @ proposal.direction) + move @ (move / step)
        # An entry that the step has set loose may have much to gain, if it is nearly redundant.
        after = Face.through(problem, end.params, end.params - step * end.grad, step)
        is_loosened = (face.is_held & ~after.is_held).any() & (decrement > proposal.rounding)
        proposal = proposal._replace(
            is_exact=proposal.is_exact & first.is_lower & ~is_loosened,
            passes=proposal.passes + first.passes,
        )
        state = conclude(memory._replace(model=step), proposal, decrement, found)
        return state._replace(stalled=state.stalled & (move @ (move / step) <= proposal.rounding))
