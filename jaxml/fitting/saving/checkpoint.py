"""`fit(checkpoint=)`: the driver's whole state, from which a run goes on as it would have."""

import os
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.pytree import PyTree
from jaxml.core.storage.base import Table, checksum
from jaxml.core.storage.shards import to_host
from jaxml.fitting.bursts import Bursts, exact_value
from jaxml.fitting.early_stopping import EarlyStopping
from jaxml.fitting.saving import archive
from jaxml.fitting.saving.fingerprint import differing_part, fingerprint
from jaxml.fitting.task import Task
from jaxml.solvers.driver import Job

_SECONDS = 10.0


class Checkpoint:
    """Resumes `bursts` from the file if there is one, and otherwise makes it."""

    def __init__(
        self, path: archive.Where, task: Task, bursts: Bursts, stopping: EarlyStopping | None
    ) -> None:
        self._path, self._bursts, self._stopping = path, bursts, stopping
        self._identity = _identity(
            bursts.job, [task] if stopping is None else [task, stopping.held_out]
        )
        self._marks = fingerprint(bursts.job.problem, task.init, jax.random.key(0))
        if bursts.agreed(os.path.exists(path)):
            self._resume()
        else:
            self._save()
        self._saved_at = time.monotonic()

    def save_if_due(self) -> None:
        """Also at the end, unless early stopping has put an earlier epoch in the run's place."""
        if self._bursts.is_running:
            is_due = self._bursts.agreed(time.monotonic() - self._saved_at >= _SECONDS)
        else:
            is_due = self._stopping is None
        if is_due:
            self._save()
            self._saved_at = time.monotonic()

    def _save(self) -> None:
        bursts, stopping = self._bursts, self._stopping
        leaves = [to_host(_plain(leaf)) for leaf in jax.tree.leaves(bursts.run)]
        held_out = (
            [np.zeros(0)] * 2 if stopping is None else [np.array(stopping.history), stopping.best]
        )
        arrays = [
            self._marks,
            self._value(bursts.run.state.point.params),
            bursts.log,
            *held_out,
            *leaves,
        ]
        if bursts.agreed(jax.process_index()) == jax.process_index():
            archive.write(self._path, "checkpoint", self._identity, arrays)

    def _resume(self) -> None:
        identity, arrays = archive.read(self._path, "checkpoint")
        templates, treedef = jax.tree.flatten(self._bursts.run)
        for what, own in self._identity.items():
            self._require(identity.get(what) == own, what)
        marks, value, log, history, best, *leaves = arrays
        self._require(differing_part(marks, self._marks) is None, "another objective")
        shapes = [(leaf.shape, leaf.dtype) for leaf in map(_plain, templates)]
        self._require(
            shapes == [(leaf.shape, leaf.dtype) for leaf in leaves],
            "another solver, or version of jaxml",
        )
        run = jax.tree.unflatten(treedef, list(map(_like, leaves, templates)))
        is_same = np.isclose(
            self._value(run.state.point.params), value, 100 * np.finfo(value.dtype).eps, 0, True
        )
        self._require(bool(is_same), "another objective")
        self._require(len(log) <= self._bursts.job.rule.max_steps + 1, "more steps than max_steps")
        self._bursts.resume(run, log)
        if self._stopping is not None:
            self._stopping.history, self._stopping.best = history.tolist(), best

    def _value(self, params: Array) -> np.ndarray:
        return np.asarray(exact_value(self._bursts.job.problem, params))

    def _require(self, is_same: bool, what: str) -> None:
        if not is_same:
            raise ValueError(
                f"the checkpoint {self._path} was made with {what}: delete it, or give another path"
            )


def _identity(job: Job, tasks: list[Task]) -> dict[str, Any]:
    """What a run must share with the one that it resumes, by the words for a difference."""
    problem, solver = job.problem, job.solver
    data = [_checksums((rows.x, rows.y, rows.weight)) for rows in (t.problem.rows for t in tasks)]
    sizes = [value for value in getattr(solver, "__dict__", {}).values() if isinstance(value, int)]
    settings = _description((solver, job.rule.aim, job.rule.adopts))
    return {
        "other data": [*data, repr(tasks[0].classes)],
        "another objective": _description((problem.objective, problem.kinks)),
        "another init": _checksums(tasks[0].init),
        "another solver or tol": [type(solver).__name__, repr(sizes), *settings],
        "other devices": [problem.rows.devices],
    }


def _checksums(tree: PyTree) -> list[int]:
    leaves = jax.tree.leaves(tree)
    return [
        leaf.checksum() if isinstance(leaf, Table) else checksum(np.atleast_1d(leaf))
        for leaf in leaves
    ]


def _description(tree: PyTree) -> list[Any]:
    """The numbers within built-in parts, and their places."""
    places = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
    return [places, _checksums(tree)]


def _plain(leaf: Array) -> Array:
    return jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf


def _like(array: np.ndarray, template: Array) -> Array:
    plain = _plain(template)
    if len(plain.sharding.device_set) == 1:
        made = jnp.array(array)
    else:
        made = jax.make_array_from_callback(
            array.shape, plain.sharding, lambda at: array[at].copy()
        )
    return made if plain is template else jax.random.wrap_key_data(made)
