"""The curvature of J at an optimum, as its inverse, its determinant and its flat directions."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.linalg import Operator, cholesky, diagonal, eps, equilibrate
from jaxml.core.programs import small_program
from jaxml.core.rows import Batch, block_size
from jaxml.losses import Squared
from jaxml.solvers.curvature import (
    features,
    gauss_newton,
    hessian,
    penalty_diagonal,
    row_curvature,
)
from jaxml.solvers.newton_system import pin_shifts
from jaxml.solvers.problem import Problem
from jaxml.solvers.spectrum import Spectrum
from jaxml.solvers.structure import Structure

MOST_PARAMETERS = 4096


class Axes(NamedTuple):
    """`root` and `flat` are matrices, or vectors that stand for diagonal ones."""

    #: root·rootᵀ is the inverse, with the flat directions left out.
    root: Any
    #: Its columns span the directions without curvature. They have unit length in `scale`.
    flat: Any
    scale: Any
    #: Over the directions that are not flat, of which there are `rank`.
    log_det: Any
    rank: Any
    is_minimum: Any

    @classmethod
    def of_spectrum(cls, spectrum: Spectrum) -> "Axes":
        is_flat, size = spectrum.is_flat, jnp.abs(spectrum.curvature)
        scale = spectrum.scale[:, None]
        lengths = jnp.sqrt(jnp.where(is_flat, spectrum.squares.sum(0), size))
        axes = spectrum.axes / lengths
        root, flat = jnp.where(is_flat, 0, axes), jnp.where(is_flat, axes, 0)
        volume = jnp.linalg.slogdet(axes / scale)[1] + jnp.log(scale).sum()
        flat_volume = jnp.linalg.slogdet(flat.T @ flat + jnp.diag(~is_flat))[1] / 2
        is_minimum = jnp.all(is_flat | (spectrum.curvature > 0))
        log_det = 2 * (flat_volume - volume)
        return cls(root, flat, spectrum.scale, log_det, jnp.sum(~is_flat), is_minimum)

    @classmethod
    def of_diagonal(cls, curvature: Array) -> "Axes":
        is_flat = curvature == 0
        size = jnp.where(is_flat, 1, curvature)
        scale, log_det = lax.rsqrt(size), jnp.log(size).sum()
        flat, is_minimum = is_flat.astype(scale.dtype), jnp.all(size > 0)
        return cls(scale * ~is_flat, flat, scale, log_det, jnp.sum(~is_flat), is_minimum)

    def is_identified(self, slopes: Any) -> Any:
        """For each row of slopes, whether that function of the parameters is known at all."""
        along_flat = (times(slopes, self.flat) ** 2).sum(-1)
        return along_flat <= eps(self.scale) ** 0.75 * ((slopes * self.scale) ** 2).sum(-1)


def times(rows: Any, factor: Any) -> Any:
    return rows * factor if factor.ndim == 1 else rows @ factor


def curvature(problem: Problem, params: Array, basis: Array | None = None) -> Array:
    """The Hessian. For least squares it is Gauss-Newton's, as in NIST's certified values."""
    if isinstance(problem.objective.loss, Squared):
        return gauss_newton(problem, params, basis)
    return hessian(problem, params, basis, exact=True)


@small_program()
def has_curvature(problem: Problem, params: Array) -> Array:
    """Whether the loss curves at any row. A user's loss with only kinks does not."""

    def of_batch(batch: Batch) -> Array:
        return jnp.abs(row_curvature(problem, params, batch, exact=True)[0]).sum()

    return problem.rows.sum(of_batch, params[:0].sum()) != 0


