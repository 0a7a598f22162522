"""A Hessian that is singular or nearly so: which directions are flat, and which only seem so."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.linalg import eps, finite_or_zero, inverse_root, noise
from jaxml.solvers.curvature import gauss_newton, penalty_diagonal
from jaxml.solvers.problem import Point, Problem


class Spectrum(NamedTuple):
    curvature: Array
    axes: Array
    #: For each axis, the curvature that rounding alone could give it.
    floor: Array
    #: Of each parameter: the units in which the Hessian has a unit diagonal.
    scale: Array
    passes: Array

    @classmethod
    def of(cls, scaled: Array, scale: Array) -> "Spectrum":
        curvature, axes = jnp.linalg.eigh(scaled)
        floor = jnp.full_like(curvature, 10 * _resolution(curvature))
        return cls(curvature, scale[:, None] * axes, floor, scale, jnp.int32(1))

    def with_symmetries(self, point: Point) -> "Spectrum":
        """J is constant on a curve where a model has a symmetry, as a product of factors does.
        Along it, what is left of the gradient shows as a faint curvature, which is no saddle."""
        bend = jnp.linalg.norm(point.grad * self.scale) / jnp.linalg.norm(point.params / self.scale)
        is_faint = -self.curvature <= jnp.minimum(100 * bend, eps(bend) ** 0.5)
        return self._replace(floor=jnp.maximum(self.floor, jnp.where(is_faint, -self.curvature, 0)))

    @property
    def is_flat(self) -> Array:
        return jnp.abs(self.curvature) <= self.floor

    @property
    def squares(self) -> Array:
        return (self.axes / self.scale[:, None]) ** 2

    def solve(self, problem: Problem, point: Point, rounding: Array) -> tuple[Array, Array]:
        """Newton's step, and whether every flat axis is level, so that it leaves nothing out."""
        slope, lengths = point.grad @ self.axes, self.squares.sum(0)
        # A long sum's rounding along redundant columns must not be taken for a slope.
        is_level = slope**2 <= (1000 if problem.structure.linear else 1) * rounding * lengths
        if problem.structure.linear:
            # A column that varies by a few units in its last place is faint, but not redundant.
            is_faint = (self.passes > 1) & (self.curvature > self.floor / 8)
            gain = slope**2 / self.curvature
            is_level &= ~(is_faint & (gain > 0.05 * jnp.abs(point.value) + 1000 * rounding))
        step = slope / jnp.maximum(jnp.abs(self.curvature), self.floor)
        direction = -self.axes @ jnp.where(self.is_flat & is_level, 0, step)
        if problem.structure.linear and not problem.kinks:
            # A penalised direction is never flat: if it looks so, it is beyond this precision.
            is_penalised = penalty_diagonal(problem, point.params)[0] > 0
            is_level &= is_penalised @ self.squares <= 1e-2 * lengths
        return direction, jnp.all(~self.is_flat | is_level)

    def sharpened(self, form: Callable[[Array], Array], pins: Array) -> "Spectrum":
        """A Gram matrix squares the condition number. Formed again along its own axes, as in
        CholeskyQR2, it loses no more digits than a QR factorisation of its columns would."""

        def form_again(old: Spectrum) -> Spectrum:
            least = jnp.maximum(10 * _resolution(old.curvature), old.floor)
            axes = old.axes * lax.rsqrt(jnp.maximum(jnp.abs(old.curvature), least))
            pinned = pins @ axes
            curvature, turn = jnp.linalg.eigh(finite_or_zero(form(axes)) + pinned.T @ pinned)
            new = old._replace(curvature=curvature, axes=axes @ turn, passes=old.passes + 1)
            return new._replace(floor=16 * eps(pins) * (eps(pins) * new.squares.sum(0)))

        def is_blurred(at: Spectrum) -> Array:
            least = 100 * _resolution(at.curvature)
            is_unresolved = (jnp.abs(at.curvature) <= least) & (at.floor <= least)
            return (at.passes == 1) | ((at.passes < 4) & is_unresolved.any())

        end = lax.while_loop(is_blurred, form_again, self)
        # Flat axes are now very long, and a trace of one in another would swell the parameters.
        axes = end.axes / self.scale[:, None]
        flat = jnp.where(end.is_flat, axes / jnp.linalg.norm(axes, axis=0), 0)
        root = inverse_root(flat.T @ flat) @ flat.T
        axes -= jnp.where(end.is_flat, 0, root.T @ (root @ axes))
        return end._replace(axes=self.scale[:, None] * axes)


def second_look(
    problem: Problem, point: Point, pins: Array, rounding: Array, spectrum: Spectrum
) -> tuple[Array, Array]:
    """Whether a non-convex J is at a minimum, as its Hessian says; and a way down, or zeros."""
    way_down = _probe_flat_axes(problem, point, spectrum)
    if problem.rows is None or problem.structure.linear:
        return ~way_down.any(), way_down
    # The floor of a narrow, curved valley looks level to H. The model's Jacobian resolves it.
    fine = spectrum.sharpened(functools.partial(gauss_newton, problem, point.params), pins)
    is_weak = jnp.abs(fine.curvature) < eps(rounding) ** 0.5 * fine.squares.sum(0)
    gains = jnp.where(is_weak & ~fine.is_flat, (point.grad @ fine.axes) ** 2 / fine.curvature, 0)
    is_settled = jnp.abs(gains).sum() <= rounding + 1e-7 * jnp.abs(point.value)
    is_plateau = fine.is_flat.all() & (point.value != 0)
    return ~way_down.any() & is_settled & ~is_plateau, way_down


def _probe_flat_axes(problem: Problem, point: Point, spectrum: Spectrum) -> Array:
    """The best of some random moves, on many scales, if it lowers J: as it does p³ at 0."""
    dtype = point.params.dtype
    mixes = (noise((4, len(point.params)), dtype) * spectrum.is_flat) @ spectrum.axes.T
    mixes /= jnp.abs(mixes / spectrum.scale).max(1, keepdims=True)
    lengths = np.outer([1, -1], [1e-3, 0.03, 1, 30]).astype(dtype)
    moves = (lengths.reshape(-1, 1, 1) * mixes).reshape(-1, len(point.params))

    def probe() -> Array:
        points = jnp.vstack([jnp.zeros_like(moves[0]), moves]) + point.params
        values = lax.map(lambda p: problem.total(lambda term: term(p)), points)
        gains = jnp.nan_to_num(values[0] - values[1:])
        return jnp.where(gains.max() > problem.slack(point.value), moves[gains.argmax()], 0)

    # On a face, a long move would leave the region in which it stands for J.
    is_asked = spectrum.is_flat.any() & (not problem.kinks)
    return lax.cond(is_asked, probe, lambda: jnp.zeros_like(point.params))


def _resolution(curvature: Array) -> Array:
    return eps(curvature) * jnp.maximum(jnp.abs(curvature).max(), 1)
