"""One point of a grid, fitted on one fold and scored."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxml.fitting.task import Task
from jaxml.selection.scoring import Metric, at_once, mean, row_values
from jaxml.selection.sweep import Sweep
from jaxml.solvers.status import Status


class Trial(NamedTuple):
    training: float
    #: The score, and the weight of the rows behind it. Leave-one-out has them for each row.
    held_out: Any
    weight: Any
    #: From the spread between rows, where there are no other folds to compare with.
    stderr: float | None
    training_loss: float
    status: Status
    has_failed: bool
    #: Parameters from which a refit may start.
    start: np.ndarray | None


def hold_out(
    sweep: Sweep,
    run: Sequence[Task],
    metric: Any,
    weights: tuple[np.ndarray, np.ndarray],
    is_alone: bool = False,
    start: np.ndarray | None = None,
) -> Iterator[Trial]:
    """A run of tasks on one fold. Nothing passes between folds, so held-out rows stay unseen."""
    (train, test), problem, scorer = weights, run[0].problem, Metric(metric, run[0])
    outcomes, width = sweep.solve(run, train, start), at_once(problem, len(run))
    while chunk := list(itertools.islice(outcomes, width)):
        params = [outcome.params for outcome in chunk]
        found = row_values(problem, sweep.rows(run[0]), scorer.measure, params, width)
        for outcome, values in zip(chunk, found, strict=True):
            is_a_start = problem.structure.convex and not outcome.has_failed
            yield Trial(
                training=scorer.score(values, train),
                held_out=scorer.score(values, test),
                weight=test.sum(dtype=float),
                stderr=scorer.stderr(values, test) if is_alone else None,
                training_loss=mean(values.loss, train),
                status=outcome.status,
                has_failed=outcome.has_failed,
                start=outcome.params if is_a_start else None,
            )
