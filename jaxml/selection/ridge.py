"""Exact leave-one-out for ridge regression: one decomposition serves every `lam` and output."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxml.core.linalg import eps, noise
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch, block_size
from jaxml.fitting.prediction import map_rows
from jaxml.fitting.task import Task
from jaxml.inference.gram_root import MOST_COLUMNS, gram_root
from jaxml.selection.scoring import Measure, RowValues, by_member
from jaxml.solvers.curvature import features, has_no_kink, penalty_diagonal
from jaxml.solvers.problem import Problem, curve
from jaxml.solvers.status import Status


class Left(NamedTuple):
    """Each row's values with that row in the fit, and left out of it."""

    kept: RowValues
    out: RowValues
    params: np.ndarray
    status: Status


def ridge_leave_one_out(run: Sequence[Task], measure: Measure) -> dict[int, Left]:
    """For those of the tasks that are ridge regressions, by their place."""
    problem = run[0].problem
    structure = problem.structure
    is_quadratic = structure.quadratic_loss and structure.quadratic_penalty and not problem.kinks
    if not is_quadratic or structure.layout is None:
        return {}
    if min(problem.count, problem.layout.features) > MOST_COLUMNS:
        return {}
    block = block_size(problem.count, structure.row_bytes + 16 * len(run) * structure.outputs)
    on_host = replace(problem.rows, block=block)
    problem = replace(problem, rows=on_host.on_device())
    weight = np.asarray(_row_weights(problem))
    if not (weight >= 0).all():
        return {}
    # Penalties that are multiples of each other have the same axes.
    families: dict[Hashable, dict[int, np.ndarray]] = {}
    bare = [replace(task.problem, rows=None) for task in run]
    for place, own in enumerate(bare):
        if np.isfinite(ridge := np.asarray(_ridge(own), float)).all():
            shape = (ridge / (ridge.max() or 1)).astype(np.float32)
            families.setdefault(shape.tobytes(), {})[place] = ridge

    def design(part: slice) -> np.ndarray:
        X = jax.tree.map(lambda leaf: leaf[part], on_host.x)
        return map_rows(Partial(_features, bare[0]), X, structure.row_bytes)

    root = gram_root(design, problem.count, problem.layout.features, weight)
    found: dict[int, Left] = {}
    for family in families.values():
        lefts = _solve(
            problem, [bare[i] for i in family], list(family.values()), root, weight, measure
        )
        found.update(zip(family, lefts, strict=True))
    return found


def _solve(
    problem: Problem,
    members: list[Problem],
    ridges: list[np.ndarray],
    root: np.ndarray,
    weight: np.ndarray,
    measure: Measure,
) -> list[Left]:
    dtype, layout = problem.structure.dtype, problem.layout
    lams = np.array([ridge.max() for ridge in ridges])
    axes, seen, is_penalised = _axes(root, ridges[0] / (lams[0] or 1), eps(weight))
    inverse = 1 / (seen + lams[:, None] * is_penalised)  # member, axis
    # Steps from near the optimum lose fewer digits than steps from zero.
    anchor, weakest = np.zeros(problem.structure.size, dtype), lams.argmin()
    slopes = np.asarray(_slopes(replace(members[weakest], rows=problem.rows), anchor))
    anchor = np.asarray(
        layout.to_vector(-(slopes @ axes * inverse[weakest] @ axes.T).astype(dtype))
    )
    slopes = np.asarray(_slopes(replace(members[weakest], rows=problem.rows), anchor), float)
    pulls = np.array([_slopes(member, anchor) for member in members], float)
    moves = -((slopes + pulls - pulls[weakest]) @ axes) * inverse[:, None]  # member, output, axis
    arrays = (array.astype(dtype) for array in (axes, inverse, moves))
    kept, out, params = _leave_out(problem, measure, anchor, weight, *arrays)
    ends = zip(by_member(kept), by_member(out), np.asarray(params), strict=True)
    return [Left(*end, Status.CONVERGED) for end in ends]


