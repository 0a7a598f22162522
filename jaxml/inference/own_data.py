"""A fit keeps none of its data. This takes them back, and checks that they are the same."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.linalg import eps, noise
from jaxml.core.programs import small_program
from jaxml.fitting.data import Data
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task, precision
from jaxml.solvers.driver import full_precision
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
    with precision(data.dtype):
        value, rounding = map(float, _value(task.on_device(), task.init))
    if not abs(value - fit.value) <= rounding:
        raise ValueError(f"{rule}. J was {fit.value:.10g}, but on these it is {value:.10g}")
    return task


@small_program()
@full_precision
def _value(problem: Problem, params: Array) -> tuple[Array, Array]:
    """J, and how far rounding may move it, as the last digits of the parameters show."""
    shakes = 4 * eps(params) * noise((4, len(params)), params.dtype).at[0].set(0)
    values = jax.lax.map(problem.value, params * (1 + shakes))
    floor = eps(params) * (
        (32 + problem.rows.block**0.5) * jnp.abs(values[0])
        + eps(params) * jnp.nan_to_num(jnp.abs(problem.value(0 * params)), posinf=0) * 1000
    )
    return values[0], floor + 100 * jnp.ptp(values)
