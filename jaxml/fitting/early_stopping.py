"""Ends a minibatch fit when the loss on held-out rows stops falling, and keeps its best epoch."""

from typing import Any

import numpy as np
from jax import Array

from jaxml.core.programs import small_program
from jaxml.core.settings import check_count
from jaxml.fitting.bursts import Bursts
from jaxml.fitting.task import Task
from jaxml.solvers.driver import Stage
from jaxml.solvers.problem import Problem
from jaxml.solvers.status import Status


class EarlyStopping:
    def __init__(self, task: Task, validation: Any, patience: int) -> None:
        if not isinstance(validation, tuple | list) or not 1 <= len(validation) <= 3:
            raise TypeError("validation must be a tuple: (X,), (X, y) or (X, y, sample_weight)")
        self._patience = check_count("patience", patience)
        self.held_out = task.held_out(*validation)  # kept, as a stream needs its table
        self._problem = self.held_out.on_device()
        self.best = task.init
        #: The mean held-out loss, at the start and after each epoch.
        self.history: list[float] = []

    def proceed(self, bursts: Bursts) -> None:
        """Score the run as it stands, and then end it or take an epoch."""
        point = bursts.run.state.point
        loss = float(_mean_loss(self._problem, point.params))
        self.history.append(np.inf if np.isnan(loss) else loss)
        best = int(np.argmin(self.history))
        if best == bursts.steps:
            self.best = np.array(point.params)
        if bursts.steps - best >= self._patience or bursts.code == Stage.ESTIMATE:
            bursts.end_at(self.best, Status.STOPPED_EARLY if best < bursts.steps else None)
        else:
            bursts.proceed(1)


@small_program()
def _mean_loss(problem: Problem, params: Array) -> Array:
    total = problem.rows.sum(lambda batch: problem.loss(params, batch), params[:0].sum())
    return total / problem.total_weight
