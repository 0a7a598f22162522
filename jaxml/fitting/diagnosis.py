"""Errors and hints that name the function or the coefficient at fault."""

import functools
from dataclasses import replace
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from jaxml.core.code import as_argument, functions_in
from jaxml.core.leaves import paths
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch
from jaxml.fitting.derivatives import PARTS, Slopes, slopes
from jaxml.solvers.curvature import penalty_diagonal
from jaxml.solvers.problem import Problem
from jaxml.solvers.recession import unopposed
from jaxml.solvers.status import Status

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


@jax.jit
def _index_errors(problem: Problem, y: PyTree) -> checkify.Error:
    output = jnp.zeros(problem.structure.outputs, problem.structure.dtype)
    return checkify.checkify(problem.output_loss, checkify.index_checks)(output, y)[0]


def check_gradients(problem: Problem, params: np.ndarray) -> None:
    """The quick part of `jaxml.check`: gross errors in the user's own functions, on a few rows."""
    J = problem.objective
    if own := tuple(part for part in PARTS if functions_in(as_argument(getattr(J, part)))):
        for part, found in slopes(problem, params, own).items():
            require_right_gradient(part, found, tolerance=0.05)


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


def hint(problem: Problem, params: np.ndarray, status: Status) -> str:
    """What more can be said of why a fit did not converge."""
    if status == Status.UNBOUNDED and problem.structure.layout is not None:
        tree = problem.unpack(np.asarray(_escaping(problem, params)))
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


@jax.jit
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


@jax.jit
def _finite_parts(problem: Problem, params: Array) -> list[Array]:
    def of_rows(batch: Batch) -> list[Array]:
        outputs = jax.vmap(functools.partial(problem.output, params))(batch.x)
        values, slopes = jax.vmap(jax.value_and_grad(problem.output_loss))(outputs, batch.y)
        return [jnp.isfinite(part).all(1) for part in (outputs, values[:, None], slopes)]

    value, grad = jax.value_and_grad(problem.penalty)(params)
    whole = problem.evaluate(params)
    is_models = jnp.isfinite(whole.grad).all() | ~jnp.isfinite(whole.value)
    return [jnp.isfinite(value), jnp.isfinite(grad).all(), *problem.rows.map(of_rows), is_models]
