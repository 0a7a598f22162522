"""The one loop that runs every solver.

A run moves through stages. `advance` takes steps until there is reason to think that it is over.
`verdict.certify` or `verdict.estimate` then measures the gap, and ends the run or sends it back.
`argmin` compiles the stages as one program; `fit` calls them, and compiles only those it needs.
"""

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps
from jaxml.core.packing import select
from jaxml.core.pytree import pytree
from jaxml.solvers import duality
from jaxml.solvers.newton_system import has_cheap_hessian
from jaxml.solvers.problem import Problem
from jaxml.solvers.rule import Rule
from jaxml.solvers.state import Solver, State, takes_minibatches
from jaxml.solvers.status import Status


class Stage(IntEnum):
    ADVANCE = 10
    CERTIFY = 11
    ESTIMATE = 12


@pytree
class Job:
    problem: Problem
    solver: Solver
    rule: Rule


class Watch(NamedTuple):
    """What the driver remembers, to tell when a verdict is worth its cost."""

    progress: Any  # what the last step gained, to first order
    least_progress: Any
    least_value: Any
    idle: Any  # steps in a row that rounding alone explains
    patience: Any
    estimate_below: Any  # the progress under which another estimate is due
    certify_below: Any  # the same for the dual bound; negative where there is none


class Run(NamedTuple):
    state: State
    #: A `Stage` to come, or the final `Status`.
    code: Array
    steps: Array
    passes: Array
    gap: Array
    reference: Array
    watch: Watch


def start(job: Job, params: Array, from_zero: bool = False) -> Run:
    """`from_zero` promises that `params` is the reference point, which saves a pass."""
    problem = job.problem
    state = job.solver.init(problem, problem.kinks.project(params)).typed()
    is_unmoved = not any(part.is_constraint for part in problem.kinks.parts)
    if (from_zero and is_unmoved) or takes_minibatches(job.solver):
        return begin(job, state, state.point.value)
    run = begin(job, state, problem.value(jnp.zeros_like(params)))
    return run._replace(passes=run.passes + 1)


def begin(job: Job, state: State, reference: Array, certify: bool = True) -> Run:
    point = state.point
    unknown = jnp.full_like(point.value, jnp.inf)
    has_bound: Any = False
    is_bound_near: Any = False
    if certify and not takes_minibatches(job.solver) and duality.may_certify(job.problem):
        lam, has_bound = duality.ridge(job.problem, point.params)
        goal = job.rule.aim * job.rule.scale(replace(job.problem, reference=reference), point.value)
        is_bound_near = has_bound & (duality.bound(point.grad, lam) < goal)
    watch = Watch(
        progress=unknown,
        least_progress=unknown,
        least_value=point.value,
        idle=jnp.int32(0),
        patience=jnp.int32(getattr(job.solver, "patience", 20)),
        estimate_below=unknown,
        certify_below=jnp.where(has_bound, unknown, -1),
    )
    is_finite = jnp.isfinite(point.value) & jnp.isfinite(point.grad).all()
    code = first_that_holds(
        (~is_finite, Status.NON_FINITE),
        (is_bound_near, Stage.CERTIFY),
        (job.rule.max_steps == 0, Stage.ESTIMATE),
        otherwise=Stage.ADVANCE,
    )
    return Run(state, code, jnp.int32(0), state.passes, unknown, reference, watch)


def advance(job: Job, run: Run, steps: Any, log_size: int = 0) -> tuple[Run, Array]:
    """Take up to `steps` steps. The log has J and the passes so far, from before the first on."""
    job = replace(job, problem=replace(job.problem, reference=run.reference))
    first = run.steps

    def step(carry: tuple[Run, Array]) -> tuple[Run, Array]:
        run = _step(job, carry[0])
        return run, lax.dynamic_update_index_in_dim(carry[1], log_entry(run), run.steps - first, 0)

    return lax.while_loop(
        lambda carry: (carry[0].code == Stage.ADVANCE) & (carry[0].steps - first < steps),
        step,
        (run, jnp.tile(log_entry(run), (log_size + 1, 1))),
    )


