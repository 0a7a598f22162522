"""The driver, run from the host in bursts short enough to show progress and to interrupt."""

import contextlib
import functools
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.memory import require_room
from jaxml.core.programs import Program, small_program
from jaxml.fitting.blas import single_threaded_blas
from jaxml.fitting.diagnosis import explain_bad_start
from jaxml.solvers import driver, verdict
from jaxml.solvers.driver import Job, Run, Stage
from jaxml.solvers.newton import CholeskyNewton, Newton
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import Solver, takes_minibatches
from jaxml.solvers.status import Status

_BURST_SECONDS = 0.25
_MOST_STEPS = 1000


def _start(job: Job, init: Array, steps: Any, from_zero: bool) -> tuple[Run, Array]:
    run = driver.start(job, init, from_zero)
    return (run, driver.log_entry(run)[None]) if steps is None else _advance(job, run, steps)


def _advance(job: Job, run: Run, steps: Any) -> tuple[Run, Array]:
    return driver.advance(job, run, steps, _MOST_STEPS)


# A small problem's first call is all compiling. Fewer optimisations cost it no speed, and on jax
# 0.10 the CPU's older code generator, which later versions lack, needs 60% of the time.
_QUICK_TO_COMPILE: dict[str, Any] = {}
if "xla_backend_optimization_level" not in os.environ.get("XLA_FLAGS", ""):
    _QUICK_TO_COMPILE["xla_backend_optimization_level"] = 1
if jax.__version_info__ < (0, 11):
    _QUICK_TO_COMPILE["xla_cpu_use_fusion_emitters"] = False
_AT_ONCE = Program(_start, static_argnames="from_zero", compiler_options=_QUICK_TO_COMPILE)
_START = Program(_start, static_argnames="from_zero")
# A run is donated, so that a solver's memory is updated in place.
_ADVANCE = Program(_advance, donate_argnums=1)
_VERDICTS = {
    Stage.CERTIFY: Program(verdict.certify, donate_argnums=1),
    Stage.ESTIMATE: Program(verdict.estimate, donate_argnums=1),
}


#: J from all the rows, which a minibatch run only estimates.
exact_value = small_program()(Problem.value)


def _call(program: Any, *args: Any, **static: Any) -> Any:
    return program(*args, **static)


def _require_room(job: Job, init: np.ndarray) -> None:
    """For the solver's memory, twice over, and for a Hessian that it was told to form."""
    size, what = 0.0, f"{type(job.solver).__name__} on {len(init):,} parameters"
    if getattr(job.solver, "dense", False):
        size = 4.0 * len(init) * init.nbytes
    elif len(init) > 2**20:
        state = jax.eval_shape(job.solver.init, job.problem, init)
        size = 2.0 * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    require_room(size, what, "use LBFGS(memory=5), Adam, or float32", on_device=True)


def _at_once(call: Callable[..., Any], job: Job, init: np.ndarray) -> tuple[Run, Array]:
    """Most linear fits never need the half of Newton's program that is for singular Hessians."""
    if type(job.solver) is Newton and job.solver.dense is None and job.problem.structure.linear:
        run, log = call(_AT_ONCE, replace(job, solver=CholeskyNewton()), init, _MOST_STEPS)
        if np.asarray(run.state.memory.is_exact):
            return run, log
    return call(_AT_ONCE, job, init, _MOST_STEPS)


class Outcome(NamedTuple):
    """How a run ended."""

    params: np.ndarray  # as one vector
    status: Status
    gap: float
    history: np.ndarray
    solver: Solver

    @property
    def has_failed(self) -> bool:
        """Minibatches make no promise, so only NaN fails them."""
        if takes_minibatches(self.solver):
            return self.status == Status.NON_FINITE
        return self.status != Status.CONVERGED


