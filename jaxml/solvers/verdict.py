"""The stages that measure a run's gap, whichever solver made it."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import eps
from jaxml.core.packing import select, when
from jaxml.solvers import duality
from jaxml.solvers.driver import Job, Run, Stage, advance, begin, first_that_holds
from jaxml.solvers.newton import Newton
from jaxml.solvers.newton_system import has_cheap_hessian
from jaxml.solvers.nonsmooth.augmented_lagrangian import AugmentedLagrangian
from jaxml.solvers.nonsmooth.face_newton import FaceNewton
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.recession import recedes
from jaxml.solvers.rule import Rule
from jaxml.solvers.state import takes_minibatches
from jaxml.solvers.status import Status


def certify(job: Job, run: Run) -> Run:
    """Bound the gap by duality."""
    problem, point = replace(job.problem, reference=run.reference), run.state.point
    gap, is_convex = duality.certify(problem, point)
    lam, _ = duality.ridge(problem, point.params)
    goal = job.rule.aim * job.rule.scale(problem, point.value)
    below = duality.bound(point.grad, lam) * _shortfall(goal, gap)
    code = first_that_holds(
        (is_convex & (gap <= goal), Status.CONVERGED),
        (~is_convex | run.state.stalled | (run.steps >= job.rule.max_steps), Stage.ESTIMATE),
        otherwise=Stage.ADVANCE,
    )
    watch = run.watch._replace(certify_below=jnp.where(is_convex, below, -1))
    gap = jnp.where(is_convex, gap, jnp.inf)
    return run._replace(code=code, gap=gap, passes=run.passes + 2, watch=watch)


def estimate(job: Job, run: Run) -> Run:
    """Measure the gap by what Newton's method gains from here."""
    problem, rule = replace(job.problem, reference=run.reference), job.rule
    point, watch = run.state.point, run.watch
    if takes_minibatches(job.solver):
        value = problem.value(point.params)
        is_finite = jnp.isfinite(value) & ~run.state.stalled
        code = first_that_holds((is_finite, Status.MAX_STEPS), otherwise=Status.NON_FINITE)
        state = run.state._replace(point=point._replace(value=value))
        return run._replace(state=state, code=code, passes=run.passes + 1)

    # A loss with kinks is measured through a smooth J that lies just below it.
    smooth, first, lift, adopts = problem, point, jnp.zeros_like(point.value), rule.adopts
    if isinstance(job.solver, AugmentedLagrangian):
        smooth, first, lift = job.solver.lower_bound(problem, run.state)
        adopts = False
    polish = _polish(smooth, first, rule, is_first=jnp.isinf(watch.estimate_below))
    end, newton = polish.state.point, polish.state.memory

    noise = problem.noise(point.value)
    gained = jnp.maximum(-smooth.slope(first, end.params), first.value - end.value - noise)
    has_settled = newton.is_exact & (newton.decrement <= noise) & (polish.code != Stage.ADVANCE)
    left = lift + jnp.minimum(polish.gap, jnp.where(has_settled, 10 * newton.decrement, jnp.inf))
    is_unbounded = polish.code == Status.UNBOUNDED
    if problem.structure.can_recede:
        is_open = jnp.isinf(polish.gap)
        is_unbounded |= when(is_open, lambda at: recedes(smooth, at, newton.direction), end, False)

    is_idle = watch.idle >= watch.patience
    is_limited = run.state.stalled | (is_idle & (gained <= problem.slack(point.value)))
    is_last = run.steps >= rule.max_steps
    adopts &= ~is_last & ~is_unbounded & (end.value <= point.value + noise)
    point, gap = select(adopts, end, point), jnp.where(adopts, 0, jnp.maximum(gained, 0)) + left
    is_limited &= ~adopts | polish.state.stalled | (gained <= noise)
    rounding = jnp.maximum(polish.state.rounding, run.state.rounding)
    is_met = rule.is_met(problem, point.value, gap, rounding, is_limited | is_last)
    code = first_that_holds(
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
    state, passes = run.state._replace(point=point), run.passes + polish.passes
    return run._replace(state=state, code=code, gap=gap, passes=passes, watch=watch)


def polished(problem: Problem, params: Array) -> Array:
    """The parameters after Newton's method has taken them on to working precision."""
    rule = Rule(eps(params), eps(params), None, None)
    return _polish(problem, problem.evaluate(params), rule, jnp.array(False)).state.point.params


def _polish(problem: Problem, point: Point, rule: Rule, is_first: Array) -> Run:
    """Only the first polish stops when J has all but vanished, to ask whether it recedes."""
    limit = 60 if has_cheap_hessian(problem) else 8 if problem.kinks else 4
    solver = FaceNewton() if problem.kinks else Newton()
    job = Job(problem, solver, Rule(rule.tol, rule.aim / 10, eps(point.value), limit + 1))
    state = solver.resume(problem, point).typed()
    # Taken to be near the optimum already, the first step is solved as tightly as the last.
    state = state._replace(memory=state.memory._replace(decrement=jnp.zeros_like(point.value)))
    run = begin(job, state, problem.reference, certify=False)
    below = jnp.where(is_first, jnp.inf, jnp.finfo(point.value.dtype).max).astype(point.value.dtype)
    return advance(job, run._replace(watch=run.watch._replace(estimate_below=below)), limit)[0]


def _shortfall(goal: Array, gap: Array) -> Array:
    """The factor by which a sign of convergence must shrink before the gap is measured again."""
    return jnp.clip(jnp.nan_to_num(goal / gap), 1e-3, 0.5)
