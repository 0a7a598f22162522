"""Many fits on the same data, in an order in which each helps the next."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import jax
import numpy as np

from jaxml.core.code import accepted
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Rows
from jaxml.core.storage.base import Table
from jaxml.core.tracing import reads_leaf
from jaxml.fitting.bursts import Outcome, solve
from jaxml.fitting.data import Data
from jaxml.fitting.own_functions import check_functions
from jaxml.fitting.task import Task
from jaxml.objective import Objective
from jaxml.selection.family import Make, Point, is_number, made, with_traced_numbers
from jaxml.selection.shared_curvature import can_share, solve_together
from jaxml.solvers.choice import plan
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import Solver, takes_minibatches


class Options(TypedDict, total=False):
    """As in `jaxml.fit`. `init` may also be a function of any of the hyperparameters."""

    sample_weight: Any
    init: PyTree
    fixed: Any
    solver: Solver | None
    tol: float | None
    max_steps: int | None
    check: bool
    progress: bool | None
    devices: Any


class Sweep:
    """Its methods are for use within `precision(sweep.dtype)`."""

    def __init__(
        self, make: Make, X: Any, y: Any, first: Point, options: Options, dtype: Any = None
    ) -> None:
        if unknown := set(options) - set(Options.__annotations__):
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"there is no option {', '.join(unknown)}: the fits take {known}")
        self.make, self.options, self._y, self._first = make, options, y, first
        self._solver = options.get("solver")
        J = made(make, first)
        self.data = Data.read(
            J, X, y, options.get("sample_weight"), dtype, devices=options.get("devices")
        )
        self.dtype = self.data.dtype
        self._data_for = {J.loss.target: self.data}
        #: Once fits have shared their passes, a lone one uses the same programs.
        self._is_grid = False
        self._checked: set[Hashable] = set()
        self._moved: tuple[Hashable, Rows] | None = None

    def require_in_memory(self, what: str) -> None:
        if self.data.shards or any(
            isinstance(leaf, Table) for leaf in jax.tree.leaves(self.data.X)
        ):
            raise TypeError(
                f"{what} needs X dense, in memory and on one device: use cv=5 on a grid"
            )

    def in_float64(self) -> "Sweep":
        return Sweep(
            self.make, self.data.given, self._y, self._first, self.options, np.dtype(float)
        )

    def task(self, point: Point) -> Task:
        init = self.options.get("init")
        if callable(init) and jax.tree_util.all_leaves([init]):
            init = init(**(accepted(init, **point) or point))
        try:
            return self._task(with_traced_numbers(self.make, point), init)
        except TypeError:  # `make` may need the numbers themselves, as `if lam > 0` does
            return self._task(made(self.make, point), init)

    def _task(self, J: Objective, init: PyTree) -> Task:
        if J.loss.target not in self._data_for:
            self._data_for[J.loss.target] = self.data.for_loss(J)
        task = Task.of(J, self._data_for[J.loss.target], init, self.options.get("fixed"))
        is_checked = self.options.get("check", True) and not takes_minibatches(self._solver)
        if is_checked and task.problem.structure not in self._checked:
            check_functions(task.problem, task.init)
            self._checked.add(task.problem.structure)
        return task

    def rows(self, task: Task, weight: np.ndarray | None = None) -> Rows:
        """On the device, with the user's weights or with these."""
        rows = task.problem.rows
        key = rows.block, *map(id, jax.tree.leaves((rows.x, rows.y)))
        if self._moved is None or self._moved[0] != key:
            self._moved = key, task.on_device().rows
        return self._moved[1] if weight is None else task.reweighted(self._moved[1], weight)

    def solve(
        self,
        run: Sequence[Task],
        weight: np.ndarray | None = None,
        start: np.ndarray | None = None,
        polish: bool = False,
    ) -> Iterator[Outcome]:
        """Tasks that differ in their penalty alone, from `start` or from their own.

        With `polish` they go on to working precision.
        """
        rows, steps = self.rows(run[0], weight), self.options.get("max_steps")
        problems = [replace(task.problem, rows=rows) for task in run]
        jobs = [plan(p, self._solver, self.options.get("tol"), steps) for p in problems]
        if polish:
            jobs = [replace(job, rule=job.rule.polishing(self.dtype)) for job in jobs]
        near: Sequence[Outcome | None] = [None] * len(run)
        self._is_grid |= len(run) > 1
        is_default = self._solver is None and steps is None
        is_worthwhile = len(run) > 1 or _suits_one_hessian(problems[0], start, weight)
        if is_default and is_worthwhile and can_share(problems[0]):
            near = solve_together(jobs, run[0].init if start is None else start, self._is_grid)
        for task, job, outcome in zip(run, jobs, near, strict=True):
            if outcome is None or outcome.has_failed:
                start = start if outcome is None else outcome.params
                outcome = solve(job, task.init if start is None else start)
            yield outcome
            start = (
                outcome.params if self.starts_warm(job.problem) and not outcome.has_failed else None
            )

    def starts_warm(self, problem: Problem) -> bool:
        """Elsewhere the answer depends on the start, and must be the one that `fit` gives."""
        return problem.structure.linear and not takes_minibatches(self._solver)


def _suits_one_hessian(problem: Problem, start: Any, weight: Any) -> bool:
    """For a lone fit: a fold's that starts near its optimum or has a quick Hessian, or a path's."""
    if weight is None:
        return start is not None and bool(problem.kinks)
    return start is not None or problem.has_quick_hessian


def runs(tasks: Sequence[Task], points: Sequence[Point]) -> list[list[int]]:
    """The places of tasks that differ in their penalty alone, with the largest numbers first."""

    def sizes(place: int) -> list[Any]:
        values = points[place].values()
        return [-np.mean(value) for value in values if is_number(value) or isinstance(value, int)]

    alike: dict[Hashable, list[int]] = defaultdict(list)
    for place in sorted(range(len(tasks)), key=sizes):
        alike[tasks[place].problem.structure].append(place)
    found: dict[Hashable, list[int]] = defaultdict(list)
    for structure, places in alike.items():
        parts = [jax.tree.leaves(_unpenalised(tasks[place].problem)) for place in places]
        keys = [[np.asarray(leaf).tobytes() for leaf in leaves] for leaves in parts]
        varied = [
            leaf for leaf, column in enumerate(zip(*keys, strict=True)) if len(set(column)) > 1
        ]
        read = [leaf for leaf in varied if _reads(tasks[places[0]].problem, leaf)]
        for place, key in zip(places, keys, strict=True):
            found[structure, *(key[leaf] for leaf in read)].append(place)
    return list(found.values())


def _unpenalised(problem: Problem) -> Objective:
    return Objective(problem.objective.model, problem.objective.loss)


def _reads(problem: Problem, place: int) -> bool:
    """Whether the model or the loss depends on one of their leaves."""
    example = problem.structure.params, problem.structure.x, problem.structure.y
    return reads_leaf(Objective.example_loss, _unpenalised(problem), place, *example)
