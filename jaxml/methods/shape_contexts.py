"""The distance between two images of shapes, after Belongie, Malik and Puzicha (2002).

Points on the two contours are paired by their shape contexts, and a thin-plate spline through the
pairs bends one shape onto the other. What is left to compare, and the bending, make the distance.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.programs import small_program

_RADII = np.geomspace(1 / 8, 2, 5, dtype=np.float32)  # in mean distances between points
_ANGLES = 12
_TANGENT_SHARE = 0.3
_STIFFNESS = 5.0
_PAIRS_A_CALL = 256


class Contour(NamedTuple):
    #: (row, column), in pixels.
    points: Array
    #: The unit vector across the contour at each point, toward the brighter side.
    normals: Array


class Mismatch(NamedTuple):
    context: np.ndarray
    appearance: np.ndarray
    bending: np.ndarray


def contour(image: Array, count: int) -> Contour:
    """`count` points, evenly spread, where the image crosses the middle of its range."""
    level = image - (image.max() + image.min()) / 2
    grid = jnp.stack(jnp.indices(image.shape, image.dtype), -1)
    places, crosses = [], []
    for step, here, there in [
        ((1, 0), np.s_[:-1], np.s_[1:]),
        ((0, 1), np.s_[:, :-1], np.s_[:, 1:]),
    ]:
        is_crossed = (level[here] > 0) != (level[there] > 0)
        share = jnp.where(is_crossed, level[here] / (level[here] - level[there]), 0)
        places.append((grid[here] + share[..., None] * np.array(step, "f4")).reshape(-1, 2))
        crosses.append(is_crossed.ravel())
    rows, columns = jnp.concatenate(places).T

    def take_farthest(room: Array, _: None) -> tuple[Array, Array]:
        at = room.argmax()
        squares = (rows - rows[at]) ** 2 + (columns - columns[at]) ** 2
        return jnp.minimum(room, squares), jnp.stack([rows[at], columns[at]])

    room = jnp.where(jnp.concatenate(crosses), jnp.inf, -1).astype(image.dtype)
    points = lax.scan(take_farthest, room, length=count)[1]
    return Contour(
        points, _unit(jnp.stack([_sample(slope, points) for slope in _slopes(image)], 1))
    )


def histograms(points: Array) -> Array:
    """Each point's shape context: the shares of the others in 5 rings × 12 sectors around it."""
    down, across = (axis - axis[:, None] for axis in points.T)
    lengths = jnp.sqrt(down**2 + across**2)
    ring = sum((lengths > radius * lengths.mean()).astype(jnp.int32) for radius in _RADII)
    ring = jnp.where(lengths > 0, ring, len(_RADII))
    # The sector follows from the side on which a point lies of each of six lines.
    lines = np.arange(_ANGLES // 2) * 2 * np.pi / _ANGLES + 0.01
    sides = [down * np.float32(np.cos(a)) > across * np.float32(np.sin(a)) for a in lines]
    passed = sum((side == sides[0]).astype(jnp.int32) for side in sides[1:])
    sector = passed + jnp.where(sides[0], 0, _ANGLES // 2)
    rings = jax.nn.one_hot(ring, len(_RADII), dtype=points.dtype)
    sectors = jax.nn.one_hot(sector, _ANGLES, dtype=points.dtype)
    counts = jnp.einsum("ijr,ijs->irs", rings, sectors).reshape(len(points), -1)
    return counts / jnp.maximum(counts.sum(1, keepdims=True), 1)


def costs(one: Contour, other: Contour) -> Array:
    """Of pairing each point with each other: χ² between their contexts, and their turn."""
    first, second = histograms(one.points).T[:, :, None], histograms(other.points).T[:, None]
    terms = ((a - b) ** 2 / (a + b + 1e-9) for a, b in zip(first, second, strict=True))
    turn = (1 - one.normals @ other.normals.T) / 2
    return (1 - _TANGENT_SHARE) * sum(terms) / 2 + _TANGENT_SHARE * turn


class Spline(NamedTuple):
    """A thin-plate spline of the plane."""

    knots: Array
    unit: Array
    coefficients: Array
    bending: Array

    @classmethod
    def through(cls, knots: Array, targets: Array, stiffness: Array) -> "Spline":
        """It takes the knots near to the targets: exactly, with no `stiffness`."""
        count, unit = len(knots), jnp.sqrt(4 * knots.var(0).sum() / 2) + 1e-3
        spline = cls(knots, unit, knots, unit)
        top = spline._basis(knots)
        system = jnp.vstack([top, jnp.pad(top[:, count:].T, ((0, 0), (0, 3)))])
        ridge = jnp.append(stiffness, np.array([-1e-4] * 3, "f4"))
        moves = jnp.pad(targets - knots, ((0, 3), (0, 0))) / unit
        coefficients = jnp.linalg.solve(system + jnp.diag(ridge), moves)
        bent = coefficients[:count]
        return cls(knots, unit, coefficients, jnp.sum(bent * (top[:, :count] @ bent)))

    def __call__(self, points: Any) -> Array:
        return points + self.unit * self._basis(points) @ self.coefficients

    def _basis(self, points: Array) -> Array:
        here, knots = ((part - self.knots.mean(0)) / self.unit for part in (points, self.knots))
        squares = sum((here[:, axis, None] - knots[:, axis]) ** 2 for axis in range(2))
        radial = squares * jnp.log(squares + 1e-12)
        return jnp.column_stack([radial, jnp.ones_like(here[:, 0]), here])


def upright(image: Array) -> Array:
    """Centred, without its slant, and with a ground of 0 and a peak of 1."""
    ink = jnp.abs(image - image[0, 0])
    ink /= ink.max() + 1e-30
    share, grid = ink / (ink.sum() + 1e-30), jnp.indices(image.shape, image.dtype)
    centre = jnp.sum(share * grid, (1, 2), keepdims=True)
    down, across = grid - centre
    slant = jnp.sum(share * down * across) / (jnp.sum(share * down**2) + 0.1)
    down, across = grid - (np.array(image.shape, "f4")[:, None, None] - 1) / 2
    return _sample(ink, jnp.stack([down + centre[0], across + centre[1] + slant * down], -1))


def orientations(image: Array) -> Array:
    """How much edge there is in each of 12 directions, around each point of a 6 × 6 grid."""
    down, across = _slopes(image)
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False, dtype=np.float32)[:, None, None]
    size = jnp.hypot(down, across)
    along = jnp.maximum(down * np.sin(angles) + across * np.cos(angles), 0)
    strength = size * (along / (size + 1e-9)) ** 12
    rows, columns = (_bumps(np.linspace(0.15, 0.85, 6) * (n - 1), n, n / 14) for n in image.shape)
    return _unit(jnp.sqrt(rows @ strength @ columns.T).ravel())


def mismatch(images: np.ndarray, contours: Contour, pairs: np.ndarray) -> Mismatch:
    """For each pair of indices, how the first image differs from the second once bent onto it."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    found = []
    for first in range(0, len(pairs), _PAIRS_A_CALL):
        ones, others = pairs[np.arange(first, first + _PAIRS_A_CALL) % len(pairs)].T
        one, other = (Contour(*(part[index] for part in contours)) for index in (ones, others))
        tables = np.asarray(_costs(one, other))
        partners = np.array([linear_sum_assignment(table)[1] for table in tables])
        spline, table = _align(one, other, partners)
        found.append(_compare(images[ones], images[others], spline, table))
    return Mismatch(*np.hstack(found)[:, : len(pairs)])


def _batched(function: Any) -> Any:
    """Over pairs, a few at a time, so that their tables stay in the cache."""
    return small_program()(lambda *args: lax.map(lambda one: function(*one), args, batch_size=16))


_costs = _batched(costs)


@_batched
def _align(one: Contour, other: Contour, partners: Array) -> tuple[Spline, Array]:
    targets = other.points[partners]
    # A stroke that only one shape has makes false pairs. They lie far apart, and count for less.
    apart = jnp.sum((targets - one.points) ** 2, 1)
    doubt = 1 + (apart / (apart.mean() / 2 + 1e-9)) ** 2
    spline = Spline.through(one.points, targets, _STIFFNESS * doubt)
    points, tangents = spline(one.points), one.normals[:, ::-1] * np.array([1, -1], "f4")
    tangents = _unit(spline(one.points + 0.3 * tangents) - points)
    return spline, costs(Contour(points, tangents[:, ::-1] * np.array([-1, 1], "f4")), other)


@_batched
def _compare(one: Array, other: Array, spline: Spline, table: Array) -> tuple[Array, ...]:
    # A smooth map is known well enough from a coarse grid.
    coarse = [np.linspace(0, n - 1, 10, dtype=np.float32) for n in one.shape]
    moved = spline(np.stack(np.meshgrid(*coarse, indexing="ij"), -1).reshape(-1, 2)).T.reshape(
        2, 10, 10
    )
    rows, columns = (
        np.maximum(1 - np.abs(np.linspace(0, 9, n)[:, None] - np.arange(10)), 0).astype("f4")
        for n in one.shape
    )
    bent = _sample(other, jnp.moveaxis(rows @ moved @ columns.T, 0, -1))
    context = table.min(0).mean() + table.min(1).mean()
    return context, jnp.sum((orientations(one) - orientations(bent)) ** 2), spline.bending


def _sample(image: Array, points: Array) -> Array:
    places = [points[..., 0], points[..., 1]]
    return jax.scipy.ndimage.map_coordinates(image, places, order=1, mode="nearest")


def _slopes(image: Array) -> tuple[Array, Array]:
    """Of the slightly blurred image."""
    rows, columns = (_bumps(np.arange(n), n, n / 70) for n in image.shape)
    down, across = np.gradient(rows, axis=0), np.gradient(columns, axis=0)
    return down @ image @ columns.T, rows @ image @ across.T


def _bumps(centres: np.ndarray, size: int, width: float) -> np.ndarray:
    bumps = np.exp(-0.5 * ((centres[:, None] - np.arange(size)) / width) ** 2)
    return np.where(bumps > 1e-6, bumps / bumps.sum(1, keepdims=True), 0).astype(np.float32)


def _unit(vectors: Array) -> Array:
    return vectors / (jnp.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
