"""The log evidence, log p(y | X), by Laplace's method (MacKay, 1992).

The prior is proportional to exp(−penalty), and is flat with density 1 where the penalty is.
Directions that neither the data nor the penalty see are left out of the integral.
For `Squared`, the posterior is exp(−J / σ²), whose mode is the fit whatever σ² is.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.inference.axes import Axes, curvature, dense_axes, prior_axes, times
from jaxml.losses import Squared
from jaxml.solvers.curvature import has_no_kink
from jaxml.solvers.implicit import constant
from jaxml.solvers.problem import Problem

NOT_QUADRATIC = "the penalty is not quadratic, so the prior's normaliser is unknown"


def why_no_evidence(problem: Problem) -> str | None:
    loss = problem.objective.loss
    if not loss.likelihood:
        return (
            f"the loss {type(loss).__name__} is not declared a likelihood. If yours is a negative "
            "log-likelihood with its constants, write losses.Custom(fn, likelihood=True)"
        )
    if not problem.structure.quadratic_penalty:
        return NOT_QUADRATIC
    return None


def log_evidence(
    problem: Problem, params: Array, axes: Axes, prior: Axes, noise_variance: Any = None
) -> Array:
    """Without a `noise_variance`, `Squared` gets its likeliest. A kink in the penalty gives NaN."""
    loss = problem.objective.loss
    pull = times(times(jax.grad(problem.penalty)(params), prior.root), prior.root.T)
    energy = problem.value(params) - problem.penalty(lax.stop_gradient(params - pull))
    unpenalised = (axes.rank - prior.rank).astype(params.dtype)
    occam = (prior.log_det - axes.log_det) / 2
    occam = jnp.where(has_no_kink(problem.penalty, lax.stop_gradient(params) * 2), occam, jnp.nan)
    if isinstance(loss, Squared):
        freedom = problem.total_weight * problem.structure.outputs - unpenalised
        variance = 2 * energy / freedom if noise_variance is None else noise_variance
        return occam - energy / variance - freedom / 2 * jnp.log(2 * jnp.pi * variance)
    left_out = problem.rows.sum(
        lambda batch: jnp.sum(batch.weight * jax.vmap(loss.constant)(batch.y), dtype=params.dtype),
        jnp.zeros_like(energy),
    )
    return occam - energy - left_out + unpenalised / 2 * jnp.log(2 * jnp.pi)


def differentiable_evidence(problem: Problem, params: Array) -> Array:
    """`log_evidence`, with a derivative that does not pass through an eigendecomposition."""

    def both(params: Array) -> tuple[Axes, Axes]:
        axes = dense_axes(problem, params)
        return axes, prior_axes(problem, params, axes)

    def moving(axes: Axes, whitened: Array) -> Axes:
        change = jnp.trace(whitened)  # d log det H = trace(H⁻¹·dH)
        return axes._replace(log_det=axes.log_det + (change - lax.stop_gradient(change)))

    axes, prior = constant(both, params)
    axes = moving(axes, curvature(problem, params, axes.root))
    prior = moving(prior, prior.root.T @ jax.hessian(problem.penalty)(params) @ prior.root)
    return log_evidence(problem, params, axes, prior)
