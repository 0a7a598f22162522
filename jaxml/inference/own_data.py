"""A fit keeps none of its data. This takes them back, and checks that they are the same."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml.core.linalg import eps
from jaxml.core.precision import precision
from jaxml.core.programs import small_program
from jaxml.fitting.data import Data
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task
from jaxml.solvers.problem import Problem


def task_of(fit: Fit, X: Any, y: Any, sample_weight: Any) -> Task:
    """The fit's task, starting from its parameters. The rows may come in any order."""
    if not isinstance(fit, Fit):
        raise TypeError(f"the first argument is the result of jaxml.fit, not {type(fit).__name__}")
    rule = "these are not the fit's data: pass the same X, y and sample_weight"
    data = Data.read(fit.objective, X, y, sample_weight, fit._structure.dtype, fit.columns)
    try:
        task = Task.of(fit.objective, data, fit.params, fit._held and fit._held.marks)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{rule} ({error})") from error
    if not np.isclose(task.total_weight, fit.total_weight, rtol=1e-6, atol=0):
        raise ValueError(f"{rule}. It had {fit.total_weight:g} rows, not {task.total_weight:g}")
    value, rounding = _value_and_rounding(task)
    if not abs(value - fit.value) <= rounding:
        raise ValueError(f"{rule}. J was {fit.value:.10g}, but on these it is {value:.10g}")
    return task


def values_at(task: Task, points: np.ndarray) -> np.ndarray:
    """J at each row of `points`."""
    with precision(task.init.dtype):
        return np.asarray(_values(task.on_device(), points.astype(task.init.dtype)))


@small_program()
def _values(problem: Problem, points: Array) -> Array:
    return jax.lax.map(problem.value, points)


def _value_and_rounding(task: Task) -> tuple[float, float]:
    """J, and how far rounding may move it, as the last digits of the parameters show."""
    params, unit = task.init, eps(task.init)
    shakes = 4 * unit * np.random.default_rng(0).uniform(-1, 1, (3, len(params)))
    at_zero, value, *shaken = values_at(
        task, params * np.vstack([0 * params, 1 + 0 * params, 1 + shakes])
    ).tolist()
    floor = (32 + task.problem.rows.block**0.5) * abs(value)
    floor += 1000 * unit * abs(at_zero) if np.isfinite(at_zero) else 0
    return value, unit * floor + 100 * np.ptp([value, *shaken])
