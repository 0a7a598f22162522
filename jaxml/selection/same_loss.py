"""Different losses are on different scales, so the least of their values says nothing."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jax import Array

from jaxml.core.code import functions_in
from jaxml.core.packing import Packing
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.fitting.task import Task
from jaxml.solvers.problem import Problem

VARIED_LOSS = (
    "this search varies the loss itself, whose held-out values cannot be compared: "
    "pass a metric, such as losses.Absolute()"
)
_PROBES = 32


def have_one_loss(tasks: Sequence[Task]) -> bool:
    return all(_has_same_loss(tasks[0], task) for task in tasks[1:])


def _has_same_loss(one: Task, other: Task) -> bool:
    first, second = one.J.loss, other.J.loss
    if type(first) is not type(second):
        return False
    is_alike = Packing.of(first) == Packing.of(second)
    if is_alike and all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second))):
        return True
    if not functions_in(first):
        return False
    # A user's function may be made afresh at each point, and yet be the same.
    if one.problem.structure.outputs != other.problem.structure.outputs:
        return True
    return np.allclose(_probe(one), _probe(other), rtol=1e-5, atol=0, equal_nan=True)


def _probe(task: Task) -> np.ndarray:
    """The loss at outputs of many sizes."""
    problem, rows = task.problem, task.problem.rows
    sizes = np.outer([1, -1], np.logspace(-3, 6, _PROBES // 2)).reshape(-1, 1)
    outputs = sizes * np.random.default_rng(0).uniform(0.5, 1, (_PROBES, problem.structure.outputs))
    index = np.linspace(0, rows.count - 1, _PROBES, dtype=int)
    y = jax.tree.map(lambda leaf: leaf[index], rows.x if rows.y is None else rows.y)
    return np.asarray(_losses(replace(problem, rows=None), outputs.astype(task.init.dtype), y))


@small_program()
def _losses(problem: Problem, outputs: Array, y: PyTree) -> Array:
    return jax.vmap(problem.output_loss)(outputs, y)
