"""`jaxml.tune`: hyperparameters by the gradient of the held-out loss, or of the evidence."""

import functools
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.code import version_of
from jaxml.core.packing import pack
from jaxml.core.precision import precision
from jaxml.core.programs import Program
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.rows import Batch
from jaxml.core.settings import check_count
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.freezing import Held
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task
from jaxml.inference.axes import MOST_PARAMETERS
from jaxml.inference.evidence import differentiable_evidence, why_no_evidence
from jaxml.losses import Loss
from jaxml.selection.descent import Space, descend
from jaxml.selection.family import Make
from jaxml.selection.folds import read_folds
from jaxml.selection.report import warn_of_failures
from jaxml.selection.same_loss import VARIED_LOSS, have_one_loss
from jaxml.selection.scoring import Measure, Metric
from jaxml.selection.sweep import Options, Sweep
from jaxml.solvers.argmin import Solution, argmin
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import takes_minibatches
from jaxml.solvers.status import Status


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of `jaxml.tune`."""

    best: dict[str, Any]
    #: The mean held-out loss at `best`, or minus the log evidence.
    score: float
    #: The score at each point tried.
    history: np.ndarray
    #: Whether the score stopped falling, and the fits behind the best one converged.
    converged: bool
    #: The best point, fitted on all the rows.
    fit: Fit

    def __repr__(self) -> str:
        return f"Tuning(best={self.best}, score={self.score:.6g}, converged={self.converged})"


def tune(
    make: Make,
    X: Any,
    y: Any = None,
    start: Mapping[str, Any] | None = None,
    *,
    by: Literal["held-out", "evidence"] = "held-out",
    cv: Any = 5,
    groups: Any = None,
    metric: Loss | None = None,
    bounds: Mapping[str, tuple[Any, Any]] | None = None,
    max_rounds: int = 300,
    seed: int = 0,
    **options: Unpack[Options],
) -> Tuning:
    """Move hyperparameters from `start` to a local optimum of the held-out loss or the evidence.

    Args:
        start: A number or an array for each argument of `make`, which JAX must be able to trace.
            One that is positive stays so, unless its `bounds` allow more.
        metric: A loss to score by, in place of J's own.
        bounds: (lower, upper) for any of the names.
        max_rounds: The most points to try.

    The other arguments are those of `cross_validate`.
    """
    space = Space.of(start, bounds or {})
    check_count("max_rounds", max_rounds)
    sweep = Sweep(make, X, y, first := space.point(space.start), options)
    sweep.require_in_memory("tune")
    with precision(sweep.dtype):
        task = sweep.task(first)
        if takes_minibatches(options.get("solver")):
            raise ValueError(
                "tune needs an optimum to differentiate, which minibatches do not give"
            )
        folds: list[tuple[np.ndarray, Any]] = [(task.weight, None)]
        if by == "evidence":
            _require_evidence(task.problem)
        elif by != "held-out":
            raise ValueError(f'by must be "held-out" or "evidence", not {by!r}')
        elif isinstance(cv, str) and groups is None:
            raise ValueError("tune takes a number of folds or a splitter as cv")
        elif metric is None and not have_one_loss([task, sweep.task(space.point(space.nearby))]):
            raise ValueError(VARIED_LOSS)
        else:
            folds = [fold.weights(task.weight) for fold in read_folds(cv, task, groups, seed)]
        scorer = _Scorer(sweep, task, _measure(metric, task), folds)
        vector, history, has_settled = descend(space, scorer, max_rounds, sweep.dtype)
        best = space.point(vector)
        score, _ = scorer(best)
        task = sweep.task(best)
        (refit,) = sweep.solve([task], None, scorer.starts[0] if by == "evidence" else None)
    warn_of_failures([(refit, "the refit")])
    problems = [f"a fit at the best point ended as {end}" for end in scorer.ends if end != 0]
    if not has_settled:
        problems.append(
            f"the score was still falling after {len(history)} rounds: raise max_rounds"
        )
    if problems:
        warnings.warn(f"tune did not converge: {problems[0]}", ConvergenceWarning, stacklevel=2)
    return Tuning(best, score, np.array(history), not problems, Fit.of(task, refit))


def _require_evidence(problem: Problem) -> None:
    reason = why_no_evidence(problem)
    if roughness := problem.roughness():
        reason = f"Laplace's method {roughness}"
    if problem.structure.size > MOST_PARAMETERS:
        reason = f"it is for up to {MOST_PARAMETERS:,} parameters, not {problem.structure.size:,}"
    if reason:
        raise ValueError(f"there is no evidence to tune by: {reason}")


def _measure(metric: Any, task: Task) -> Measure:
    measure = Metric(metric, task).measure
    if measure.kind != "loss":
        raise TypeError("tune needs a metric with a gradient: a loss, such as losses.Squared()")
    return measure


@pytree
class _Inner:
    """The fit within the search."""

    make: Make
    held: Held | None
    X: PyTree
    y: PyTree
    measure: Measure
    solver: Any
    tol: Any
    max_steps: Any
    version: Hashable = static()


class _Scorer:
    """The score at a point, and its gradient. Each fold starts from its last optimum."""

    def __init__(self, sweep: Sweep, task: Task, measure: Measure, folds: list[Any]) -> None:
        rows = task.problem.rows
        solver, tol, steps = (sweep.options.get(name) for name in ("solver", "tol", "max_steps"))
        version = version_of(sweep.make)
        X, y = jax.device_put((rows.x, rows.y))
        self._inner = _Inner(sweep.make, task.held, X, y, measure, solver, tol, steps, version)
        self._task, self._folds = task, folds
        self.starts = [task.init] * len(folds)
        self.ends: list[Status] = []

    def __call__(self, point: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        task, found, self.ends = self._task, [], []
        point = {name: np.asarray(value, task.init.dtype) for name, value in point.items()}
        for number, (train, test) in enumerate(self._folds):
            init = task.problem.unpack(self.starts[number])
            try:
                (score, solution), grad = jax.device_get(
                    _score(point, self._inner, init, train, test)
                )
            except jax.errors.JAXTypeError as error:
                error.add_note(
                    "tune traces `make`: use jax.numpy on the hyperparameters, and no `if`."
                )
                raise
            found.append((score, grad))
            self.ends.append(Status(int(solution.status)))
            if solution.converged:
                self.starts[number] = pack(solution.params)
        total = sum(1 if test is None else test.sum(dtype=float) for _, test in self._folds)
        score, grad = jax.tree.map(lambda *parts: np.sum(parts, 0, float) / total, *found)
        return float(score), grad


@Program
@functools.partial(jax.value_and_grad, has_aux=True)
def _score(
    point: dict[str, Array], inner: _Inner, init: PyTree, train: Array, test: Any
) -> tuple[Array, Solution]:
    J = inner.make(**point)
    J = J if inner.held is None else inner.held.objective(J)
    data = inner.X, inner.y
    solution = argmin(
        J, init, *data, train, solver=inner.solver, tol=inner.tol, max_steps=inner.max_steps
    )
    problem = Problem.of(J, init, *data, train if test is None else test)
    params = pack(solution.params)
    if test is None:
        return -differentiable_evidence(problem, params), solution

    def of_batch(batch: Batch) -> Array:
        outputs = jax.vmap(problem.output, (None, 0))(params, batch.x)
        values = jax.vmap(functools.partial(inner.measure, problem))(outputs, batch.y)
        return jnp.sum(batch.weight * values.scores, dtype=params.dtype)

    return problem.rows.sum(of_batch, params[:0].sum()), solution
