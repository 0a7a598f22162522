"""A fitted model."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch, Rows, block_size
from jaxml.fitting.inputs import read_like
from jaxml.fitting.task import precision
from jaxml.objective import Objective, count_rows
from jaxml.solvers.state import Solver
from jaxml.solvers.status import Status
from jaxml.solvers.structure import Structure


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
    _structure: Structure = field()
    #: The mean held-out loss at the start and after each epoch, if there was a validation set.
    validation_history: np.ndarray | None = None

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    def output(self, X: Any) -> PyTree:
        """The model's raw output for each row."""
        return self._apply(X, None)

    def predict(self, X: Any) -> PyTree:
        """The label of each row, as the user gave the labels; or else its mean."""
        prediction = self._apply(X, "predict")
        return prediction if self.classes is None else self.classes[prediction]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, a column per class."""
        return self._apply(X, "proba")

    def summary(self) -> str:
        """The verdict, and the parameters' shapes or values."""
        facts = {
            "status": f"{self.status}: {self.status.message}",
            "J": f"{self.value:.10g}",
            "gap": f"at most about {self.gap:.2g}" if np.isfinite(self.gap) else "unknown",
            "solver": f"{type(self.solver).__name__}, {self.steps} steps in {self.history.dtype}",
        }
        for path, leaf in jax.tree.leaves_with_path(self.params):
            values = np.array2string(leaf, 1000, precision=5)
            is_short = leaf.ndim <= 1 and leaf.size <= 10
            facts["params" + jax.tree_util.keystr(path)] = values if is_short else f"{leaf.shape}"
        width = max(map(len, facts))
        return "\n".join(f"{name:<{width}}  {fact}" for name, fact in facts.items())

    def __repr__(self) -> str:
        return f"Fit(status={self.status}, value={self.value:.10g}, steps={self.steps})"

    def _apply(self, X: Any, method: str | None) -> PyTree:
        structure = self._structure
        X = read_like(X, structure.x, structure.dtype, self.columns)
        count = count_rows(X=X)
        # Padding to a power of two lets batches of many sizes share a program.
        padded = 1 << (count - 1).bit_length()
        if count < padded and padded * structure.row_bytes <= 2**23:
            X = jax.tree.map(lambda leaf: leaf[np.arange(padded) % count], X)
        rows = Rows.of(X, None, None, block_size(count_rows(X=X), structure.row_bytes))
        with precision(structure.dtype):
            rows = rows if rows.block == rows.count else rows.on_device()
            result = _map_rows(self.objective, self.params, rows, method, structure)
            return jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[:count]), result)


@small_program(static_argnums=(3, 4))
def _map_rows(J: Objective, params: PyTree, rows: Rows, method: str | None, _: Structure) -> PyTree:
    def one(x: PyTree) -> PyTree:
        output = J.output(params, x)
        return output if method is None else getattr(J.loss, method)(output)

    def block(batch: Batch) -> PyTree:
        return jax.vmap(one)(batch.x)

    with jax.default_matmul_precision("highest"):
        return rows.map(block)
