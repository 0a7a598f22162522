"""Numbers by which to know an objective again, since its functions cannot be saved."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.linalg import eps, noise
from jaxml.core.programs import small_program
from jaxml.solvers.driver import full_precision
from jaxml.solvers.problem import Problem

_PARTS = "model", "loss", "penalty"
_SIZES = 0.01, 0.3, 1.0, 3.0, 100.0


def fingerprint(problem: Problem, params: np.ndarray) -> np.ndarray:
    """A row for the model, the loss and the penalty: their values on made-up inputs."""
    return np.asarray(_values(replace(problem, rows=None), params))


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
@full_precision
def _values(problem: Problem, params: Array) -> Array:
    structure = problem.structure

    def at_size(size: Array) -> Array:
        def made_up(leaf: jax.ShapeDtypeStruct) -> Array:
            if not jnp.issubdtype(leaf.dtype, jnp.floating):
                return jnp.full(leaf.shape, size > 1, leaf.dtype)
            return size * (1.5 + noise(leaf.shape, leaf.dtype)) / 2

        x, y = jax.tree.map(made_up, (structure.x, structure.y))
        outputs = size * noise((structure.outputs,), params.dtype, 1)
        moved = problem.kinks.project(size * (params + noise(params.shape, params.dtype)))
        model = jnp.abs(problem.output(params, x)) @ (2 + outputs / size)
        loss = problem.output_loss(outputs, y), problem.output_loss(jnp.abs(outputs), y)
        values = (
            model,
            jnp.nansum(jnp.stack(loss)),
            problem.penalty(moved) + problem.kinks.value(moved),
        )
        return jnp.stack(values).astype(params.dtype)

    return jax.lax.map(at_size, jnp.array(_SIZES, params.dtype)).T
