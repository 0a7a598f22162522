"""The driver, run from the host in bursts of steps short enough to show progress and to interrupt."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml.fitting.diagnosis import explain_bad_start
from jaxml.solvers import driver
from jaxml.solvers.driver import Job, Run, Stage
from jaxml.solvers.status import Status

_BURST_SECONDS = 0.25
_MOST_STEPS = 1000

_start = jax.jit(driver.start, static_argnames="from_zero")
_advance = jax.jit(lambda job, run, steps: driver.advance(job, run, steps, _MOST_STEPS))
_VERDICTS = {Stage.CERTIFY: jax.jit(driver.certify), Stage.ESTIMATE: jax.jit(driver.estimate)}


def _call(program: Any, *args: Any, **static: Any) -> Any:
    return program(*args, **static)


class Bursts:
    """One run. `call` runs a compiled program, and lets a caller time the compiler apart."""

    def __init__(self, job: Job, init: np.ndarray, call: Callable[..., Any] = _call) -> None:
        self.job, self._init, self._call = job, init, call
        self.run: Run = call(_start, job, init, from_zero=not init.any())
        self.code: int = Stage.ADVANCE
        self.steps = 0
        #: J and the passes so far, at the start and after each step.
        self._log: list[np.ndarray] = []
        self._burst = _MOST_STEPS if job.problem.is_small else 1

    @property
    def is_running(self) -> bool:
        return self.code >= Stage.ADVANCE

    @property
    def value(self) -> float:
        return float(self.run.state.point.value)

    @property
    def log(self) -> np.ndarray:
        return np.concatenate(self._log)

    def proceed(self, most_steps: int = _MOST_STEPS) -> None:
        """Take one burst of steps, or measure the gap. The host waits once."""
        if self.code != Stage.ADVANCE:
            self.run = self._call(_VERDICTS[Stage(self.code)], self.job, self.run)
            self.code = int(jax.block_until_ready(self.run.code))
            return
        began, before = time.perf_counter(), self.steps
        self.run, log = self._call(_advance, self.job, self.run, min(self._burst, most_steps))
        self.code, self.steps = int(jax.block_until_ready(self.run.code)), int(self.run.steps)
        if self.code == Status.NON_FINITE and not self.steps:
            explain_bad_start(self.job.problem, self._init)
        taken = self.steps - before
        self._log.append(np.array(np.asarray(log)[bool(self._log) : taken + 1]))
        pace = max(taken, 1) / (time.perf_counter() - began)
        self._burst = int(min(max(pace * _BURST_SECONDS, 1), 4 * self._burst, _MOST_STEPS))