class Bursts:
    """One run. `call` runs a compiled program, and lets a caller time the compiler and each step.

    Unless `stepwise`, a problem so small that calls cost more than steps takes all in the first.
    With `any_start`, a start from zero gets no program of its own.
    """

    run: Run
    code: int

    def __init__(
        self,
        job: Job,
        init: np.ndarray,
        call: Callable[..., Any] = _call,
        any_start: bool = False,
        stepwise: bool = False,
    ) -> None:
        self.job, self._call, self._burst = job, call, 1
        self._log: list[np.ndarray] = []
        self.steps = 0
        _require_room(job, init)
        begin = functools.partial(call, from_zero=not (any_start or init.any()))
        if stepwise or not job.problem.is_small or takes_minibatches(job.solver):
            self._record(*begin(_START, job, init, None))
        else:
            self._record(*_at_once(begin, job, init))
        if self.code == Status.NON_FINITE and not self.steps:
            explain_bad_start(job.problem, np.asarray(self.run.state.point.params))

    @property
    def is_running(self) -> bool:
        return self.code >= Stage.ADVANCE

    @property
    def value(self) -> float:
        return float(np.asarray(self.run.state.point.value))

    @property
    def log(self) -> np.ndarray:
        """J and the passes so far, at the start and after each step."""
        return np.concatenate(self._log)

    @property
    def outcome(self) -> Outcome:
        """A run that was cut short counts as out of steps."""
        history = self.log[:, 0].copy()
        history[-1] = self.value
        status = Status.MAX_STEPS if self.is_running else Status(self.code)
        params, gap = np.array(self.run.state.point.params), float(np.asarray(self.run.gap))
        return Outcome(params, status, gap, history, self.job.solver)

    def proceed(self, most_steps: int = _MOST_STEPS) -> None:
        """Take one burst of steps, or measure the gap. The host waits once."""
        with contextlib.nullcontext() if self.job.problem.is_small else single_threaded_blas():
            if self.code != Stage.ADVANCE:
                self.run = self._call(_VERDICTS[Stage(self.code)], self.job, self.run)
                self.code = int(jax.block_until_ready(self.run.code))
                return
            began, before = time.perf_counter(), self.steps
            self._record(*self._call(_ADVANCE, self.job, self.run, min(self._burst, most_steps)))
        pace = self.agreed(max(self.steps - before, 1) / (time.perf_counter() - began))
        self._burst = int(min(max(pace * _BURST_SECONDS, 1), 8 * self._burst, _MOST_STEPS))

    def agreed(self, value: Any) -> Any:
        """The first process's value, since all must make the same calls."""
        shards = self.job.problem.rows.shards
        return value if shards is None else shards.from_all(value)[0]

    def resume(self, run: Run, log: np.ndarray) -> None:
        """Go on from a run that was saved. One that ran out of steps may have been given more."""
        self.run, self._log, self.code, self.steps = run, [log], int(run.code), int(run.steps)
        if self.code == Status.MAX_STEPS and self.steps < self.job.rule.max_steps:
            self.code = Stage.ADVANCE
            self.run = run._replace(code=run.code - Status.MAX_STEPS + Stage.ADVANCE)

    def end_at(self, params: np.ndarray, status: Status | None) -> None:
        """End a minibatch run at these parameters, with `status` in place of `MAX_STEPS`."""
        state = self.run.state
        self.run = self.run._replace(
            state=state._replace(point=state.point._replace(params=jnp.array(params)))
        )
        self.code = Stage.ESTIMATE
        self.proceed()
        if status is not None and self.code == Status.MAX_STEPS:
            self.code = status

    def _record(self, run: Run, log: Array) -> None:
        before, self.run = self.steps, run
        rows, code, steps = jax.device_get((log, run.code, run.steps))  # the one wait
        self.code, self.steps = code.item(), steps.item()
        self._log.append(rows[bool(self._log) : self.steps - before + 1].copy())


def solve(job: Job, init: np.ndarray) -> Outcome:
    """One of many runs, to its end."""
    bursts = Bursts(job, init, any_start=True)
    while bursts.is_running:
        bursts.proceed()
    return bursts.outcome