def dense_axes(problem: Problem, params: Array, is_free: Array | None = None) -> Axes:
    """With `is_free`, the other parameters stay where they are."""
    moves = (jnp.ones_like(params) if is_free is None else is_free)[:, None]

    def form(basis: Array) -> Array:
        return curvature(problem, params, moves * basis)

    matrix = curvature(problem, params) * moves * moves.T
    pins = pin_shifts(problem, params, matrix)
    spectrum = Spectrum.of(*equilibrate(matrix + pins.T @ pins))
    if problem.structure.linear or isinstance(problem.objective.loss, Squared):
        spectrum = spectrum.sharpened(form, pins)
        again = functools.partial(_whitened, form, pins)
        spectrum = lax.cond(spectrum.is_flat.any(), again, lambda same: same, spectrum)
    else:
        spectrum = spectrum._replace(floor=10 * spectrum.floor)
    axes = _unpinned(Axes.of_spectrum(spectrum), pins)
    return axes._replace(root=moves * axes.root)


def _whitened(form: Operator, pins: Array, spectrum: Spectrum) -> Spectrum:
    """Taking the flat axes out of the others costs these their length, so it is measured again."""
    is_flat = spectrum.is_flat
    axes = jnp.where(is_flat, 0, spectrum.axes)
    factor = cholesky(form(axes) + (pins @ axes).T @ (pins @ axes) + jnp.diag(is_flat))
    axes = jax.scipy.linalg.solve_triangular(factor, spectrum.axes.T, lower=True).T
    return spectrum._replace(axes=axes, curvature=jnp.where(is_flat, 0, 1 + 0 * diagonal(factor)))


def _unpinned(axes: Axes, pins: Array) -> Axes:
    """The pinned directions, which are orthogonal, made flat again."""
    squares = jnp.sum(pins**2, axis=1)
    is_pinned = squares > 0
    squares = jnp.where(is_pinned, squares, 1)
    lengths = jnp.where(is_pinned, jnp.linalg.norm(pins / axes.scale, axis=1), 1)
    return axes._replace(
        root=axes.root - (pins.T / squares) @ (pins @ axes.root),
        flat=jnp.hstack([axes.flat, pins.T / lengths]),
        log_det=axes.log_det - jnp.log(squares).sum(),
        rank=axes.rank - is_pinned.sum(),
    )


def diagonal_axes(problem: Problem, params: Array) -> Axes:
    """From the diagonal of Gauss-Newton's matrix."""

    def of_features(batch: Batch) -> Array:
        weight = row_curvature(problem, params, batch, exact=True)[0]
        return problem.layout.to_vector(weight.T @ features(problem, batch.x) ** 2)

    def of_row(x: Any, y: Any) -> Array:
        jacobian = jax.jacrev(problem.output)(params, x)
        loss = functools.partial(problem.output_loss, y=y)
        return jnp.sum(jax.hessian(loss)(problem.output(params, x)) @ jacobian * jacobian, axis=0)

    def of_jacobians(batch: Batch) -> Array:
        return batch.weight @ jax.vmap(of_row)(batch.x, batch.y)

    of_batch = of_jacobians if problem.structure.layout is None else of_features
    return Axes.of_diagonal(problem.rows.sum(of_batch, penalty_diagonal(problem, params)[0]))


def prior_axes(problem: Problem, params: Array, like: Axes) -> Axes:
    """The same for the penalty alone."""
    ridge, is_diagonal = penalty_diagonal(problem, params)
    axes = Axes.of_diagonal(ridge)
    if like.root.ndim == 1:
        return axes

    def densely() -> Axes:
        spectrum = Spectrum.of(*equilibrate(jax.hessian(problem.penalty)(params)))
        return Axes.of_spectrum(spectrum)

    diagonal = axes._replace(root=jnp.diag(axes.root), flat=jnp.diag(axes.flat))
    return lax.cond(is_diagonal, lambda: diagonal, densely)


def jacobian_bytes(structure: Structure) -> int:
    """The memory of one row, with the derivatives of its outputs."""
    return structure.outputs * max(structure.size * structure.dtype.itemsize, structure.row_bytes)


def in_jacobian_blocks(problem: Problem) -> Problem:
    """With blocks that suit Jacobians. It comes before `on_device`, which fixes the blocks."""
    structure = problem.structure
    matrix_bytes = min(structure.size, MOST_PARAMETERS) ** 2 * structure.dtype.itemsize
    block = block_size(problem.count, jacobian_bytes(structure), matrix_bytes // 2)
    return replace(problem, rows=replace(problem.rows, block=block))
