"""`jaxml.bootstrap`: refits on resampled rows, which are only new weights."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.core.settings import check_count
from jaxml.fitting.bursts import solve
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.inputs import read_groups
from jaxml.fitting.progress import tracked
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task
from jaxml.inference.intervals import Interval, check_function, check_level
from jaxml.inference.own_data import task_of
from jaxml.solvers.choice import plan
from jaxml.solvers.state import Solver, takes_minibatches
from jaxml.solvers.status import Status


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The result of `jaxml.bootstrap`."""

    #: The parameters of the replicates that did not fail, along a new first axis.
    samples: PyTree
    #: Of every replicate.
    statuses: tuple[Status, ...]
    failed: int
    #: What was resampled: "rows" or "groups".
    unit: str
    fit: Fit

    @property
    def stderr(self) -> PyTree:
        """Shaped like the parameters."""
        return self.interval().stderr

    def interval(
        self, function: Callable[[PyTree], PyTree] | None = None, level: float = 0.95
    ) -> Interval:
        """The percentile interval of the parameters, or of a JAX function of them."""
        estimate, samples, tail = self.fit.params, self.samples, (1 - check_level(level)) / 2
        if function is not None:
            check_function(function)
            with precision(self.fit.history.dtype):
                values = function(estimate), jax.vmap(function)(samples)
            estimate, samples = jax.tree.map(np.asarray, values)
        return Interval(
            estimate,
            jax.tree.map(lambda leaf: np.asarray(leaf.std(0, ddof=1)), samples),
            jax.tree.map(lambda leaf: np.asarray(np.quantile(leaf, tail, 0)), samples),
            jax.tree.map(lambda leaf: np.asarray(np.quantile(leaf, 1 - tail, 0)), samples),
        )

    def summary(self, level: float = 0.95) -> str:
        """The fit's summary, with standard errors and intervals."""
        facts = {
            "errors": f"{len(self.statuses)} resamples of the {self.unit}, {self.failed} failed",
            "intervals": f"{100 * level:g}%, bootstrap percentiles",
        }
        return self.fit._table(facts, self.interval(level=level)._asdict())

    def __repr__(self) -> str:
        return f"Bootstrap(replicates={len(self.statuses)}, failed={self.failed})"


def bootstrap(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    replicates: int = 1000,
    seed: int = 0,
    solver: Solver | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    """Refit on rows drawn with replacement from the fit's own data, or on whole `groups`.

    Each replicate starts from the fit. One that does not converge is left out, with a warning.
    """
    task = task_of(fit, X, y, sample_weight)
    if solver is None and takes_minibatches(fit.solver):
        solver = fit.solver
    elif solver is None and not fit.converged:
        raise ValueError(
            f"the fit ended as {fit.status}, so it has no errors. {fit.status.message}"
        )
    draws = _draws(task, groups, check_count("replicates", replicates, least=2), seed)
    statuses, samples = [], []
    with precision(task.init.dtype):
        job = plan(task.on_device(), solver, tol, max_steps)
        for weight in tracked(draws, progress, replicates):
            problem = replace(job.problem, rows=task.reweighted(job.problem.rows, weight))
            outcome = solve(replace(job, problem=problem), task.init)
            statuses.append(outcome.status)
            if not outcome.has_failed:
                samples.append(task.unpack(outcome.params))
    if failed := replicates - len(samples):
        ends = ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())
        if len(samples) < 2:
            raise ValueError(f"too few replicates converged: {ends}")
        message = f"{failed} replicates failed, so the rest may understate the errors: {ends}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *samples)
    return Bootstrap(stacked, tuple(statuses), failed, "rows" if groups is None else "groups", fit)


def _draws(task: Task, groups: Any, replicates: int, seed: int) -> Iterator[np.ndarray]:
    """Weights are frequencies: a row of weight 3 is three rows to draw from."""
    random, rows, total = np.random.default_rng(seed), task.problem.rows, task.total_weight
    weight = task.weight.astype(float)
    if groups is not None:
        index, count = read_groups(groups, rows.count, rows.weight)
        chance = np.full(count, 1 / count)
        return (weight * random.multinomial(count, chance)[index] for _ in range(replicates))
    if (count := round(total)) < 2:
        raise ValueError(f"weights count as frequencies, and these make only {total:g} rows")
    chance = weight / weight.sum()
    return (random.multinomial(count, chance) * (total / count) for _ in range(replicates))
