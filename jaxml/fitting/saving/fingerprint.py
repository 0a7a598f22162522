"""Numbers by which to know an objective again, since its functions cannot be saved."""

import itertools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.linalg import eps, noise
from jaxml.core.packing import pack
from jaxml.core.programs import small_program
from jaxml.solvers.problem import Problem

_PARTS = "model", "loss", "penalty"
_SIZES = np.tile([0.01, 0.3, 1.0, 3.0, 100.0], 4)


def fingerprint(problem: Problem, params: np.ndarray, key: Array | None = None) -> np.ndarray:
    """A row for the model, the loss and the penalty: their values on made-up inputs."""
    return np.asarray(_values(replace(problem, rows=None), params, key))


def differing_part(one: np.ndarray, other: np.ndarray) -> str | None:
    """The first that differs by more than another machine's rounding."""
    if one.shape != other.shape:
        return "objective"
    tolerance = eps(one) ** 0.5 * np.where(np.isfinite(one), np.abs(one), 0)
    is_same = np.isclose(
        one, other, rtol=0, atol=tolerance + np.median(tolerance, 1, keepdims=True), equal_nan=True
    )
    return next((part for part, row in zip(_PARTS, is_same, strict=True) if not row.all()), None)


@small_program()
def _values(problem: Problem, params: Array, key: Array | None) -> Array:
    structure, dtype = problem.structure, params.dtype

    def probe(number: Array) -> Array:
        size, salts = jnp.asarray(_SIZES, dtype)[number], itertools.count()

        def made_up(leaf: Any, kinds: int = len(_SIZES)) -> Array:
            """Half of the probes are positive, for functions that take nothing else."""
            random = noise(leaf.shape, dtype, 1000 * number + next(salts))
            if jnp.issubdtype(leaf.dtype, jnp.floating):
                return size * jnp.where(number % 2, random, jnp.abs(random))
            return (
                (number + (random > 0) * (random.size > 1)) % (2 if leaf.dtype == bool else kinds)
            ).astype(leaf.dtype)

        x = jax.tree.map(made_up, structure.x)
        y = jax.tree.map(lambda leaf: made_up(leaf, 2), structure.y)
        outputs = pack(problem.objective.output(problem.unpack(params), x, key))
        moved = problem.kinks.project(size * params + made_up(params))
        model = outputs @ (2 + noise(outputs.shape, dtype))
        loss = problem.output_loss(made_up(outputs.astype(dtype)), y)
        return jnp.stack([model, loss, problem.penalty(moved) + problem.kinks.value(moved)]).astype(
            dtype
        )

    return jax.lax.map(probe, jnp.arange(len(_SIZES))).T
