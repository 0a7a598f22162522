"""`jaxml.learning_curve`: how the scores change with the number of training rows."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from jaxml.core.precision import precision
from jaxml.fitting.progress import tracked
from jaxml.fitting.summary import render
from jaxml.objective import Objective
from jaxml.selection.family import always
from jaxml.selection.folds import Fold, class_labels, read_folds
from jaxml.selection.grid import read_values
from jaxml.selection.report import warn_of_failures
from jaxml.selection.search import Scores
from jaxml.selection.sweep import Options, Sweep
from jaxml.selection.trials import Trial, hold_out


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve:
    """The result of `jaxml.learning_curve`. Its arrays are as in `Search`, by size."""

    sizes: np.ndarray
    scores: np.ndarray
    stderr: np.ndarray
    training: np.ndarray
    held_out: np.ndarray
    status: np.ndarray

    def __repr__(self) -> str:
        columns = {
            "training": self.training.mean(1),
            "held out": self.scores,
            "stderr": self.stderr,
        }
        names = [f"{size} rows" for size in self.sizes]
        return render({"folds": str(self.training.shape[1])}, names, columns)


def learning_curve(
    J: Objective,
    X: Any,
    y: Any = None,
    sizes: Any = (0.1, 0.2, 0.4, 0.7, 1.0),
    *,
    cv: Any = 5,
    groups: Any = None,
    metric: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> LearningCurve:
    """Fit J on nested random parts of each fold's training rows, and score its held-out ones.

    `sizes` are numbers of rows, or as floats, shares of the smallest fold's. The other arguments
    are those of `cross_validate`.
    """
    sweep, random = Sweep(always(J), X, y, {}, options), np.random.default_rng(seed)
    with precision(sweep.dtype):
        task = sweep.task({})
        folds, labels = read_folds(cv, task, groups, seed), class_labels(task)
        orders = [_dealt(fold.train[task.weight[fold.train] > 0], labels, random) for fold in folds]
        counts = _read_sizes(sizes, min(map(len, orders)))

        def on_fold(fold: Fold, order: np.ndarray) -> Iterator[Trial]:
            start = None
            for count in counts:
                weights = fold._replace(train=order[:count]).weights(task.weight)
                (trial,) = hold_out(sweep, [task], metric, weights, len(folds) == 1, start)
                yield trial
                # With few rows there are many optima, and the start would choose among them.
                is_safe = count >= 2 * len(task.init) and sweep.starts_warm(task.problem)
                start = trial.start if is_safe else None

        found = itertools.chain.from_iterable(map(on_fold, folds, orders))
        cases = [(count, number) for number in range(len(folds)) for count in counts]
        trials = dict(zip(cases, tracked(found, options.get("progress"), len(cases)), strict=True))
    warn_of_failures(
        (end, f"{count} rows, fold {number}") for (count, number), end in trials.items()
    )
    scores = [
        Scores.of([trials[count, number] for number in range(len(folds))]) for count in counts
    ]
    return LearningCurve(np.array(counts), *map(np.array, zip(*scores, strict=True)))


def _dealt(rows: np.ndarray, labels: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """Shuffled, so that any first part has the classes in their proportions."""
    rows = random.permutation(rows)
    if labels is None:
        return rows
    turn = np.zeros(len(rows))
    for label in np.unique(labels[rows]):
        is_own = labels[rows] == label
        turn[is_own] = np.linspace(0, 1, is_own.sum(), endpoint=False)
    return rows[np.argsort(turn, kind="stable")]


def _read_sizes(sizes: Any, most: int) -> list[int]:
    values = read_values("sizes", sizes)
    are_shares = isinstance(values[0], float) and max(values) <= 1
    counts = [max(round(value * most), 1) if are_shares else round(value) for value in values]
    if min(values) <= 0 or not 1 <= min(counts) <= max(counts) <= most:
        raise ValueError(f"sizes must be all shares up to 1.0, or all 1 to {most} rows: {sizes}")
    return sorted(set(counts))
