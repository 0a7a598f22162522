"""A fitted model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jax.tree_util import Partial

from jaxml.core.packing import pack
from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.fitting.bursts import Outcome
from jaxml.fitting.freezing import Held
from jaxml.fitting.prediction import map_rows
from jaxml.fitting.summary import Summary, coefficient_names, penalised_leaves, render
from jaxml.fitting.tables import read_like
from jaxml.fitting.task import Task
from jaxml.objective import Objective
from jaxml.solvers.state import Solver
from jaxml.solvers.status import Status
from jaxml.solvers.structure import Structure

_MOST_LINES = 100
_LINES_AT_A_GLANCE = 12


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `jaxml.fit`. It holds NumPy arrays, and none of the data."""

    params: PyTree
    #: J at `params`.
    value: float
    status: Status
    steps: int
    #: An upper bound or a cautious estimate of J − J*; infinite where none is known.
    gap: float
    #: J at the start and after each step.
    history: np.ndarray
    #: The labels, in the order of `predict_proba`'s columns; None without a classification loss.
    classes: np.ndarray | None
    objective: Objective
    solver: Solver
    #: The names of X's columns, if it was a data frame.
    columns: tuple[Any, ...] | None
    #: The number of rows, or the sum of their weights.
    total_weight: float
    _structure: Structure = field()
    _held: Held | None = field()
    #: The mean held-out loss at the start and after each epoch, if there was a validation set.
    validation_history: np.ndarray | None = None

    @classmethod
    def of(cls, task: Task, outcome: Outcome) -> "Fit":
        return cls(
            params=task.unpack(outcome.params),
            value=float(outcome.history[-1]),
            status=outcome.status,
            steps=len(outcome.history) - 1,
            gap=outcome.gap,
            history=outcome.history,
            classes=task.classes,
            objective=task.J,
            solver=outcome.solver,
            columns=task.columns,
            total_weight=task.total_weight,
            _structure=task.problem.structure,
            _held=task.held,
        )

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    def output(self, X: Any) -> PyTree:
        """The model's raw output for each row."""
        return self._map(Partial(Objective.output, self.objective, self.params), X)

    def predict(self, X: Any) -> PyTree:
        """The label of each row, as the user gave the labels; or else its mean."""
        prediction = self._map(Partial(_predict, self.objective, self.params), X)
        return prediction if self.classes is None else self.classes[prediction]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, a column per class."""
        return self._map(Partial(_proba, self.objective, self.params), X)

    def summary(self) -> str:
        """The verdict, the leaves that were penalised, and the coefficients."""
        return self._table({}, {"estimate": self.params})

    def __repr__(self) -> str:
        return f"Fit(status={self.status}, value={self.value:.10g}, steps={self.steps})"

    def _repr_html_(self) -> str:
        return self._table({}, {"estimate": self.params}, _LINES_AT_A_GLANCE)._repr_html_()

    def _table(
        self, more: dict[str, str], columns: dict[str, PyTree], lines: int = _MOST_LINES
    ) -> Summary:
        J, structure = self.objective, self._structure
        with precision(structure.dtype):
            names = coefficient_names(J, self.params, structure.x, self.columns, lines)
            penalised = penalised_leaves(J, self.params)
        facts = {
            "status": f"{self.status}: {self.status.message}",
            "J": f"{self.value:.10g}",
            "gap": f"at most about {self.gap:.2g}" if np.isfinite(self.gap) else "unknown",
            "solver": f"{solver_name(self.solver)}, {self.steps} steps in {self.history.dtype}",
            "penalised": ", ".join(penalised) or "nothing",
        }
        return render(facts | more, names, {title: pack(tree) for title, tree in columns.items()})

    def _free_names(self, count: int) -> list[str]:
        """Of the first parameters that are not fixed."""
        J, params, held = self.objective, self.params, self._held
        J, params = (J, params) if held is None else (held.objective(J), held.free(params))
        with precision(self._structure.dtype):
            return coefficient_names(J, params, self._structure.x, self.columns, count)

    def _map(self, function: Callable[[PyTree], PyTree], X: Any, row_bytes: int = 0) -> PyTree:
        structure = self._structure
        X = read_like(X, structure.x, structure.dtype, self.columns)
        with precision(structure.dtype):
            return map_rows(function, X, max(row_bytes, structure.row_bytes), structure)


def solver_name(solver: Any) -> str:
    """A solver that could not be saved has only that."""
    return getattr(solver, "saved_name", type(solver).__name__)


def _predict(J: Objective, params: PyTree, x: PyTree) -> PyTree:
    return J.loss.predict(J.output(params, x))


def _proba(J: Objective, params: PyTree, x: PyTree) -> PyTree:
    return J.loss.proba(J.output(params, x))
