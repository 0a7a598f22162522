"""The one loop that runs every solver, and the verdict on where it ends.

A run moves through stages. `advance` takes steps until there is reason to think that it is over.
`certify` or `estimate` then measures the gap, and either ends the run or sends it back. `argmin`
compiles them as one program; `fit` calls them from the host, and compiles only those it needs.
"""

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import eps
from jaxml.core.packing import select
from jaxml.core.pytree import pytree
from jaxml.solvers import duality
from jaxml.solvers.newton import Newton
from jaxml.solvers.newton_system import fits_densely
from jaxml.solvers.problem import Problem
from jaxml.solvers.recession import recedes
from jaxml.solvers.rule import Rule
from jaxml.solvers.state import Solver, State, takes_minibatches
from jaxml.solvers.status import Status

_full_precision = jax.default_matmul_precision("highest")  # GPUs and TPUs default to fewer digits


class Stage(IntEnum):
    ADVANCE = 5
    CERTIFY = 6
    ESTIMATE = 7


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


@_full_precision
def start(job: Job, params: Array, from_zero: bool = False) -> Run:
    """`from_zero` promises that `params` is the reference point, which saves a pass."""
    problem = job.problem
    state = job.solver.init(problem, params).typed()
    if from_zero or takes_minibatches(job.solver):
        return _begin(job, state, state.point.value)
    run = _begin(job, state, problem.value(jnp.zeros_like(params)))
    return run._replace(passes=run.passes + 1)


def _begin(job: Job, state: State, reference: Array, certify: bool = True) -> Run:
    point = state.point
    unknown = jnp.full_like(point.value, jnp.inf)
    has_bound: Any = False
    if certify and not takes_minibatches(job.solver) and duality.may_certify(job.problem):
        has_bound = duality.ridge(job.problem, point.params)[1]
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
    code = _first(
        (~is_finite, Status.NON_FINITE),
        (job.rule.max_steps == 0, Stage.ESTIMATE),
        otherwise=Stage.ADVANCE,
    )
    return Run(state, code, jnp.int32(0), state.passes, unknown, reference, watch)


