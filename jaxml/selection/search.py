"""What a search over a grid found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxml.fitting.result import Fit
from jaxml.fitting.summary import Summary, render
from jaxml.selection.grid import describe, points_of
from jaxml.selection.scoring import mean
from jaxml.selection.trials import Trial


class Scores(NamedTuple):
    """Of one point, over its folds."""

    score: float
    stderr: float
    training: np.ndarray
    held_out: np.ndarray
    status: np.ndarray

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Scores":
        held_out = np.hstack([trial.held_out for trial in trials])
        score = mean(held_out, np.hstack([trial.weight for trial in trials]))
        stderr = trials[0].stderr
        if stderr is None:
            stderr = held_out.std(ddof=1) / len(held_out) ** 0.5 if np.isfinite(score) else np.inf
        training = np.array([trial.training for trial in trials])
        return cls(score, stderr, training, held_out, np.array([trial.status for trial in trials]))


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The result of `jaxml.cross_validate`. Arrays have an axis for each name in `grid`."""

    grid: dict[str, list[Any]]
    #: The mean held-out score per example, and its standard error.
    scores: np.ndarray
    stderr: np.ndarray
    #: The scores and the `Status` of each fold, along a last axis.
    training: np.ndarray
    held_out: np.ndarray
    status: np.ndarray
    best: dict[str, Any]
    #: Of the points within a standard error of the best, the one that fits the training rows least.
    one_se: dict[str, Any]
    #: The best point, fitted on all the rows.
    fit: Fit

    @classmethod
    def of(
        cls, grid: dict[str, list[Any]], scores: Sequence[Scores], best: int, one_se: int, fit: Fit
    ) -> "Search":
        """From the scores at each of the grid's points, and the places of the two chosen."""
        shape, points = tuple(map(len, grid.values())), points_of(grid)
        score, stderr, *by_fold = (
            np.reshape(field, (*shape, -1)) for field in zip(*scores, strict=True)
        )
        training, held_out, status = np.broadcast_arrays(*by_fold)
        arrays = score[..., 0], stderr[..., 0], training, held_out, status
        return cls(grid, *arrays, dict(points[best]), dict(points[one_se]), fit)

    @property
    def best_score(self) -> float:
        """Being the least of many, it is optimistic."""
        return float(self.scores.min())

    @property
    def converged(self) -> np.ndarray:
        return self.status == 0

    def summary(self) -> Summary:
        """A line for each point."""
        facts = {
            "best": f"{describe(self.best)}, with the score {self.best_score:.6g}",
            "one standard error": describe(self.one_se),
            "refit": repr(self.fit),
        }
        columns = {
            "training": self.training.mean(-1),
            "held out": self.scores,
            "stderr": self.stderr,
            "unconverged": np.sum(~self.converged, axis=-1),
        }
        names = [describe(point) for point in points_of(self.grid)]
        return render(facts, names, {title: np.ravel(cells) for title, cells in columns.items()})

    def __repr__(self) -> str:
        return f"Search(best={self.best}, best_score={self.best_score:.6g})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
