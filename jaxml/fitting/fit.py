"""`jaxml.fit`: the way to solve for a person with data."""

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.core.storage.streamed import own_errors
from jaxml.fitting.bursts import Bursts
from jaxml.fitting.data import Data
from jaxml.fitting.diagnosis import hint
from jaxml.fitting.early_stopping import EarlyStopping
from jaxml.fitting.own_functions import check_functions
from jaxml.fitting.progress import progress_bar
from jaxml.fitting.result import Fit
from jaxml.fitting.saving.checkpoint import Checkpoint
from jaxml.fitting.task import Task
from jaxml.objective import Objective
from jaxml.solvers.choice import plan
from jaxml.solvers.state import Solver, takes_minibatches


class ConvergenceWarning(UserWarning):
    """A fit ended without reaching its optimum."""


def fit(
    J: Objective,
    X: Any,
    y: Any = None,
    *,
    init: PyTree = None,
    solver: Solver | None = None,
    sample_weight: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    fixed: Any = None,
    validation: tuple[Any, ...] | None = None,
    patience: int = 5,
    check: bool = True,
    progress: bool | None = None,
    devices: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Find the parameters that minimise J on these data, in the precision of X.

    Args:
        X, y: Arrays, lists, data frames, or pytrees of them, with a row per example. X may
            also be a SciPy sparse matrix, an `np.memmap`, or a source of (X, y) batches.
        init: The starting parameters. Built-in models make their own.
        solver: By default, the best for the problem.
        sample_weight: How many times each row counts.
        tol: The relative gap that `CONVERGED` promises. By default it is 1e-6, and small problems
            go on to working precision.
        max_steps: By default 1000, or 10,000 for solvers that take many cheap steps. With
            minibatches a step is an epoch, and the default is 20.
        fixed: The leaves that keep their values in `init`: their names, or a pytree of booleans.
        validation: Held-out (X, y). A minibatch fit then ends once their loss has not fallen for
            `patience` epochs, and returns the parameters of its best epoch.
        check: Whether to test your own functions at the start, on a few rows.
        progress: Whether to show a bar. By default, on long fits at a terminal or in a notebook.
        devices: Those over which to shard the rows. Each process passes only its own rows.
        checkpoint: A file in which to save the run every ten seconds, and from which to resume.

    >>> from jaxml import losses, models
    >>> line = fit(Objective(models.Linear(), losses.Squared()), [[0], [1], [2]], [1, 3, 5])
    >>> line.converged, line.predict([[10]]).round(9)
    (True, array([21.]))
    """
    task = Task.of(J, Data.read(J, X, y, sample_weight, devices=devices), init, fixed)
    with precision(task.init.dtype), own_errors():
        job = plan(task.on_device(), solver, tol, max_steps)
        has_epochs = takes_minibatches(job.solver)
        if validation is not None and not has_epochs:
            raise ValueError("validation is for minibatch fits, as by solvers.Adam(batch_size=128)")
        stopping = None if validation is None else EarlyStopping(task, validation, patience)
        # Minibatch fits make no promise, and often bend their gradients on purpose.
        if check and not has_epochs:
            check_functions(task.problem, task.init)
        bursts = Bursts(job, task.init, stepwise=checkpoint is not None)
        saving = None if checkpoint is None else Checkpoint(checkpoint, task, bursts, stopping)
        _finish(bursts, stopping, saving, progress)
        outcome = bursts.outcome
        result = Fit.of(task, outcome)
        if stopping is not None:
            result = replace(result, validation_history=np.array(stopping.history))
        if outcome.has_failed:
            more = hint(task.problem, job.problem, outcome.params, result.status)
            message = f"{result.status} after {result.steps} steps. {result.status.message}{more}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _finish(
    bursts: Bursts, stopping: EarlyStopping | None, saving: Checkpoint | None, progress: bool | None
) -> None:
    has_epochs = takes_minibatches(bursts.job.solver)
    total, unit = (bursts.job.rule.max_steps, "epochs") if has_epochs else (None, "steps")
    bar = progress_bar(progress, total, unit) if bursts.is_running or progress else None
    try:
        while bursts.is_running:
            if bar is not None:
                bar.set_postfix_str(f"J={bursts.value:.7g}", refresh=False)
                bar.update(bursts.steps - bar.n)
            if stopping is None:
                bursts.proceed()
            else:
                stopping.proceed(bursts)
            if saving is not None:
                saving.save_if_due()
    finally:
        if bar is not None:
            bar.close()
