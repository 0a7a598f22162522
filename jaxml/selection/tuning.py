"""`jaxml.tune`: hyperparameters by the gradient of the held-out loss, or of the evidence."""

import functools
import warnings
from collections.abc import Hashable, Iterator, Mapping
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
from jaxml.solvers.argmin import argmin
from jaxml.solvers.implicit import with_derivative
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
        score, ends, optima = scorer.visits[_key(best)]
        task = sweep.task(best)
        has_start = by == "evidence" or task.problem.structure.convex
        (refit,) = sweep.solve([task], task.weight, optima[0] if has_start else None)
    warn_of_failures([(refit, "the refit")])
    problems = [f"a fit at the best point ended as {end}" for end in ends if end != 0]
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
    """All that the score depends on, besides a point and a fold."""

    make: Make
    held: Held | None
    X: PyTree
    y: PyTree
    measure: Measure
    version: Hashable = static()


class _Scorer:
    """The score at a point, and its gradient. Each fold starts from its last optimum."""

    def __init__(self, sweep: Sweep, task: Task, measure: Measure, folds: list[Any]) -> None:
        rows = task.problem.rows
        version = version_of(sweep.make)
        X, y = jax.device_put((rows.x, rows.y))
        self._inner = _Inner(sweep.make, task.held, X, y, measure, version)
        self._sweep, self._folds = sweep, folds
        self._starts: list[np.ndarray | None] = [None] * len(folds)
        #: By `_key`: the score, and each fold's status and last optimum.
        self.visits: dict[bytes, tuple[float, list[Status], list[Any]]] = {}

    def __call__(self, point: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        try:
            found = list(self._on_folds(point))
        except jax.errors.JAXTypeError as error:
            error.add_note("tune traces `make`: use jax.numpy on the hyperparameters, and no `if`.")
            raise
        except ValueError:
            if not self.visits:
                raise
            return np.inf, point  # the search has stepped out of a hyperparameter's range
        ends, parts = zip(*jax.device_get(found), strict=True)
        total = sum(1 if test is None else test.sum(dtype=float) for _, test in self._folds)
        score, grad = jax.tree.map(lambda *parts: np.sum(parts, 0, float) / total, *parts)
        self.visits[_key(point)] = float(score), list(map(Status, ends)), list(self._starts)
        return float(score), grad

    def _on_folds(self, point: dict[str, Any]) -> Iterator[tuple[Status, PyTree]]:
        task = self._sweep.task(point)
        point = {name: np.asarray(value, task.init.dtype) for name, value in point.items()}
        for number, (train, test) in enumerate(self._folds):
            (outcome,) = self._sweep.solve([task], train, self._starts[number], polish=True)
            if not outcome.has_failed:
                self._starts[number] = outcome.params
            optimum = task.problem.unpack(outcome.params)
            yield outcome.status, _score(point, self._inner, optimum, train, test)


def _key(point: dict[str, Any]) -> bytes:
    return b"".join(np.asarray(value).tobytes() for value in point.values())


@Program
@jax.value_and_grad
def _score(
    point: dict[str, Array], inner: _Inner, optimum: PyTree, train: Array, test: Any
) -> Array:
    J = inner.make(**point)
    J = J if inner.held is None else inner.held.objective(J)
    data = inner.X, inner.y
    problem = Problem.of(J, optimum, *data, train)
    if problem.has_kinked_loss:  # its derivative needs the solver's multipliers too
        params = pack(argmin(J, optimum, *data, train).params)
    else:
        params = with_derivative(problem, pack(optimum), is_polished=True)
    if test is None:
        return -differentiable_evidence(problem, params)

    def of_batch(batch: Batch) -> Array:
        outputs = jax.vmap(problem.output, (None, 0))(params, batch.x)
        values = jax.vmap(functools.partial(inner.measure, problem))(outputs, batch.y)
        return jnp.sum(batch.weight * values.scores, dtype=params.dtype)

    return Problem.of(J, optimum, *data, test).rows.sum(of_batch, params[:0].sum())
