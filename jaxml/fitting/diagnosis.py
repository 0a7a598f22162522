"""Why a fit failed: the function or the coefficient at fault."""

import functools
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.code import as_argument, functions_in
from jaxml.core.leaves import paths
from jaxml.core.programs import small_program
from jaxml.core.rows import Batch
from jaxml.fitting.derivatives import slopes
from jaxml.solvers.curvature import penalty_diagonal
from jaxml.solvers.problem import Problem
from jaxml.solvers.recession import unopposed
from jaxml.solvers.status import Status

KINKED_PENALTY = (
    "the penalty has a kink, which solvers cannot see in a plain function: "
    "use penalties.L1, or penalties.Custom(value, prox)"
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
