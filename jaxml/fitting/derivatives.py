"""Autodiff's derivatives of each part of J, beside finite differences."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.linalg import noise
from jaxml.core.programs import small_program
from jaxml.core.rows import Rows
from jaxml.solvers.problem import Problem

PARTS = ("penalty", "loss", "model")
# No unit is assumed, so the steps span many scales.
_STEPS = 10.0 ** -np.arange(1, 15)
_SIGNED_STEPS = np.concatenate([-_STEPS, _STEPS])


class Slopes(NamedTuple):
    """Along one direction: by autodiff, and by differences on either side, for each step."""

    derived: float
    left: np.ndarray
    right: np.ndarray

    def conflict(self, tolerance: float) -> float | None:
        """The slope by differences, if they agree with each other and none agrees with autodiff."""
        with np.errstate(all="ignore"):
            middle = (self.left + self.right) / 2
            is_smooth = _near(self.left, self.right, tolerance)
            is_steady = is_smooth[1:] & _near(middle[:-1], middle[1:], tolerance / 5)
            is_confirmed = is_smooth & _near(middle, self.derived, tolerance)
        return middle[1:][is_steady][-1] if is_steady.any() and not is_confirmed.any() else None

    @property
    def has_kink(self) -> bool:
        """Whether the slopes on the two sides stay apart as the step shrinks."""
        with np.errstate(all="ignore"):
            jump = self.right - self.left
            is_steady = _near(jump[:-1], jump[1:], 0.01)
        return bool((is_steady[:-1] & is_steady[1:]).any())


def _near(a: np.ndarray, b: np.ndarray | float, tolerance: float) -> np.ndarray:
    return np.abs(a - b) < tolerance * np.abs(a)


def slopes(
    problem: Problem,
    params: np.ndarray,
    parts: tuple[str, ...],
    rows: int = 16,
    moving: np.ndarray | None = None,
) -> dict[str, Slopes]:
    """Of each part, on a few rows, along a direction in the parameters that are `moving`."""
    table = np.asarray(_probe_all(_sampled(problem, rows), params, moving, parts))
    with np.errstate(all="ignore"):
        left, right = np.split((table[:, 2:] - table[:, 1:2]) / _SIGNED_STEPS, 2, axis=1)
    return dict(zip(parts, map(Slopes, table[:, 0], left, right), strict=True))


def _sampled(problem: Problem, count: int) -> Problem:
    """Rows that count, from throughout NumPy data. Any number of rows then shares one program."""
    rows = problem.rows
    counted = range(rows.count) if rows.weight is None else np.flatnonzero(rows.weight)
    index = [counted[place * len(counted) // count] for place in range(count)]
    x, y = jax.tree.map(lambda leaf: leaf[index], (rows.x, rows.y))
    return replace(problem, rows=Rows.of(x, y, None, count))


@small_program(static_argnames="parts")
def _probe_all(
    problem: Problem, params: Array, moving: Array | None, parts: tuple[str, ...]
) -> Array:
    return jnp.stack([_probe(problem, params, moving, part) for part in parts])


def _probe(problem: Problem, params: Array, moving: Array | None, part: str) -> Array:
    """Autodiff's slope, the value, and the value at each step."""
    batch = problem.rows.take(jnp.arange(problem.count))

    def outputs(params: Array) -> Array:
        return jax.vmap(problem.output, (None, 0))(params, batch.x)

    def mixed_outputs(params: Array) -> Array:
        return jnp.sum(
            noise((problem.count, problem.structure.outputs), params.dtype) * outputs(params)
        )

    def losses(outputs: Array) -> Array:
        return jax.vmap(problem.output_loss)(outputs, batch.y).sum()

    functions: dict[str, Callable[[Array], Array]] = {
        "penalty": problem.penalty,
        "loss": losses,
        "model": mixed_outputs,
    }
    function, at = functions[part], outputs(params) if part == "loss" else params
    direction = noise(at.shape, at.dtype, 1) * jnp.where(at == 0, 1, jnp.abs(at))
    direction = direction if moving is None else moving * direction
    steps = np.append(0, _SIGNED_STEPS).astype(at.dtype)
    values = lax.map(lambda step: function(at + step * direction), steps)
    return jnp.append(jnp.sum(jax.grad(function)(at) * direction), values)
