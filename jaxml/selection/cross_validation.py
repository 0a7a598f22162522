"""`jaxml.cross_validate`: the held-out score at each point of a grid."""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from jaxml.core.precision import precision
from jaxml.core.storage.streamed import own_errors
from jaxml.fitting.progress import tracked
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task
from jaxml.objective import Objective
from jaxml.selection.family import Make, Point, always
from jaxml.selection.folds import Fold, read_folds
from jaxml.selection.grid import describe, points_of, read_grid
from jaxml.selection.leave_one_out import leave_one_out
from jaxml.selection.report import warn_of_failures
from jaxml.selection.same_loss import VARIED_LOSS, have_one_loss
from jaxml.selection.search import Scores, Search
from jaxml.selection.sweep import Options, Sweep, runs
from jaxml.selection.trials import Trial, hold_out


def cross_validate(
    make: Make,
    X: Any,
    y: Any = None,
    grid: Any = None,
    *,
    cv: Any = 5,
    groups: Any = None,
    metric: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Search:
    """Score `make(**point)` on held-out rows at every point of `grid`, and refit the best on all.

    Args:
        make: From hyperparameters to an `Objective`. Without a grid, the `Objective` itself.
        grid: The values of each hyperparameter, by name.
        cv: A number of folds, shuffled from `seed` and stratified for classifiers; "loo"; a
            scikit-learn splitter; or a list of (training rows, held-out rows).
        groups: A label for each row. Rows that share one are held out together.
        metric: The score, of which lower is better. By default it is J's own loss. It may be
            "error" for the 0/1 error, a loss, or a function `metric(y_true, y_pred)`.
        options: Those of `fit`. `init` may be a function of the hyperparameters.

    >>> from jaxml import features, losses, models
    >>> x = np.linspace(-1, 1, 20)
    >>> def make(degree):
    ...     return Objective(models.Linear(basis=features.Polynomial(degree)), losses.Squared())
    >>> cross_validate(make, x, x**2 + 0.01 * np.cos(100 * x), {"degree": [1, 2]}).best
    {'degree': 2}
    """
    if isinstance(make, Objective) and grid is None:
        make, grid = always(make), {}
    axes = read_grid(grid)
    points = points_of(axes)
    sweep = Sweep(make, X, y, points[0], options)
    with precision(sweep.dtype), own_errors():
        tasks = [sweep.task(point) for point in points]
        has_one_loss = have_one_loss(tasks)
        if metric is None and not has_one_loss:
            raise ValueError(VARIED_LOSS)
        if is_loo := isinstance(cv, str) and cv == "loo" and groups is None:
            sweep.require_in_memory('cv="loo"')
            found, count = leave_one_out(sweep, tasks, points, metric), 1
        else:
            folds = read_folds(cv, tasks[0], groups, seed)
            found, count = _on_folds(sweep, tasks, points, metric, folds), len(folds)
        trials: dict[int, list[Trial]] = {}
        for place, trial in tracked(found, options.get("progress"), count * len(points)):
            trials.setdefault(place, []).append(trial)
        scores = [Scores.of(trials[place]) for place in range(len(points))]
        best, one_se = _choose(trials, scores, has_one_loss)
        # With weights, as the folds had, the refit shares their program.
        task, start = tasks[best], trials[best][-1].start
        (refit,) = sweep.solve([task], None if is_loo else task.weight, start)
    ends: list[tuple[Any, str]] = [
        (trial, f"{describe(points[place])}, fold {fold}")
        for place, own in trials.items()
        for fold, trial in enumerate(own)
    ]
    warn_of_failures([*ends, (refit, "the refit")])
    return Search.of(axes, scores, best, one_se, Fit.of(task, refit))


def _on_folds(
    sweep: Sweep, tasks: Sequence[Task], points: Sequence[Point], metric: Any, folds: Sequence[Fold]
) -> Iterator[tuple[int, Trial]]:
    for run in runs(tasks, points):
        members = [tasks[place] for place in run]
        for fold in folds:
            weights = fold.weights(members[0].weight)
            yield from zip(
                run, hold_out(sweep, members, metric, weights, len(folds) == 1), strict=True
            )


def _choose(
    trials: dict[int, list[Trial]], scores: Sequence[Scores], has_one_loss: bool
) -> tuple[int, int]:
    """The best point and the one-standard-error point. Ties go to the one that fits least."""

    def misfit(place: int) -> float:
        return sum(
            trial.training_loss if has_one_loss else trial.training for trial in trials[place]
        )

    best = min(trials, key=lambda place: (scores[place].score, -misfit(place)))
    if not np.isfinite(scores[best].score):
        raise ValueError(
            "no point of the grid has a finite held-out score: the loss or the metric is NaN or "
            "infinite on some held-out row, or no other row tells of a parameter that it needs"
        )
    limit = scores[best].score + np.nan_to_num(scores[best].stderr, posinf=0)
    return best, max((place for place in trials if scores[place].score <= limit), key=misfit)
