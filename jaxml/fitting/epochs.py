"""A minibatch fit that its caller takes on epoch by epoch, and resumes on other rows."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.fitting.bursts import Bursts
from jaxml.fitting.task import Task
from jaxml.solvers.choice import plan
from jaxml.solvers.driver import Stage
from jaxml.solvers.state import Solver
from jaxml.solvers.status import Status


class Epochs:
    """`memory` is an earlier run's, such as Adam's moments."""

    def __init__(self, task: Task, solver: Solver, memory: PyTree = None) -> None:
        self._task = task
        with precision(task.init.dtype):
            self._bursts = Bursts(
                plan(task.on_device(), solver, None, 2**31 - 1), task.init, any_start=True
            )
            if memory is not None:
                run = self._bursts.run
                state = run.state._replace(
                    memory=(jax.tree.map(jnp.array, memory), run.state.memory[1])
                )
                self._bursts.run = run._replace(state=state)

    def take(self) -> float:
        """One epoch. It gives J per row, as the minibatches estimate it."""
        with precision(self._task.init.dtype):
            self._bursts.proceed(1)
        if self._bursts.code != Stage.ADVANCE:
            raise ValueError(f"the fit diverged. {Status.NON_FINITE.message}")
        return self._bursts.value / self._task.total_weight

    @property
    def params(self) -> PyTree:
        return self._task.unpack(np.array(self._bursts.run.state.point.params))

    @property
    def memory(self) -> PyTree:
        return jax.tree.map(np.array, self._bursts.run.state.memory[0])
