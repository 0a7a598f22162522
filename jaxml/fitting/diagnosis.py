"""Errors and hints that name the function or the coefficient at fault."""

import functools
import operator
from dataclasses import replace
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from jaxml.core.code import as_argument, functions_in
from jaxml.core.leaves import paths
from jaxml.core.linalg import noise
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch
from jaxml.fitting.derivatives import PARTS, Slopes, slopes
from jaxml.penalties import Custom
from jaxml.solvers.curvature import penalty_diagonal
from jaxml.solvers.problem import Problem
from jaxml.solvers.recession import unopposed
from jaxml.solvers.status import Status
from jaxml.solvers.structure import Structure

KINKED_PENALTY = (
    "the penalty has a kink, which solvers cannot see in a plain function: "
    "use penalties.L1, or penalties.Custom(value, prox)"
)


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
        if _index_errors(replace(problem, rows=None), y).get():
            raise ValueError(
                f"the loss indexes with y, but y is {leaf[row]} in row {row[0]}, and the model has "
                f"{outputs} outputs: labels must run from 0 to {outputs - 1}"
            )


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


def require_finite(problem: Problem, params: np.ndarray) -> None:
    for part, is_finite in zip(_PARTS, _finite_parts(problem, params), strict=True):
        is_finite = problem.rows.collected(is_finite) if is_finite.ndim else is_finite
        if not is_finite.all():
            row = f" in row {np.argmin(is_finite)}" if is_finite.ndim else ""
            raise ValueError(
                f"{part} is NaN or infinite at these parameters{row}: start from others, or "
                "use a stable form, such as softplus or logsumexp, or sum(w**2) for norm(w)**2"
            )


def explain_bad_start(problem: Problem, params: np.ndarray) -> NoReturn:
    """Raise the reason why J or its gradient is not finite at the start."""
    require_finite(problem, params)
    raise ValueError("J overflows at the starting parameters: pass another init, or scale the data")


def hint(problem: Problem, on_device: Problem, params: np.ndarray, status: Status) -> str:
    """What more can be said of why a fit did not converge."""
    if status == Status.UNBOUNDED and problem.structure.layout is not None:
        tree = problem.unpack(np.asarray(_escaping(on_device, params)))
        names = [
            ".".join(path) + (f"[{', '.join(map(str, index))}]" if leaf.ndim else "")
            for path, leaf in zip(paths(tree), jax.tree.leaves(tree), strict=True)
            for index in np.argwhere(leaf)[:5]
        ]
        return f" No row holds back {', '.join(names)}." if names else ""
    is_own = functions_in(as_argument(problem.objective.penalty))
    if is_own and slopes(problem, np.zeros_like(params), ("penalty",))["penalty"].has_kink:
        return f" Note that {KINKED_PENALTY}."
    return ""


@small_program()
def _escaping(problem: Problem, params: Array) -> Array:
    ray = problem.kinks.unresisted(unopposed(problem, params))
    return jnp.where(penalty_diagonal(problem, params)[0] == 0, ray, 0)


_PARTS = (
    "the penalty",
    "the penalty's gradient",
    "the model's output",
    "the loss",
    "the loss's gradient",
    "the model's gradient",
)


@small_program()
def _finite_parts(problem: Problem, params: Array) -> list[Array]:
    def of_rows(batch: Batch) -> list[Array]:
        outputs = jax.vmap(functools.partial(problem.output, params))(batch.x)
        values, slopes = jax.vmap(jax.value_and_grad(problem.output_loss))(outputs, batch.y)
        # One row at a time: all their gradients at once might not fit in memory.
        pulls = jax.lax.map(
            lambda x: jax.grad(lambda p: problem.output(p, x).sum())(params).sum(), batch.x
        )
        parts = outputs, values[:, None], slopes, pulls[:, None]
        return [jnp.isfinite(part).all(1) for part in parts]

    value, grad = jax.value_and_grad(problem.penalty)(params)
    return [jnp.isfinite(value), jnp.isfinite(grad).all(), *problem.rows.map(of_rows)]