def log_entry(run: Run) -> Array:
    return jnp.stack([run.state.point.value, run.passes])


def _step(job: Job, run: Run) -> Run:
    problem, rule, before, watch = job.problem, job.rule, run.state.point, run.watch
    state = job.solver.step(problem, run.state).typed()
    move, value = state.point.params - before.params, state.point.value
    is_finite = jnp.isfinite(value + state.point.grad @ move)
    state = state._replace(point=select(is_finite, state.point, before))
    run = run._replace(state=state, steps=run.steps + 1, passes=run.passes + state.passes)
    is_last = run.steps >= rule.max_steps
    if takes_minibatches(job.solver):
        code = first_that_holds((~is_finite | is_last, Stage.ESTIMATE), otherwise=Stage.ADVANCE)
        return run._replace(code=code, state=state._replace(stalled=~is_finite))

    progress = jnp.maximum(jnp.abs(problem.slope(before, before.params + move)), state.progress)
    has_improved = (value < watch.least_value - eps(value) * jnp.abs(value)) | (
        progress < watch.least_progress
    )
    faint = problem.noise(value)
    if problem.has_kinked_loss:  # there rounding in the outputs reaches J undiminished
        faint += rule.tol * rule.scale(problem, value)
    watch = watch._replace(
        progress=progress,
        least_progress=jnp.minimum(progress, watch.least_progress),
        least_value=jnp.minimum(value, watch.least_value),
        idle=jnp.where(has_improved | (progress > faint), 0, watch.idle + 1),
    )
    run = run._replace(watch=watch, gap=state.gap)
    is_stuck = state.stalled | is_last | (watch.idle >= watch.patience)
    is_met = rule.is_met(problem, value, state.gap, state.rounding, is_final=is_stuck)

    has_bound, scale = watch.certify_below >= 0, rule.scale(problem, value)
    is_bound_near: Any = False
    if duality.may_certify(problem):
        bound = duality.bound(state.point.grad, duality.ridge(problem, before.params)[0])
        is_bound_near = (bound <= rule.aim * scale) & (bound < watch.certify_below)
    # Where a dual bound exists, an estimate is only for when the bound proves far too loose.
    is_slow = progress <= jnp.where(has_bound, 1e-6, 1) * rule.slow * scale
    has_vanished = (jnp.abs(value) < 1e-5 * problem.gain(value)) & jnp.isinf(watch.estimate_below)
    is_due = (is_slow | (has_vanished & problem.structure.can_recede)) & (
        progress < watch.estimate_below
    )
    if has_cheap_hessian(problem) or problem.kinks:
        # A default solver that crawls gets help from the verdict's Newton steps.
        period = 10 if has_cheap_hessian(problem) and not problem.kinks.are_entrywise else 150
        is_due |= rule.adopts & (run.steps % period == 0)
    code = first_that_holds(
        (value < -(jnp.finfo(value.dtype).max ** 0.75), Status.UNBOUNDED),
        (~is_finite, Status.NON_FINITE),
        (is_bound_near, Stage.CERTIFY),
        (is_met & (is_stuck | ~has_bound), Status.CONVERGED),
        (is_last & ~_is_worth_estimating(job, run), Status.MAX_STEPS),
        (is_stuck | is_due, Stage.ESTIMATE),
        otherwise=Stage.ADVANCE,
    )
    return run._replace(code=code)


def _is_worth_estimating(job: Job, run: Run) -> Array:
    """When the steps run out on a large nonlinear model, an estimate can cost more than the fit."""
    problem = job.problem
    is_close = run.watch.progress <= job.rule.tol * job.rule.scale(problem, run.state.point.value)
    return is_close | problem.is_small | problem.structure.linear


def first_that_holds(*cases: tuple[Any, int], otherwise: int) -> Array:
    code = jnp.int32(otherwise)
    for condition, value in reversed(cases):
        code = jnp.where(condition, jnp.int32(value), code)
    return code
