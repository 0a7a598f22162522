"""Errors that name the user's function at fault."""

import functools
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch
from jaxml.solvers.problem import Problem


def check_indexing(problem: Problem) -> None:
    """Refuse labels that a loss would use as indices out of range, which JAX silently clamps."""
    outputs = problem.structure.outputs
    for leaf in jax.tree.leaves(problem.rows.y):
        if leaf.dtype.kind != "i" or outputs == 1 or (leaf.min() >= 0 and leaf.max() < outputs):
            continue
        row = np.unravel_index(np.argmax((leaf < 0) | (leaf >= outputs)), leaf.shape)
        # A negative index wraps around without an error, so the probe is one past the end.
        probe = max(leaf.max(), outputs)
        y = jax.tree.map(
            lambda other, leaf=leaf, probe=probe: np.where(other is leaf, probe, other[0]).astype(
                other.dtype
            ),
            problem.rows.y,
        )
        if _index_errors(Problem(problem.objective, None, problem.structure), y).get():
            raise ValueError(
                f"the loss indexes with y, but y is {leaf[row]} in row {row[0]}, and the model has "
                f"{outputs} outputs: labels must run from 0 to {outputs - 1}"
            )


@jax.jit
def _index_errors(problem: Problem, y: PyTree) -> checkify.Error:
    output = jnp.zeros(problem.structure.outputs, problem.structure.dtype)
    return checkify.checkify(problem.output_loss, checkify.index_checks)(output, y)[0]


def explain_bad_start(problem: Problem, params: np.ndarray) -> NoReturn:
    """Raise the reason why J or its gradient is not finite at the start."""
    for part, is_finite in zip(_PARTS, _finite_parts(problem, params), strict=True):
        if not is_finite.all():
            row = f" in row {np.argmin(is_finite)}" if is_finite.ndim else ""
            raise ValueError(
                f"{part} is NaN or infinite at the starting parameters{row}: pass another init, or "
                "use a stable form, such as softplus or logsumexp, or sum(w**2) for norm(w)**2"
            )
    raise ValueError(
        "the model's gradient is NaN, or J overflows, at the starting parameters: "
        "pass another init, or scale the data"
    )


_PARTS = (
    "the penalty",
    "the penalty's gradient",
    "the model's output",
    "the loss",
    "the loss's gradient",
)


@jax.jit
def _finite_parts(problem: Problem, params: Array) -> list[Array]:
    def of_rows(batch: Batch) -> list[Array]:
        outputs = jax.vmap(functools.partial(problem.output, params))(batch.x)
        values, slopes = jax.vmap(jax.value_and_grad(problem.output_loss))(outputs, batch.y)
        return [jnp.isfinite(part).all(1) for part in (outputs, values[:, None], slopes)]

    value, grad = jax.value_and_grad(problem.penalty)(params)
    return [jnp.isfinite(value), jnp.isfinite(grad).all(), *problem.rows.map(of_rows)]
