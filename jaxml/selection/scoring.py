"""How well parameters do on some rows. Lower is better."""

import inspect
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.code import accepted
from jaxml.core.packing import Packing
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.rows import Rows
from jaxml.fitting.task import Task
from jaxml.losses import Custom, Loss
from jaxml.solvers.problem import Problem

_AT_ONCE = 16
_PROBABILITIES = "y_proba", "y_prob", "y_score"


class RowValues(NamedTuple):
    """For each row: J's own loss, and what the metric needs."""

    loss: Any
    measured: Any

    @property
    def scores(self) -> Any:
        return self.loss if self.measured is None else self.measured


@pytree
class Measure:
    """The traced half of a metric."""

    loss: Loss | None
    kind: str = static()  # "loss", "error", "predict" or "proba"

    def __call__(self, problem: Problem, output: Array, y: PyTree) -> RowValues:
        tree, own = Packing.of(problem.structure.output).unpack(output), problem.objective.loss
        value = problem.output_loss(output, y)
        if self.kind == "loss":
            return RowValues(value, None if self.loss is None else self.loss(tree, y))
        if self.kind != "error":
            return RowValues(value, getattr(own, self.kind)(tree))
        label = jnp.argmax(y) if own.target == "class" and jnp.size(y) > 1 else y
        is_wrong = jnp.any(jnp.ravel(own.predict(tree)) != jnp.ravel(label))
        return RowValues(value, jnp.where(jnp.isnan(output).any(), jnp.nan, is_wrong))


class Metric:
    """A user's `metric=`, for one task's model and data."""

    def __init__(self, metric: Any, task: Task) -> None:
        self._function, self._task = None, task
        own = task.J.loss
        if metric is None or metric == "loss":
            self.measure = Measure(None, "loss")
        elif metric == "error":
            if own.target in ("real", "count") or (
                isinstance(own, Custom) and not own.functions.predict
            ):
                raise ValueError(
                    'metric="error" needs a classifier: a built-in loss for labels, '
                    "or losses.Custom(fn, predict=...)"
                )
            self.measure = Measure(None, "error")
        elif isinstance(metric, Loss):
            self.measure = Measure(metric, "loss")
        else:
            self._function = _checked(metric)
            second = [*inspect.signature(metric).parameters, None][1]
            self.measure = Measure(None, "proba" if second in _PROBABILITIES else "predict")

    @property
    def is_mean(self) -> bool:
        """Whether each row has a score of its own."""
        return self._function is None

    def score(self, values: RowValues, weight: np.ndarray) -> float:
        """Over the rows that have weight. What is not a number counts as the worst."""
        if self._function is None:
            return mean(values.scores, weight)
        rows, classes = np.flatnonzero(weight), self._task.classes
        data = self._task.problem.rows
        y = data.x if data.y is None else data.y
        y, predicted = jax.tree.map(lambda leaf: leaf[rows], (y, values.measured))
        if np.isnan(values.loss[rows]).any():
            return np.inf
        options = {}
        if classes is not None:
            y = classes[y] if y.ndim == 1 else y.argmax(1)
            if self.measure.kind == "predict":
                predicted = classes[predicted]
            else:
                options = accepted(self._function, labels=classes)
        if self.measure.kind == "proba" and predicted.shape[1:] == (2,):
            predicted = predicted[:, 1]
        if np.ptp(weight[rows]):
            if not accepted(self._function, sample_weight=None):
                raise TypeError("with weights, the metric needs an argument sample_weight")
            options["sample_weight"] = weight[rows]
        score = np.asarray(self._function(y, predicted, **options), float)
        if score.size != 1:
            raise ValueError(f"the metric must return one number, not shape {score.shape}")
        return np.inf if np.isnan(score) else score.item()

    def stderr(self, values: RowValues, weight: np.ndarray) -> float:
        """Of `score`, from the spread between rows: by the jackknife, unless it is a mean."""
        rows = np.flatnonzero(weight)
        if len(rows) < 2 or not np.isfinite(self.score(values, weight)):
            return np.inf
        if self.is_mean:
            spread = np.cov(values.scores[rows], aweights=weight[rows])
            return float(np.sqrt(spread / len(rows)))
        count, part = min(len(rows), 10), np.cumsum(weight > 0)
        scores = [self.score(values, weight * (part % count != left)) for left in range(count)]
        return float(np.sqrt((count - 1) * np.var(scores)))


def _checked(metric: Any) -> Callable[..., Any]:
    if isinstance(metric, type) or not callable(metric):
        raise TypeError(
            'metric must be "loss", "error", a loss such as losses.Absolute(), '
            f"or a function metric(y_true, y_pred), not {metric!r}"
        )
    name, home = getattr(metric, "__name__", ""), getattr(metric, "__module__", None) or ""
    if home.startswith("sklearn") and not name.endswith(("_error", "_loss", "_deviance")):
        raise ValueError(
            f"a search takes the lowest score, but {name or metric} is not an error: "
            "pass a function that negates it"
        )
    return metric


def mean(values: np.ndarray, weight: np.ndarray) -> float:
    # Not by BLAS, whose threads would stay awake and slow the next fit.
    total = np.sum(np.where(weight > 0, values, 0) * weight, dtype=float) / weight.sum(dtype=float)
    return np.inf if np.isnan(total) else float(total)


def at_once(problem: Problem, fits: int) -> int:
    """How many of the `fits` to score in one pass."""
    is_cheap = problem.structure.linear and problem.structure.outputs <= 16
    return _AT_ONCE if is_cheap and fits > 1 else 1


def row_values(
    problem: Problem, rows: Rows, measure: Measure, params: list[np.ndarray], width: int = 1
) -> list[RowValues]:
    """For each of `params`, of which there are up to `width`."""
    padded = np.stack(params + params[-1:] * (width - len(params)))
    found = _row_values(replace(problem, rows=rows), measure, padded)
    return by_member(jax.tree.map(rows.collected, found))[: len(params)]


def by_member(values: RowValues) -> list[RowValues]:
    """From arrays with the rows on their first axis, and the members on the second."""
    values = jax.tree.map(
        lambda leaf: np.ascontiguousarray(np.asarray(leaf).swapaxes(0, 1)), values
    )
    return [jax.tree.map(operator.itemgetter(i), values) for i in range(len(values.loss))]


@small_program()
def _row_values(problem: Problem, measure: Measure, params: Array) -> RowValues:
    def of_row(x: PyTree, y: PyTree) -> RowValues:
        return jax.vmap(lambda p: measure(problem, problem.output(p, x), y))(params)

    return problem.rows.map(lambda batch: jax.vmap(of_row)(batch.x, batch.y))