@_full_precision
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
        code = _first((~is_finite | is_last, Stage.ESTIMATE), otherwise=Stage.ADVANCE)
        return run._replace(code=code, state=state._replace(stalled=~is_finite))

    progress = jnp.abs(before.grad @ move)
    has_improved = (value < watch.least_value - eps(value) * jnp.abs(value)) | (
        progress < watch.least_progress
    )
    watch = watch._replace(
        progress=progress,
        least_progress=jnp.minimum(progress, watch.least_progress),
        least_value=jnp.minimum(value, watch.least_value),
        idle=jnp.where(has_improved | (progress > problem.noise(value)), 0, watch.idle + 1),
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
    code = _first(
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


@_full_precision
def certify(job: Job, run: Run) -> Run:
    """Bound the gap by duality."""
    problem, point = replace(job.problem, reference=run.reference), run.state.point
    gap, is_convex = duality.certify(problem, point)
    lam, _ = duality.ridge(problem, point.params)
    goal = job.rule.aim * job.rule.scale(problem, point.value)
    below = duality.bound(point.grad, lam) * _shortfall(goal, gap)
    code = _first(
        (is_convex & (gap <= goal), Status.CONVERGED),
        (~is_convex | run.state.stalled | (run.steps >= job.rule.max_steps), Stage.ESTIMATE),
        otherwise=Stage.ADVANCE,
    )
    watch = run.watch._replace(certify_below=jnp.where(is_convex, below, -1))
    gap = jnp.where(is_convex, gap, jnp.inf)
    return run._replace(code=code, gap=gap, passes=run.passes + 2, watch=watch)


@_full_precision
def estimate(job: Job, run: Run) -> Run:
    """Measure the gap by what Newton's method gains from here. The solver's point stays as it is."""
    problem, rule = replace(job.problem, reference=run.reference), job.rule
    point, watch = run.state.point, run.watch
    if takes_minibatches(job.solver):
        value = problem.value(point.params)
        is_finite = jnp.isfinite(value) & ~run.state.stalled
        code = _first((is_finite, Status.MAX_STEPS), otherwise=Status.NON_FINITE)
        state = run.state._replace(point=point._replace(value=value))
        return run._replace(state=state, code=code, passes=run.passes + 1)

    is_cheap = problem.is_small or (problem.structure.linear and fits_densely(problem))
    limit = 60 if is_cheap else 4
    check = Job(problem, Newton(), Rule(rule.tol, rule.aim / 10, eps(point.value), limit + 1))
    polish = _begin(check, Newton().resume(problem, point).typed(), run.reference, certify=False)
    below = jnp.where(jnp.isinf(watch.estimate_below), jnp.inf, jnp.finfo(point.value.dtype).max)
    polish = polish._replace(watch=polish.watch._replace(estimate_below=below.astype(point.value.dtype)))
    polish, _ = advance(check, polish, limit)
    end, newton = polish.state.point, polish.state.memory

    noise = problem.noise(point.value)
    gained = jnp.maximum(point.grad @ (point.params - end.params), point.value - end.value - noise)
    has_settled = newton.is_exact & (newton.decrement <= noise) & (polish.code != Stage.ADVANCE)
    left = jnp.minimum(polish.gap, jnp.where(has_settled, 10 * newton.decrement, jnp.inf))
    gap = jnp.maximum(gained, 0) + left
    is_unbounded = polish.code == Status.UNBOUNDED
    if problem.structure.can_recede:
        is_unbounded |= lax.cond(
            jnp.isinf(polish.gap), lambda: recedes(problem, end, newton.direction), lambda: False
        )

    is_idle = watch.idle >= watch.patience
    is_limited = run.state.stalled | (
        is_idle & (gained <= noise + eps(noise) ** 0.5 * jnp.abs(point.value))
    )
    is_last = run.steps >= rule.max_steps
    is_met = rule.is_met(problem, point.value, gap, polish.state.rounding, is_limited | is_last)
    code = _first(
        (is_unbounded, Status.UNBOUNDED),
        (is_met, Status.CONVERGED),
        (is_limited, Status.PRECISION_LIMIT),
        (is_last, Status.MAX_STEPS),
        otherwise=Stage.ADVANCE,
    )
    watch = watch._replace(
        patience=jnp.where(is_idle, 4 * watch.patience, watch.patience),
        estimate_below=jnp.minimum(watch.progress, watch.estimate_below)
        * _shortfall(rule.aim * rule.scale(problem, point.value), gap),
    )
    return run._replace(code=code, gap=gap, passes=run.passes + polish.passes, watch=watch)


def solve(job: Job, params: Array) -> Run:
    """All stages as one traced program."""

    def resume(run: Run) -> Run:
        run, _ = advance(job, run, job.rule.max_steps)
        if duality.may_certify(job.problem) and not takes_minibatches(job.solver):
            run = lax.cond(run.code == Stage.CERTIFY, certify, lambda _, run: run, job, run)
        # Unlike `cond`, a loop skips the work under `vmap` too, when no member needs it.
        return lax.while_loop(lambda r: r.code == Stage.ESTIMATE, lambda r: estimate(job, r), run)

    return lax.while_loop(lambda run: run.code >= Stage.ADVANCE, resume, start(job, params))


def _shortfall(goal: Array, gap: Array) -> Array:
    """The factor by which a sign of convergence must shrink before the gap is measured again."""
    return jnp.clip(jnp.nan_to_num(goal / gap), 1e-3, 0.5)


def _first(*cases: tuple[Any, int], otherwise: int) -> Array:
    code = jnp.int32(otherwise)
    for condition, value in reversed(cases):
        code = jnp.where(condition, jnp.int32(value), code)
    return code
