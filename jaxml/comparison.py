"""Several solvers on one J, from one start, under one stopping rule."""

import dataclasses
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.fitting.bursts import Bursts, exact_value
from jaxml.fitting.data import Data
from jaxml.fitting.result import Fit
from jaxml.fitting.summary import Summary
from jaxml.fitting.task import Task
from jaxml.objective import Objective
from jaxml.solvers import (
    LBFGS,
    Adam,
    AugmentedLagrangian,
    GradientDescent,
    Newton,
    Problem,
    ProximalGradient,
    ProximalNewton,
    Solver,
)
from jaxml.solvers.choice import plan
from jaxml.solvers.driver import Job, Stage
from jaxml.solvers.rule import TOL
from jaxml.solvers.state import takes_minibatches


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """One solver's run. The curves have a point for the start and for each step."""

    fit: Fit
    compile_seconds: float
    #: Without compiling, and with the verdict.
    run_seconds: float
    out_of_time: bool
    #: The curves. `gaps` is J less the lowest J that any solver reached.
    values: np.ndarray
    gaps: np.ndarray
    seconds: np.ndarray
    steps: np.ndarray
    passes: np.ndarray
    #: With `track=True`, the parameters as a row for each point of the curves.
    track: np.ndarray | None


class Comparison(Mapping[str, Entry]):
    """The runs by label. It prints as a table."""

    def __init__(self, entries: dict[str, Entry]) -> None:
        self._entries = entries

    def __getitem__(self, label: str) -> Entry:
        return self._entries[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def table(self, **columns: Mapping[str, Any]) -> Summary:
        """The table, with any further columns, each given as its cells by label."""
        rows = [["solver", "status", "J", "gap", "steps", "passes", "run s", "compile s", *columns]]
        for label, entry in self.items():
            rows.append(
                [
                    label,
                    "out of time" if entry.out_of_time else str(entry.fit.status),
                    f"{entry.fit.value:.8g}",
                    f"{entry.gaps[-1]:.2g}",
                    str(entry.fit.steps),
                    f"{entry.passes[-1]:.0f}",
                    f"{entry.run_seconds:.3g}",
                    f"{entry.compile_seconds:.2f}",
                    *(str(cells[label]) for cells in columns.values()),
                ]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'<' if i < 2 else '>'}{width}" for i, width in enumerate(widths)]
        return Summary.of("\n".join("  ".join(map(format, row, formats)) for row in rows), rows)

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def compare(
    J: Objective,
    X: Any,
    y: Any = None,
    *,
    solvers: Iterable[Solver] | Mapping[str, Solver] | None = None,
    init: PyTree = None,
    sample_weight: Any = None,
    tol: float = TOL,
    max_steps: int | None = None,
    time_budget: float | None = None,
    track: bool = False,
) -> Comparison:
    """Run each solver as `fit` would, and time it.

    `solvers` is a list, or a dict from labels to solvers. `time_budget` is the seconds of run time
    that each gets; the step under way is finished. With a budget, steps are unlimited by default.
    `track` keeps the parameters after each step, which adds a call to each step's time.
    """
    if time_budget is not None and not time_budget > 0:
        raise ValueError(f"time_budget must be a positive number of seconds, not {time_budget!r}")
    if time_budget is not None and max_steps is None:
        max_steps = 2**31 - 1
    task = Task.of(J, Data.read(J, X, y, sample_weight), init)
    if solvers is None:
        solvers = _usual_solvers(task.problem)
    labelled = dict(solvers) if isinstance(solvers, Mapping) else _label(list(solvers))
    if not labelled:
        raise ValueError("solvers is empty")
    with precision(task.init.dtype):
        problem = task.on_device()
        jobs = {str(name): plan(problem, s, tol, max_steps) for name, s in labelled.items()}
        entries = {label: _race(task, job, time_budget, track) for label, job in jobs.items()}
    lowest = min(np.nanmin(entry.values) for entry in entries.values())
    return Comparison(
        {label: dataclasses.replace(e, gaps=e.values - lowest) for label, e in entries.items()}
    )


def _usual_solvers(problem: Problem) -> list[Solver]:
    if problem.has_kinked_loss:
        return [AugmentedLagrangian()]
    if problem.kinks:
        return [ProximalGradient(), ProximalNewton()]
    return [GradientDescent(), Adam(), LBFGS(), Newton()]


def _label(solvers: list[Any]) -> dict[str, Solver]:
    """Each solver's class, with the numbers in which it differs from the default."""
    labelled: dict[str, Solver] = {}
    for solver in solvers:
        fields = dataclasses.fields(solver) if dataclasses.is_dataclass(solver) else ()
        settings = ", ".join(
            f"{field.name}={value}"
            for field in fields
            if isinstance(value := getattr(solver, field.name), int | float)
            and value != field.default
        )
        label = "default" if solver is None else type(solver).__name__
        label += f"({settings})" if settings else ""
        labelled[f"{label} #{len(labelled) + 1}" if label in labelled else label] = solver
    return labelled


class _Clock:
    """Compiles each program before its first run, and keeps the two times apart."""

    def __init__(self) -> None:
        self.compiling = self.running = 0.0
        self._programs: dict[Any, Any] = {}

    def call(self, program: Any, *args: Any, **static: Any) -> Any:
        key = program, tuple(map(jax.typeof, jax.tree.leaves(args)))
        if key not in self._programs:
            began = time.perf_counter()
            self._programs[key] = program.compile(*args, **static)
            self.compiling += time.perf_counter() - began
        began = time.perf_counter()
        result = jax.block_until_ready(self._programs[key](*args))
        self.running += time.perf_counter() - began
        return result


def _race(task: Task, job: Job, time_budget: float | None, track: bool) -> Entry:
    clock, budget = _Clock(), time_budget or math.inf
    bursts = Bursts(job, task.init, call=clock.call, stepwise=True)
    is_estimated = takes_minibatches(job.solver)  # then the exact J is found off the clock
    seconds, exact, visited = [clock.running], [], [np.array(bursts.run.state.point.params)]
    if is_estimated:
        exact.append(exact_value(job.problem, task.init))
    while bursts.is_running and (clock.running < budget or bursts.code != Stage.ADVANCE):
        began, before = clock.running, bursts.steps
        # Times within a burst are interpolated, so bursts stay short beside the run so far.
        bursts.proceed(1 if is_estimated or track else 1 + before // 8)
        if track:
            visited[bursts.steps :] = [np.array(bursts.run.state.point.params)]
        seconds += list(np.linspace(began, clock.running, bursts.steps - before + 1)[1:])
        if is_estimated and bursts.steps > before:
            exact.append(exact_value(job.problem, bursts.run.state.point.params))
    fit = Fit.of(task, bursts.outcome)
    values = np.array(exact if is_estimated else fit.history, float)
    if is_estimated:
        fit = dataclasses.replace(fit, value=values[-1], history=np.array(exact))
    return Entry(
        fit=fit,
        compile_seconds=clock.compiling,
        run_seconds=clock.running,
        out_of_time=bursts.is_running,
        values=values,
        gaps=values,
        seconds=np.array(seconds),
        steps=np.arange(len(values)),
        passes=bursts.log[:, 1],
        track=np.array(visited) if track else None,
    )
