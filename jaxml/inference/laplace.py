"""`jaxml.posterior`: the Laplace approximation for any smooth J."""

import numbers
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.linalg import eps, gram, noise
from jaxml.core.memory import TooLarge, gigabytes
from jaxml.core.precision import precision
from jaxml.core.programs import Program, small_program
from jaxml.core.rows import Batch
from jaxml.fitting.inputs import read_groups
from jaxml.fitting.result import Fit
from jaxml.fitting.task import Task
from jaxml.inference.axes import (
    MOST_PARAMETERS,
    Axes,
    dense_axes,
    diagonal_axes,
    has_curvature,
    in_jacobian_blocks,
    prior_axes,
)
from jaxml.inference.evidence import NOT_QUADRATIC, log_evidence, why_no_evidence
from jaxml.inference.own_data import task_of
from jaxml.inference.posterior import Posterior
from jaxml.losses import Squared
from jaxml.solvers.curvature import penalty_diagonal
from jaxml.solvers.problem import Problem
from jaxml.solvers.verdict import polished


def posterior(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    errors: Literal["model", "sandwich"] | None = None,
    noise_variance: float | None = None,
    approximation: Literal["diagonal"] | None = None,
) -> Posterior:
    """A Gaussian around a converged fit, from the curvature of J on the fit's own data.

    Args:
        groups: A label for each row. The errors are then robust to any dependence within a group.
        errors: "model" trusts the loss as a likelihood, and is the default for one that is declared
            so. "sandwich" does not.
        noise_variance: For `Squared`. By default it is estimated.
        approximation: "diagonal" ignores all correlations, and has no limit on the parameters.

    >>> from jaxml import Objective, fit, losses, models
    >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
    >>> line = fit(Objective(models.Linear(), losses.Squared()), X, y)
    >>> posterior(line, X, y).stderr["weights"].round(3)
    array([0.283])
    """
    task = task_of(fit, X, y, sample_weight)
    if not fit.converged:
        raise ValueError(
            f"the fit ended as {fit.status}, so it has no posterior. {fit.status.message}"
        )
    loss, is_dense = task.J.loss, approximation is None
    errors = errors or ("model" if loss.likelihood and groups is None else "sandwich")
    _check_options(task, groups, errors, noise_variance, approximation)
    if is_dense or task.problem.structure.layout is None:
        task = task._replace(problem=in_jacobian_blocks(task.problem))
    with precision(task.init.dtype):
        problem, params = task.on_device(), task.init
        _require_smooth(problem, params)
        if is_dense and fit.gap > 4 * eps(params) * abs(fit.value):
            params = np.asarray(_polished(problem, params))
            _require_smooth(problem, params)
        axes, effective, scatter, evidence = jax.device_get(
            _survey(problem, params, noise_variance, is_dense)
        )
        if not axes.is_minimum:
            raise ValueError("J's curvature at the fit is not that of a smooth minimum")
        count = task.total_weight
        is_estimated = isinstance(loss, Squared) and noise_variance is None
        freedom = np.inf
        if is_estimated or errors == "sandwich":
            freedom = _freedom(count, effective / problem.structure.outputs)
        variance: Any = noise_variance
        if is_estimated:
            variance = _noise_variance(problem, scatter / freedom)
        if errors == "model":
            root = _with_noise(problem, axes.root, variance)
        else:
            root, freedom = _sandwich(task, problem, params, axes, groups, freedom)
    return Posterior(
        params=task.unpack(params),
        errors=errors if groups is None else "clustered",
        noise_variance=variance,
        effective_parameters=float(effective),
        degrees_of_freedom=freedom,
        fit=fit,
        _axes=axes._replace(
            root=root, flat=axes.flat[:, axes.flat.any(0)] if is_dense else axes.flat
        ),
        _evidence=why_no_evidence(problem) or _checked(float(evidence)),
    )


def _check_options(task: Task, groups: Any, errors: str, variance: Any, approximation: Any) -> None:
    if errors not in ("model", "sandwich"):
        raise ValueError(f'errors must be "model" or "sandwich", not {errors!r}')
    if groups is not None and errors == "model":
        raise ValueError('groups are for clustered errors, which errors="model" rules out')
    if approximation not in (None, "diagonal"):
        raise ValueError(f'approximation must be None or "diagonal", not {approximation!r}')
    if approximation and errors == "sandwich":
        raise ValueError('the diagonal approximation has no sandwich errors: pass errors="model"')
    if not approximation and len(task.init) > MOST_PARAMETERS:
        raise TooLarge(
            f"a full covariance is for up to {MOST_PARAMETERS:,} parameters, and this fit's "
            f"{len(task.init):,} would need {gigabytes(len(task.init) * task.init.nbytes)}: "
            'pass approximation="diagonal", or use jaxml.bootstrap'
        )
    if variance is not None and not isinstance(task.J.loss, Squared):
        raise ValueError("noise_variance is for the loss Squared")
    if variance is not None and not (
        isinstance(variance, numbers.Real) and 0 < float(variance) < np.inf
    ):
        raise ValueError(f"noise_variance must be a positive number, not {variance!r}")


