"""Neighbouring penalties on one linear model, solved together.

Reading X costs more than multiplying it by a few vectors, and a Hessian costs many passes. So a
window of members shares each pass, and all take Newton steps with one matrix. That matrix is at
most `excess` times a member's own Hessian, where `excess` is the largest ratio of their rows'
curvatures, so the gap is at most that many times the decrement. A member that this does not settle
is left to the driver.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.linalg import diagonal, gram, secant_update
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch, Rows
from jaxml.fitting.blas import single_threaded_blas
from jaxml.fitting.bursts import Outcome
from jaxml.solvers.curvature import features, loss_curvature, row_curvature
from jaxml.solvers.driver import Job
from jaxml.solvers.newton_system import fits_densely, rounding_level
from jaxml.solvers.nonsmooth.proximal_newton import doubt_of_old_matrix, minimise_model
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.status import Status

_SLOW = 0.1  # the pace at which a new matrix pays
_MOST_BUILDS = 8


def can_share(problem: Problem) -> bool:
    structure = problem.structure
    return (
        not problem.is_small
        and structure.linear
        and structure.outputs == 1
        and structure.size < problem.count
        and fits_densely(problem)
        and structure.quadratic_penalty
        and problem.kinks.are_entrywise
        and not problem.has_kinked_loss
    )


def solve_together(jobs: Sequence[Job], start: np.ndarray, is_wide: bool) -> list[Outcome | None]:
    """An outcome that has failed is only a place from which to go on."""
    # A quadratic loss needs one pass a member, and only to confirm what the matrix predicts.
    width = (32 if jobs[0].problem.structure.quadratic_loss else 8) if is_wide else 1
    with single_threaded_blas():
        return [member.outcome for member in _Window(jobs[0].problem, start, width).solve(jobs)]


class _Step(NamedTuple):
    #: J before the step, and how far rounding may have moved it.
    value: Any
    noise: Any
    #: After the step, with the loss and its gradient as the matrix predicts them.
    end: Point
    decrement: Any
    gap: Any
    #: Whether more steps are of no use; and whether that is because the gap is small enough.
    is_done: Any
    is_met: Any
    #: Whether the matrix is too near to singular for any proof.
    is_blind: Any


@dataclass(eq=False)
class _Member:
    job: Job  # without rows
    #: Its lowest point, with the loss alone and its gradient.
    point: Any = None
    step: Any = None
    history: list[Any] = field(default_factory=list)
    #: The factor by which the last step shrank the decrement.
    pace: float = 0.0
    builds: int = 0

    @property
    def outcome(self) -> Outcome | None:
        if not self.history or not np.isfinite(self.history[-1]):
            return None
        loss = self.job.problem.objective.loss
        # Unless the curvature is known to change slowly, a decrement must be seen to collapse.
        is_trusted = loss.concordant or self.job.problem.structure.quadratic_loss or self.pace < 0.2
        status = Status.CONVERGED if self.step.is_met and is_trusted else Status.MAX_STEPS
        params, history = np.array(self.point.params), np.array(self.history)
        return Outcome(params, status, float(self.step.gap), history, self.job.solver)


class _Window:
    def __init__(self, problem: Problem, start: np.ndarray, width: int) -> None:
        self._problem, self._width = problem, width
        self._passes_a_build = 2 + problem.structure.size // 100
        self._last = self._build(start)

    def solve(self, jobs: Sequence[Job]) -> list[_Member]:
        members = [_Member(replace(job, problem=replace(job.problem, rows=None))) for job in jobs]
        waiting, window = deque(members), list[_Member]()
        while self._is_convex and (window or waiting):
            while waiting and len(window) < self._width:
                window.append(member := waiting.popleft())
                self._propose(member, self._last, self._last)
                self._last = member.step.end
            looks = self._look([member.step.end.params for member in window])
            for member, (point, excess) in zip(window, looks, strict=True):
                self._advance(member, point, excess)
            self._last = window[-1].step.end
            self._age += 1
            window = [member for member in window if not member.step.is_done]
            if window and self._is_held_up(window[0]) and not self._help(window[0]):
                window.pop(0)
        return members

    def _is_held_up(self, member: _Member) -> bool:
        patience = self._passes_a_build * (4 if member.pace < _SLOW else 1)
        return self._age >= patience

    def _help(self, member: _Member) -> bool:
        """Give a member its own Hessian, unless that has been tried enough."""
        member.builds += 1
        is_hopeless = member.builds > (1 if member.step.is_blind else _MOST_BUILDS)
        if is_hopeless or self._problem.structure.quadratic_loss:
            self._age = 0
            return False
        point = self._build(member.point.params)
        self._propose(member, point, point)
        return True

    def _advance(self, member: _Member, point: Point, excess: float) -> None:
        before, promised = member.point, member.step.decrement
        self._propose(member, point, before if member.history else point, excess)
        if not member.history or member.step.value <= member.history[-1] + member.step.noise:
            member.history.append(member.step.value)
            if member.step.is_met and len(member.history) > 1:
                # Rounding in a secant can hide a flat direction, so the verdict goes without it.
                self._propose(member, point, point, excess)
        else:
            self._propose(member, before, point)
        member.pace = float(member.step.decrement) / float(promised) if promised else 0

    def _propose(self, member: _Member, point: Point, other: Point, excess: float = np.inf) -> None:
        step = _propose(member.job, self._loss_at_zero, self._matrix, point, other, excess)
        member.point, member.step = point, jax.tree.map(np.asarray, step)

    def _build(self, params: np.ndarray) -> Point:
        sums, self._weight, least = _curvature(self._problem, params)
        self._loss_at_zero, loss, grad, self._matrix = sums
        self._is_convex, self._age = float(least) >= 0, 0
        return Point._make(map(np.asarray, (params, loss, grad)))

    def _look(self, params: list[np.ndarray]) -> list[tuple[Point, float]]:
        padded = np.stack(params + params[-1:] * (self._width - len(params)))
        found = map(np.asarray, _look(self._problem, padded, self._weight))
        return [
            (Point(at, loss, grad), float(excess))
            for at, loss, grad, excess in zip(params, *found, strict=False)
        ]


@small_program()
def _curvature(problem: Problem, params: Array) -> tuple[PyTree, Array, Array]:
    """The loss at zero, and here with its gradient and its Hessian; each row's share in that
    Hessian; and the least share."""

    def of_batch(batch: Batch) -> tuple[PyTree, Array]:
        weight = row_curvature(problem, params, batch)[0][:, 0]
        loss, grad = jax.value_and_grad(problem.loss)(params, batch)
        at_zero = problem.loss(0 * params, batch)
        return (at_zero, loss, grad, gram(features(problem, batch.x), weight)), weight

    zeros = tuple(jnp.zeros(rank * params.shape, params.dtype) for rank in (0, 0, 1, 2))
    sums, weight = problem.rows.fold(of_batch, zeros)
    return sums, weight, weight.min()


@small_program()
def _look(problem: Problem, params: Array, shared: Array) -> tuple[Array, Array, Array]:
    """For each row of `params`: the loss, its gradient, and the excess of the shared matrix."""

    def of_output(output: Array, y: PyTree) -> tuple[Array, Array, Array]:
        value, slope = jax.value_and_grad(problem.output_loss)(output, y)
        return value, slope, loss_curvature(problem, output, y)[1]

    def visit(sums: tuple[Array, ...], batch: Batch) -> tuple[tuple[Array, ...], None]:
        (y, theirs), weight = batch.y, batch.weight
        of_members = jax.vmap(problem.output, (0, None))
        of_rows = jax.vmap(of_members, (None, 0), 1)
        outputs, pull = jax.vjp(lambda p: of_rows(p, batch.x), params)
        values, slopes, own = jax.vmap(jax.vmap(of_output), (0, None))(outputs, y)
        own = jnp.maximum(weight * own, 0)
        ratios = jnp.where((theirs <= own) | (weight == 0), 1, theirs / own)
        (grads,), (loss, grad, excess) = pull(weight[:, None] * slopes), sums
        return (
            loss + (weight * values).sum(1),
            grad + grads,
            jnp.maximum(excess, ratios.max(1)),
        ), None

    def of_shard(rows: Rows) -> tuple[PyTree, Array]:
        zeros = jnp.zeros_like(params)
        loss, grad, excess = rows.scan(visit, (zeros[:, 0], zeros, zeros[:, 0]))[0]
        return (loss, grad), excess[None]

    (loss, grad), excess = problem.rows.beside(shared).by_shard(of_shard)
    return loss, grad, excess.max(0)


@small_program()
def _propose(
    job: Job, at_zero: Array, shared: Array, loss: Point, other: Point, excess: Array
) -> _Step:
    problem, params = job.problem, loss.params
    problem = replace(problem, reference=at_zero + problem.value(0 * params))
    penalty, terms = problem.evaluate(params), problem.kinks.terms(params)
    point = Point(params, loss.value + penalty.value, loss.grad + penalty.grad)
    own, ridge = shared, jax.hessian(problem.penalty)(params)
    if not problem.structure.quadratic_loss:
        own = secant_update(shared, other.params - params, other.grad - loss.grad)
    target, doubt, energy = minimise_model(problem, point, own + ridge, terms)
    doubt = doubt_of_old_matrix(problem, doubt, (terms.l1 == 0) & (diagonal(ridge) == 0))
    move, decrement = target - params, jnp.abs(problem.slope(point, target))
    change = own @ move
    end = Point(target, loss.value + move @ (loss.grad + change / 2), loss.grad + change)
    # J is convex, so a small enough decrement outweighs any finite doubt.
    rounding = rounding_level(point, energy)
    gap = excess * (decrement + jnp.minimum(doubt, 2 * jnp.sqrt((decrement + rounding) * doubt)))
    in_vain = excess * decrement * jnp.where(jnp.isinf(doubt), 1, 1e6)
    is_met, is_futile = job.rule.is_met(
        problem, point.value, jnp.stack([gap, in_vain]), rounding, False
    )
    noise = problem.noise(point.value)
    return _Step(
        point.value, noise, end, decrement, gap, is_met | is_futile, is_met, jnp.isinf(doubt)
    )
