"""A user's objective and data, checked and ready for a solver."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml import models
from jaxml.core.packing import pack
from jaxml.core.pytree import PyTree
from jaxml.fitting.diagnosis import check_indexing
from jaxml.fitting.inputs import column_names, read_inputs, read_params, read_weights
from jaxml.fitting.targets import Targets, read_targets
from jaxml.objective import Objective
from jaxml.solvers.problem import Problem


class Task(NamedTuple):
    problem: Problem
    init: np.ndarray
    classes: np.ndarray | None
    columns: tuple[Any, ...] | None

    @classmethod
    def of(cls, J: Objective, X: Any, y: Any, sample_weight: Any, init: PyTree) -> "Task":
        if not isinstance(J, Objective):
            raise TypeError("J must be a jaxml.Objective: for a plain function, use jaxml.argmin")
        columns = column_names(X)
        X, dtype = read_inputs(X)
        weight = read_weights(sample_weight, dtype)
        targets = read_targets(J.loss, y, weight, dtype)
        J.count_rows(X, targets.y, weight)
        init = _own_init(J, X, targets, dtype) if init is None else read_params(init, dtype)
        with precision(dtype):
            problem = Problem.of(J, init, X, targets.y, weight)
            _check_outputs(problem, targets)
            if J.loss.target == "any":
                check_indexing(problem)
            # Small arrays travel with each call, which is quicker than a transfer of their own.
            if sum(leaf.nbytes for leaf in jax.tree.leaves(X)) > 2**20:
                problem = replace(problem, rows=problem.rows.on_device())
        return cls(problem, pack(init), targets.classes, columns)


def precision(dtype: np.dtype) -> Any:
    """The scope for work in `dtype`. Outside it JAX would round float64, or promote float32."""
    return jax.enable_x64(dtype == np.float64)


def _own_init(J: Objective, X: PyTree, targets: Targets, dtype: np.dtype) -> PyTree:
    if not isinstance(J.model, models.Linear | models.MLP):
        raise TypeError("a model of your own needs its starting parameters: pass init=")
    if not isinstance(X, np.ndarray):
        raise TypeError(f"{type(J.model).__name__} needs X as one array, not a {type(X).__name__}")
    inputs = math.prod(X.shape[1:])
    if not inputs:
        raise ValueError(f"X has no columns: its shape is {X.shape}")
    init = J.model.init(inputs, (inputs,) if targets.outputs is None else targets.outputs)
    return jax.tree.map(lambda leaf: leaf.astype(dtype), init)


def _check_outputs(problem: Problem, targets: Targets) -> None:
    if targets.classes is None or not targets.outputs:
        return
    if problem.structure.outputs != len(targets.classes):
        raise ValueError(
            f"y has {len(targets.classes)} classes, "
            f"but the model has {problem.structure.outputs} outputs"
        )