def _require_smooth(problem: Problem, params: np.ndarray) -> None:
    """Errors from the curvature are wrong at a kink, and after L1 has chosen the columns."""
    kinks = problem.kinks
    remedy = "so errors from the curvature would be wrong: use jaxml.bootstrap"
    if problem.has_kinked_loss:
        raise ValueError(f"the loss {type(problem.objective.loss).__name__} has a kink, {remedy}")
    if not (problem.objective.loss.curved or has_curvature(problem, params)):
        raise ValueError(f"the loss is straight at every row, as one with kinks is, {remedy}")
    for part in kinks.parts:
        if not part.is_constraint and np.any(getattr(part, "lam", True)):
            raise ValueError(f"the penalty {type(part).__name__} has a kink, {remedy}")
    if kinks and _is_held(replace(problem, rows=None), params):
        raise ValueError(f"the fit lies on a bound or a constraint, {remedy}")


@small_program()
def _is_held(problem: Problem, params: Array) -> Array:
    probe = 2 + noise(params.shape, params.dtype)
    moved = problem.kinks.along(params, jnp.zeros_like(params), probe)
    return ~(problem.kinks.terms(params).is_free(params) & jnp.isclose(moved, probe)).all()


@Program
def _polished(problem: Problem, params: Array) -> Array:
    return polished(replace(problem, reference=problem.value(0 * params)), params)


class _Survey(NamedTuple):
    axes: Axes
    #: The number of parameters that the data decide: the trace of the hat matrix.
    effective: Any
    #: For each output, the sum of the loss's squared slopes: for `Squared`, of the residuals.
    scatter: Any
    evidence: Any


def _look(problem: Problem, params: Array, variance: Any, is_dense: bool) -> _Survey:
    if is_dense:
        axes = dense_axes(problem, params)
        shrunk = jnp.sum(jax.hessian(problem.penalty)(params) @ axes.root * axes.root)
    else:
        axes = diagonal_axes(problem, params)
        shrunk = penalty_diagonal(problem, params)[0] @ axes.root**2

    def scatter(batch: Batch) -> Array:
        outputs = jax.vmap(problem.output, (None, 0))(params, batch.x)
        return batch.weight @ jax.vmap(jax.grad(problem.output_loss))(outputs, batch.y) ** 2

    evidence = None
    if not why_no_evidence(problem):
        evidence = log_evidence(problem, params, axes, prior_axes(problem, params, axes), variance)
    zeros = jnp.zeros(problem.structure.outputs, params.dtype)
    return _Survey(axes, axes.rank - shrunk, problem.rows.sum(scatter, zeros), evidence)


_survey = Program(_look, static_argnums=3)


def _checked(evidence: float) -> float | str:
    return f"the fit is exact, or {NOT_QUADRATIC}" if np.isnan(evidence) else evidence


def _freedom(count: float, effective: float) -> float:
    if count - effective <= 1e-4 * count:
        raise ValueError(
            f"{count:g} rows leave nothing from which to estimate the noise, after {effective:.3g} "
            "parameters. Weights count as frequencies. For Squared, pass noise_variance"
        )
    return float(count - effective)


def _noise_variance(problem: Problem, per_output: np.ndarray) -> Any:
    """Outputs with parameters of their own are separate regressions, each with its own noise."""
    is_separate = problem.structure.layout is not None and len(per_output) > 1
    return per_output if is_separate else float(per_output.mean())


def _with_noise(problem: Problem, root: np.ndarray, variance: Any) -> np.ndarray:
    if np.ndim(variance):
        layout = problem.layout
        variance = np.asarray(layout.to_vector(jnp.tile(variance[:, None], layout.features)))
    return root if variance is None else (root.T * variance**0.5).T


def _sandwich(
    task: Task, problem: Problem, params: np.ndarray, axes: Axes, groups: Any, freedom: float
) -> tuple[np.ndarray, float]:
    """The root of H⁻¹·Σ g·gᵀ·H⁻¹, with the small-sample factors known as HC1 and CR1."""
    count, weight = task.total_weight, task.problem.rows.weight
    if groups is None:
        meat, factor = _meat(problem, params, axes.root), count / freedom
    else:
        index, clusters = read_groups(groups, problem.count, weight)
        by_group = replace(problem, rows=problem.rows.beside(jnp.asarray(index)))
        meat = _clustered_meat(by_group, params, axes.root, clusters)
        factor, freedom = clusters / (clusters - 1) * (count - 1) / freedom, clusters - 1
    sizes, turn = np.linalg.eigh(factor * np.asarray(meat))
    return axes.root @ (turn * np.sqrt(sizes.clip(0))), freedom


def _gradients(problem: Problem, params: Array, x: Any, y: Any) -> Array:
    def loss(params: Array, x: Any, y: Any) -> Array:
        return problem.output_loss(problem.output(params, x), y)

    return jax.vmap(jax.grad(loss), (None, 0, 0))(params, x, y)


@small_program()
def _meat(problem: Problem, params: Array, root: Array) -> Array:
    def of_batch(batch: Batch) -> Array:
        return gram(_gradients(problem, params, batch.x, batch.y) @ root, batch.weight)

    return problem.rows.sum(of_batch, jnp.zeros_like(root))


@small_program(static_argnums=3)
def _clustered_meat(problem: Problem, params: Array, root: Array, clusters: int) -> Array:
    def of_batch(batch: Batch) -> tuple[Array, Array]:
        y, group = batch.y
        return group, batch.weight[:, None] * _gradients(problem, params, batch.x, y)

    whitened = problem.rows.sum_by(of_batch, jnp.zeros((clusters, len(params)), root.dtype)) @ root
    return whitened.T @ whitened
