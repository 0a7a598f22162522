"""Leave-one-out scores from one fit: a Newton step takes each row's influence out.

That is exact where J is quadratic. Otherwise it is the approximation of Rad and Maleki (2020),
which fails for rows of high leverage. Those are left out by real refits.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.linalg import eps
from jaxml.core.precision import precision
from jaxml.core.programs import Program
from jaxml.core.pytree import PyTree
from jaxml.fitting.task import Task
from jaxml.inference.axes import MOST_PARAMETERS, dense_axes, has_curvature, in_jacobian_blocks
from jaxml.selection.family import Point
from jaxml.selection.ridge import Left, ridge_leave_one_out
from jaxml.selection.scoring import Measure, Metric, RowValues, mean, row_values
from jaxml.selection.sweep import Sweep, runs
from jaxml.selection.trials import Trial
from jaxml.solvers.problem import Problem
from jaxml.solvers.status import Status

_MOST_LEVERAGE = 0.5
_REMEDY = "use cv=10, or scikit-learn's LeaveOneOut() for real refits"


def leave_one_out(
    sweep: Sweep, tasks: Sequence[Task], points: Sequence[Point], metric: Any
) -> Iterator[tuple[int, Trial]]:
    problems = [task.problem for task in tasks]
    if sweep.dtype == np.float32 and any(
        8 * p.structure.size > p.count * p.structure.outputs for p in problems
    ):
        # Leverages may be near 1, and float32 would lose all the digits of the difference.
        sweep = sweep.in_float64()
        with precision(sweep.dtype):
            found = list(leave_one_out(sweep, list(map(sweep.task, points)), points, metric))
        yield from ((place, trial._replace(start=None)) for place, trial in found)
        return
    for run in runs(tasks, points):
        members = [tasks[place] for place in run]
        scorer = Metric(metric, members[0])
        known = ridge_leave_one_out(members, scorer.measure)
        rest = [task for place, task in enumerate(members) if place not in known]
        others = _one_by_one(sweep, rest, scorer.measure)
        for place, task in enumerate(members):
            yield (
                run[place],
                _trial(known.pop(place) if place in known else next(others), scorer, task),
            )


def _trial(left: Left, scorer: Metric, task: Task) -> Trial:
    weight = task.weight
    weights: Any
    held_out: Any
    if scorer.is_mean:
        held_out, weights = np.where(weight > 0, left.out.scores, np.nan), weight
    else:
        held_out, weights = scorer.score(left.out, weight), 1.0
    has_failed = left.status != Status.CONVERGED
    return Trial(
        training=scorer.score(left.kept, weight),
        held_out=held_out,
        weight=weights,
        stderr=scorer.stderr(left.out, weight),
        training_loss=mean(left.kept.loss, weight),
        status=left.status,
        has_failed=has_failed,
        start=left.params if task.problem.structure.convex and not has_failed else None,
    )


def _one_by_one(sweep: Sweep, run: Sequence[Task], measure: Measure) -> Iterator[Left]:
    for task in run:
        _require_one_step(task.problem)
    rows = run[0]._replace(problem=in_jacobian_blocks(run[0].problem)).on_device().rows
    for task, outcome in zip(run, sweep.solve(run), strict=True):
        problem, structure = replace(task.problem, rows=rows), task.problem.structure
        if not (task.J.loss.curved or has_curvature(problem, outcome.params)):
            raise ValueError(f'cv="loo" needs a loss that curves, and has no kinks: {_REMEDY}')
        kept, out, leverage = jax.tree.map(np.array, _one_step(problem, measure, outcome.params))
        left = Left(kept, out, outcome.params, outcome.status)
        is_quadratic = structure.linear and structure.quadratic_loss and structure.quadratic_penalty
        if not outcome.has_failed and (problem.kinks or not is_quadratic):
            for row in np.flatnonzero(~(np.abs(leverage) <= _MOST_LEVERAGE)).tolist():
                left = _refitted(sweep, task, measure, left, row)
        yield left


def _refitted(sweep: Sweep, task: Task, measure: Measure, left: Left, row: int) -> Left:
    weight = task.weight * (np.arange(task.problem.count) != row)
    (outcome,) = sweep.solve([task], weight, left.params)
    (values,) = row_values(task.problem, sweep.rows(task), measure, [outcome.params])
    for old, new in zip(jax.tree.leaves(left.out), jax.tree.leaves(values), strict=True):
        old[row] = new[row]
    return left._replace(status=outcome.status) if outcome.has_failed else left


def _require_one_step(problem: Problem) -> None:
    reason = problem.roughness(allowed=problem.kinks.are_entrywise)
    if problem.structure.size > MOST_PARAMETERS:
        reason = f"takes up to {MOST_PARAMETERS:,} parameters, not {problem.structure.size:,}"
    if reason:
        raise ValueError(f'cv="loo" {reason}: {_REMEDY}')


@Program
def _one_step(
    problem: Problem, measure: Measure, params: Array
) -> tuple[RowValues, RowValues, Array]:
    """Under L1 or bounds, the parameters that they hold are taken to stay held."""
    root = dense_axes(problem, params, problem.kinks.terms(params).is_free(params)).root
    if not problem.kinks:
        params -= root @ (problem.evaluate(params).grad @ root)

    def of_row(x: PyTree, y: PyTree, weight: Array) -> tuple[RowValues, RowValues, Array]:
        output, loss = problem.output(params, x), functools.partial(problem.output_loss, y=y)
        spread = jax.jacrev(problem.output)(params, x) @ root
        variance, slope = spread @ spread.T, weight * jax.grad(loss)(output)
        rest = (
            jnp.eye(len(output), dtype=output.dtype) - weight * jax.hessian(loss)(output) @ variance
        )
        pull = slope / rest[0] if len(output) == 1 else jnp.linalg.solve(rest, slope)
        # With a leverage of 1, no other row tells of this one's output.
        pull = jnp.where(
            jnp.abs(pull).max() * 100 * eps(pull) <= jnp.abs(slope).max(), pull, jnp.nan
        )
        if problem.structure.linear:
            moved = output + variance @ pull
        else:
            moved = problem.output(problem.kinks.project(params + root @ (pull @ spread)), x)
        return measure(problem, output, y), measure(problem, moved, y), len(rest) - rest.trace()

    return problem.rows.map(lambda batch: jax.vmap(of_row)(batch.x, batch.y, batch.weight))
