"""Checks of a user's own functions before a fit, for mistakes that JAX passes in silence."""

import operator
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from jaxml.core.code import as_argument, functions_in
from jaxml.core.linalg import noise
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.fitting.derivatives import PARTS, Slopes, slopes
from jaxml.penalties import Custom
from jaxml.solvers.problem import Problem
from jaxml.solvers.structure import Structure


def check_indexing(problem: Problem) -> None:
    """Refuse labels that a loss would use as indices out of range, which JAX silently clamps."""
    outputs = problem.structure.outputs
    for leaf in jax.tree.leaves(problem.rows.y):
        if leaf.dtype.kind != "i" or outputs == 1 or (leaf.min() >= 0 and leaf.max() < outputs):
            continue
        row = np.unravel_index(np.argmax((leaf < 0) | (leaf >= outputs)), leaf.shape)
        # A negative index wraps around without an error, so the probe is one past the end.
        y = _first_row_with(problem.rows.y, leaf, max(leaf.max(), outputs))
        if _index_errors(replace(problem, rows=None), y).get():
            raise ValueError(
                f"the loss indexes with y, but y is {leaf[row]} in row {row[0]}, and the model has "
                f"{outputs} outputs: labels must run from 0 to {outputs - 1}"
            )


def _first_row_with(y: PyTree, leaf: np.ndarray, value: int) -> PyTree:
    return jax.tree.map(lambda own: np.where(own is leaf, value, own[0]).astype(own.dtype), y)


@small_program()
def _index_errors(problem: Problem, y: PyTree) -> checkify.Error:
    output = jnp.zeros(problem.structure.outputs, problem.structure.dtype)
    return checkify.checkify(problem.output_loss, checkify.index_checks)(output, y)[0]


def check_functions(problem: Problem, params: np.ndarray) -> None:
    """The quick part of `jaxml.check`: gross errors in the user's own functions, on a few rows."""
    J = problem.objective
    own = tuple(part for part in PARTS if functions_in(as_argument(getattr(J, part))))
    if "model" in own:
        require_indices_in_range(problem, params)
    require_right_prox(problem)
    for part, found in (slopes(problem, params, own) if own else {}).items():
        if np.isfinite(found.derived):  # or else the start itself fails, and says where
            require_right_gradient(part, found, tolerance=0.05)


def require_indices_in_range(problem: Problem, params: np.ndarray) -> None:
    """JAX clamps an index silently. The rows with the extreme integers are the ones to try."""
    x, weight = problem.rows.x, problem.rows.weight
    rows = [0 if weight is None else weight.argmax()]
    for leaf in jax.tree.leaves(x):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "i":
            counted = np.arange(len(leaf)) if weight is None else np.flatnonzero(weight)
            rows += list(counted[leaf.reshape(len(leaf), -1)[counted].argmax(0)[:8]])
    for row in dict.fromkeys(rows):
        example = jax.tree.map(operator.itemgetter(row), x)
        if message := _model_index_errors(replace(problem, rows=None), params, example).get():
            raise ValueError(f"the model indexes out of range in row {row}: {message}")


@small_program()
def _model_index_errors(problem: Problem, params: Array, x: PyTree) -> checkify.Error:
    return checkify.checkify(problem.output, checkify.index_checks)(params, x)[0]


def require_right_prox(problem: Problem) -> None:
    for part, shape in zip(problem.kinks.coupled, problem.structure.packing.shapes, strict=True):
        if isinstance(part, Custom) and _is_outdone(part, shape, problem.structure):
            raise ValueError(
                "the penalty's prox does not match its value: prox(w, step) must return the v that "
                "minimises ‖v − w‖² / (2·step) + value(v). Does it use both step and lam?"
            )


@small_program(static_argnums=(1, 2))
def _is_outdone(part: Custom, shape: tuple[int, ...], structure: Structure) -> Array:
    """Whether, for any step, a point near the prox's answer does its job better."""
    point = noise(shape, structure.dtype)

    def with_step(step: Array) -> Array:
        def cost(v: Array) -> Array:
            return part.value(v) + jnp.sum((v - point) ** 2) / (2 * step)

        answer = part.prox(point, step)
        rivals = [answer + share * (point - answer) for share in (-0.2, 0.2)] + [0.9 * answer]
        margin = 1e-3 * jnp.sum((answer - point) ** 2) / step + 1e-4 * jnp.abs(cost(answer))
        return jnp.any(jax.lax.map(cost, jnp.stack(rivals)) < cost(answer) - margin)

    return jax.lax.map(with_step, jnp.logspace(-7, 4, 23, dtype=point.dtype)).any()


def require_right_gradient(part: str, found: Slopes, tolerance: float, leaf: str = "") -> None:
    if (expected := found.conflict(tolerance)) is not None:
        raise ValueError(
            f"the {part}'s gradient{f' in {leaf}' if leaf else ''} is wrong at these parameters: "
            f"autodiff gives a slope of {found.derived:.4g}, but finite differences give "
            f"{expected:.4g}. Look for abs, max or where at a tie (write jax.nn.softplus(z) for "
            "max(z, 0) + log1p(exp(-abs(z)))), for stop_gradient, or for a custom derivative"
        )
