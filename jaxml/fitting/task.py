"""A user's objective and data, checked and ready for a solver."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml import models
from jaxml.adapters import Adapter
from jaxml.core.packing import pack
from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows, block_size
from jaxml.core.storage.base import Table
from jaxml.core.storage.shards import Shards
from jaxml.core.storage.sparse import SparseTable
from jaxml.core.tracing import abstract
from jaxml.fitting.data import Data
from jaxml.fitting.freezing import Held
from jaxml.fitting.inputs import read_params, read_tree, read_weights
from jaxml.fitting.own_functions import check_indexing
from jaxml.fitting.tables import read_like
from jaxml.fitting.targets import Targets, read_targets
from jaxml.objective import Objective
from jaxml.solvers.problem import Problem


class Task(NamedTuple):
    J: Objective
    problem: Problem  # in the free parameters, on NumPy rows
    init: np.ndarray
    held: Held | None
    classes: np.ndarray | None
    columns: tuple[Any, ...] | None
    shards: Shards | None = None

    @classmethod
    def of(cls, J: Objective, data: Data, init: PyTree, fixed: Any = None) -> "Task":
        X, targets, weight, dtype, columns, given, _, shards = data
        with precision(dtype):
            init = _own_init(J, X, targets, dtype) if init is None else read_params(init, dtype)
            held = None if fixed is None else Held.of(init, fixed)
            free, init = (J, init) if held is None else (held.objective(J), held.free(init))
            try:
                problem = Problem.of(free, init, X, targets.y, weight)
            except (IndexError, TypeError, ValueError):
                # Integers are fitted as floats, unless the model cannot take those: it indexes.
                if not isinstance(X, np.ndarray) or np.asarray(given).dtype.kind not in "iu":
                    raise
                problem = Problem.of(free, init, read_tree("X", given, dtype), targets.y, weight)
            _check_outputs(problem, targets)
            if J.loss.target == "any":
                check_indexing(problem)
        return cls(J, problem, pack(init), held, targets.classes, columns, shards)

    @property
    def weight(self) -> np.ndarray:
        rows = self.problem.rows
        return np.ones(rows.count, self.init.dtype) if rows.weight is None else rows.weight

    @property
    def total_weight(self) -> float:
        rows = self.problem.rows
        return float(rows.count if rows.weight is None else rows.weight.sum(dtype=float))

    def on_device(self) -> Problem:
        return replace(self.problem, rows=_on_device(self.problem.rows, self.shards))

    def reweighted(self, moved: Rows, weight: np.ndarray) -> Rows:
        """The rows that `on_device` moved, with other weights."""
        return moved.reweighted(self.problem.rows, weight.astype(self.init.dtype))

    def unpack(self, params: np.ndarray) -> PyTree:
        free = self.problem.unpack(params)
        return free if self.held is None else jax.tree.map(np.array, self.held.whole(free))

    def held_out(self, X: Any, y: Any = None, sample_weight: Any = None) -> "Task":
        """On other rows, read as the task's own were."""
        structure = self.problem.structure
        X = read_like(X, structure.x, structure.dtype, self.columns)
        y = getattr(X, "y", None) if y is None else y
        if (y is None) != (self.problem.rows.y is None):
            raise ValueError("the held-out data need a y if the training data have one, else none")
        weight = read_weights(sample_weight, structure.dtype)
        y = read_targets(self.J.loss, y, weight, structure.dtype, self.classes).y
        block = block_size(self.J.count_rows(X, y, weight), structure.row_bytes)
        problem = replace(self.problem, rows=Rows.of(X, y, weight, block))
        if self.J.loss.target == "any":
            check_indexing(problem)
        return self._replace(problem=problem, shards=None)


def _on_device(rows: Rows, shards: Shards | None = None) -> Rows:
    """To a CPU, small arrays travel with each call, which is quicker than their own transfer."""
    leaves = jax.tree.leaves(rows.x)
    is_small = all(isinstance(leaf, np.ndarray) for leaf in leaves)
    is_small = is_small and sum(leaf.nbytes for leaf in leaves) <= 2**20
    if is_small and shards is None and jax.default_backend() == "cpu":
        return rows
    return rows.on_device(shards)


def _own_init(J: Objective, X: PyTree, targets: Targets, dtype: np.dtype) -> PyTree:
    if isinstance(J.model, Adapter):
        return read_params(J.model.start(jax.tree.map(lambda leaf: leaf[0], X)), dtype)
    if not isinstance(J.model, models.Linear | models.MLP):
        raise TypeError("a model of your own needs its starting parameters: pass init=")
    if not isinstance(X, np.ndarray | jax.Array | Table):
        raise TypeError(f"{type(J.model).__name__} needs X as one array, not a {type(X).__name__}")
    inputs = math.prod(X.shape[1:])
    if not inputs:
        raise ValueError(f"X has no columns: its shape is {X.shape}")
    outputs = (inputs,) if targets.outputs is None else targets.outputs
    if getattr(J.model, "basis", None) is not None:
        if isinstance(X, SparseTable):
            raise TypeError("a basis needs dense rows: pass X.toarray()")
        inputs = jax.eval_shape(models.Linear.expand, J.model, abstract(X, rows=True)).size
    init = J.model.init(inputs, outputs)
    return jax.tree.map(lambda leaf: leaf.astype(dtype), init)


def _check_outputs(problem: Problem, targets: Targets) -> None:
    if targets.classes is None or not targets.outputs:
        return
    if problem.structure.outputs != len(targets.classes):
        raise ValueError(
            f"y has {len(targets.classes)} classes, "
            f"but the model has {problem.structure.outputs} outputs"
        )
