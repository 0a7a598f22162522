"""`jaxml.path`: the fits along a sequence of penalties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.precision import precision
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.settings import check_count
from jaxml.fitting.progress import tracked
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task
from jaxml.objective import Objective, count_rows
from jaxml.selection.family import Single
from jaxml.selection.grid import describe, read_values
from jaxml.selection.report import warn_of_failures
from jaxml.selection.sweep import Options, Sweep, runs
from jaxml.solvers.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Path(Sequence[Fit]):
    """The result of `jaxml.path`: a `Fit` for each of `lams`."""

    lams: np.ndarray
    fits: tuple[Fit, ...]

    @property
    def params(self) -> PyTree:
        """Those of all the fits, along a new first axis."""
        return jax.tree.map(lambda *leaves: np.stack(leaves), *(fit.params for fit in self.fits))

    def __getitem__(self, place: Any) -> Any:
        return self.fits[place]

    def __len__(self) -> int:
        return len(self.fits)

    def __repr__(self) -> str:
        converged = sum(fit.converged for fit in self.fits)
        ends = f"{describe({'lam': self.lams[0]})} to {describe({'lam': self.lams[-1]})}"
        return f"Path({ends}, {converged} of {len(self)} converged)"


def path(
    make: Callable[[Any], Objective],
    X: Any,
    y: Any = None,
    lams: Any = None,
    *,
    count: int = 100,
    ratio: float | None = None,
    **options: Unpack[Options],
) -> Path:
    """Fit `make(lam)` for each of `lams`, each from the one before. `options` are those of `fit`.

    Without `lams`, there are `count` of them in equal ratios, from the least that sets all the
    penalised weights to zero down to `ratio` times that: 1e-3, or 1e-2 with more weights than rows.

    >>> from jaxml import losses, models, penalties
    >>> make = lambda lam: Objective(models.Linear(), losses.Squared(), penalties.L1(lam))
    >>> fits = path(make, [[-1], [0], [1]], [0, 1, 2], count=3, ratio=0.25)
    >>> fits.lams.round(3), fits.params["weights"].ravel().round(3)
    (array([2. , 1. , 0.5]), array([0.  , 0.5 , 0.75]))
    """
    lams = None if lams is None else read_values("lams", lams)
    if ratio is not None and not 0 < ratio <= 1:
        raise ValueError(f"ratio must be above 0 and at most 1, not {ratio!r}")
    sweep = Sweep(Single(make), X, y, {"lam": 1.0 if lams is None else lams[0]}, options)
    with precision(sweep.dtype):
        start = None
        if lams is None:
            largest, start = _least_that_zeroes(sweep)
            ratio = ratio or (1e-3 if count_rows(X=sweep.data.X) > len(start) else 1e-2)
            lams = np.geomspace(largest, largest * ratio, check_count("count", count)).tolist()
        points = [{"lam": lam} for lam in lams]
        tasks = [sweep.task(point) for point in points]
        solved = (
            pair
            for run in runs(tasks, points)
            for pair in zip(run, sweep.solve([tasks[i] for i in run], None, start), strict=True)
        )
        outcomes = dict(tracked(solved, options.get("progress"), len(tasks)))
    warn_of_failures((outcome, f"lam={lams[place]}") for place, outcome in outcomes.items())
    return Path(np.array(lams), tuple(Fit.of(task, outcomes[i]) for i, task in enumerate(tasks)))


def _least_that_zeroes(sweep: Sweep) -> tuple[float, np.ndarray]:
    """The least `lam` at which the non-smooth penalty is zero at the optimum, and that optimum."""
    task = sweep.task({"lam": 1.0})
    if all(part.is_constraint for part in task.problem.kinks.parts):
        raise ValueError("only a penalty such as L1 or GroupLasso has a grid of its own: pass lams")
    params, lam = task.init, 0.0
    for _ in range(8):
        lam = 4 * max(lam, _threshold(sweep, task, params))
        task = sweep.task({"lam": lam})
        (outcome,) = sweep.solve([task], None, params, polish=True)
        params = outcome.params
        if task.problem.kinks.value(jnp.asarray(params)) == 0:
            # The margin keeps the first fit at zero in spite of rounding.
            margin = 1 + np.finfo(sweep.dtype).eps ** 0.5 / 10
            return float(margin * _threshold(sweep, task, params)), params
    raise ValueError("no lam was found that sets the penalised weights to zero: pass lams")


def _threshold(sweep: Sweep, task: Task, params: np.ndarray) -> float:
    """By bisection, the least `lam` at which the penalised entries would stay at zero."""
    zeroed, grad = _zeroed(replace(task.problem, rows=sweep.rows(task)), params)
    low, high = np.finfo(sweep.dtype).tiny ** 0.45, np.finfo(sweep.dtype).max ** 0.45
    low, high = float(low), float(high)

    def holds(lam: float) -> bool:
        return bool(_stays(sweep.task({"lam": lam}).problem.kinks, zeroed, grad))

    if holds(low) or not holds(high):
        raise ValueError(
            "there is no least lam that sets the penalised weights to zero, as when y is constant "
            "or a larger lam is a weaker penalty: pass lams"
        )
    while high > low * (1 + np.finfo(sweep.dtype).eps ** 0.5):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


@small_program()
def _zeroed(problem: Problem, params: Array) -> tuple[Array, Array]:
    zeroed = problem.kinks.prox(params, jnp.full_like(params, jnp.finfo(params.dtype).max ** 0.5))
    return zeroed, problem.evaluate(zeroed).grad


@small_program()
def _stays(kinks: Any, params: Array, grad: Array) -> Array:
    return kinks.value(kinks.prox(params - grad, jnp.ones_like(params))) == 0