def _axes(root: np.ndarray, ridge: np.ndarray, rounding: float) -> tuple[np.ndarray, ...]:
    """Axes along which the Gram matrix rootᵀ·root and the penalty are both diagonal; the former's
    diagonal; and the latter's, of 0 and 1. Axes that no row sees are left out."""
    is_free, lengths = ridge == 0, np.linalg.norm(root, axis=0)
    scale = 1 / np.where(is_free, np.where(lengths > 0, lengths, 1), np.sqrt(ridge))
    free, penalised = (root * scale)[:, is_free], (root * scale)[:, ~is_free & (lengths > 0)]
    span, sizes, turn = np.linalg.svd(free, full_matrices=False)
    is_seen = sizes > 100 * rounding
    span, whitening = span[:, is_seen], turn[is_seen].T / sizes[is_seen]
    explained = span.T @ penalised
    _, sizes, turn = np.linalg.svd(penalised - span @ explained, full_matrices=False)
    count = span.shape[1]
    axes = np.zeros((len(ridge), count + len(sizes)))
    axes[is_free] = np.hstack([whitening, -whitening @ explained @ turn.T])
    axes[~is_free & (lengths > 0), count:] = turn.T
    return (
        scale[:, None] * axes,
        np.append(np.ones(count), sizes**2),
        np.arange(axes.shape[1]) >= count,
    )


def _features(problem: Problem, x: PyTree) -> Array:
    return features(problem, jax.tree.map(lambda leaf: leaf[None], x))[0]


@small_program()
def _row_weights(problem: Problem) -> Array:
    """Each row's weight times its loss's curvature, or NaN if that is not all there is to it."""
    probe = 2 + noise((problem.structure.outputs,), problem.structure.dtype)

    def of_row(y: PyTree) -> Array:
        loss = functools.partial(problem.output_loss, y=y)
        sizes = curve(loss, 0 * probe, probe) / probe
        beyond = 2 * jnp.abs(jax.grad(loss)(0 * probe)) / sizes + probe / jnp.sqrt(sizes)
        is_plain = (jnp.ptp(sizes) <= 8 * eps(sizes) * sizes[0]) & has_no_kink(loss, beyond)
        return jnp.where(is_plain, sizes[0], jnp.nan)

    return problem.rows.map(lambda batch: batch.weight * jax.vmap(of_row)(batch.y))


@small_program()
def _ridge(problem: Problem) -> Array:
    """The penalty's curvature for each feature, or NaN if that is not all there is to it."""
    structure = problem.structure
    zeros = jnp.zeros(structure.size, structure.dtype)
    ridge = problem.layout.to_matrix(curve(problem.penalty, zeros, zeros + 1))
    is_plain = penalty_diagonal(problem, zeros)[1] & (ridge == ridge[0]).all()
    is_plain &= has_no_kink(problem.penalty, zeros + 1)
    return jnp.where(is_plain, ridge[0], jnp.nan)


@small_program()
def _slopes(problem: Problem, params: Array) -> Array:
    return problem.layout.to_matrix(problem.evaluate(params).grad)


@small_program()
def _leave_out(
    problem: Problem,
    measure: Measure,
    anchor: Array,
    weight: Array,
    axes: Array,
    inverse: Array,
    moves: Array,
) -> tuple[RowValues, RowValues, Array]:
    def of_row(output: Array, variance: Array, y: PyTree, share: Array, curvature: Array) -> Any:
        slope, rest = share * jax.grad(problem.output_loss)(output, y), 1 - curvature * variance
        moved = output + slope * jnp.where(rest > 100 * eps(rest), variance / rest, jnp.nan)
        return measure(problem, output, y), measure(problem, moved, y)

    def of_batch(batch: Batch) -> tuple[RowValues, RowValues]:
        along, (y, curvature) = features(problem, batch.x) @ axes, batch.y
        outputs = jax.vmap(problem.output, (None, 0))(anchor, batch.x)[:, None]
        outputs += jnp.einsum("na,mka->nmk", along, moves)
        of_members = jax.vmap(of_row, (0, 0, None, None, None))
        return jax.vmap(of_members)(outputs, along**2 @ inverse.T, y, batch.weight, curvature)

    params = anchor + jax.vmap(problem.layout.to_vector)(moves @ axes.T)
    kept, out = problem.rows.beside(weight).map(of_batch)
    return kept, out, params
