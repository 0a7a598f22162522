"""Gaussian components, with four kinds of covariance, each in scikit-learn's shape.

A log density is linear in the products of a row's entries, and a refit needs only their sums. So
one table of products serves both halves of a step, and all components. Where expanding the squares
would cost digits, each component takes the rows' differences from its own mean instead.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.linalg import damped_cholesky, eps, equilibrate
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.methods.class_moments import Labelled
from jaxml.methods.discriminants import scatter_root


@pytree
class Gaussians:
    means: Any
    covariances: Any
    #: Upper triangular W, for which W·Wᵀ is the precision.
    roots: Any
    #: Added to each column's variance, which keeps a component on too few rows finite.
    floor: Any
    is_expanded: bool = static(default=False)

    has_matrices: ClassVar[bool] = True
    is_shared: ClassVar[bool] = False

    @classmethod
    def at(cls, means: np.ndarray, floor: np.ndarray) -> Self:
        """With placeholders, until `refitted` or `with_covariances`."""
        empty = np.zeros(cls.shape(*means.shape), means.dtype)
        return cls(means, empty, empty, floor)

    @property
    def row_bytes(self) -> int:
        return 2 * sum(self.means.shape) * self.means.dtype.itemsize

    @property
    def size(self) -> int:
        """The number of free parameters."""
        width, entries = self.means.shape[1], self.covariances.size
        return self.means.size + (
            entries // width * (width + 1) // 2 if self.has_matrices else entries
        )

    def in_best_form(self) -> Self:
        return replace(self, is_expanded=bool(self._may_expand()))

    def is_accurate(self) -> Any:
        return self._may_expand() if self.is_expanded else True

    def features(self, X: Array) -> PyTree:
        if not self.is_expanded:
            return X
        columns = lax.optimization_barrier((X - self.means.mean(0)).T)
        return columns, lax.optimization_barrier(self._products(columns))

    def log_densities(self) -> Callable[[PyTree], Array]:
        roots, centres = self._each(self.roots), self.means - self.means.mean(0)
        peaks = jnp.log(self._diagonals(roots) / math.sqrt(2 * math.pi)).sum(1, keepdims=True)

        def by_differences(X: Array) -> Array:
            def squares(own: tuple[Array, Array]) -> Array:
                return jnp.sum(self._times(X - own[0], own[1]) ** 2, axis=1)

            return peaks - lax.map(squares, (self.means, roots)) / 2

        if not self.is_expanded:
            return by_differences
        precisions = roots @ roots.mT if self.has_matrices else roots**2
        slopes, factors = jax.vmap(self._times)(centres, precisions), self._factors(precisions)
        offsets = peaks - jnp.sum(slopes * centres, axis=1, keepdims=True) / 2
        return lambda features: offsets + slopes @ features[0] - factors @ features[1] / 2

    def statistics(self, X: PyTree, shares: Array) -> PyTree:
        """Sums and squares: about the middle of the means if expanded, or else about each."""
        if self.is_expanded:
            return (X[0] @ shares.T).T, self._squares(X[0], X[1], shares)

        def of_component(own: tuple[Array, Array]) -> tuple[Array, Array]:
            rows, weighted = X - own[0], own[1][:, None] * (X - own[0])
            squares = weighted.T @ rows if self.has_matrices else jnp.sum(weighted * rows, 0)
            return weighted.sum(0), squares

        sums, squares = lax.map(of_component, (self.means, shares))
        return sums, squares.sum(0) if self.is_shared else squares

    def refitted(self, totals: Array, statistics: PyTree) -> Self:
        sums, squares = statistics
        totals = jnp.maximum(totals, jnp.finfo(totals.dtype).tiny / eps(totals))
        moves = sums / totals[:, None]
        means = moves + (self.means.mean(0) if self.is_expanded else self.means)
        return replace(self, means=means).with_covariances(
            self._covariances(totals, moves, squares)
        )

    def with_covariances(self, covariances: Array) -> Self:
        root = jnp.vectorize(_root, signature="(i,j)->(i,j)") if self.has_matrices else lax.rsqrt
        return replace(self, covariances=covariances, roots=root(covariances))

    def draw(self, component: int, normals: np.ndarray) -> np.ndarray:
        """Standard normal rows, made into rows of a component."""
        root = self.roots if self.is_shared else self.roots[component]
        spread = normals @ np.linalg.inv(root) if self.has_matrices else normals / root
        return (self.means[component] + spread).astype(self.means.dtype)

    def collapsed(self) -> np.ndarray:
        """Which components the floor alone holds up, in more directions than it does them all.

        A constant or a redundant column is flat in every component, and is no collapse.
        """
        if self.is_shared or not self.floor.all():
            return np.zeros(len(self.means), bool)
        scale = self.floor**-0.5

        def flat(covariances: np.ndarray) -> np.ndarray:
            if not self.has_matrices:
                return np.sum(covariances.reshape(len(covariances), -1) * scale**2 < 2, axis=1)
            sizes = np.linalg.eigvalsh(covariances * scale * scale[:, None], "U")
            return np.sum(sizes < 2 + 10 * eps(sizes) * sizes[:, -1:], axis=1)

        between = np.atleast_2d(np.cov(self.means.T, bias=True))
        between = between if self.has_matrices else between.diagonal()
        whole = self.covariances.mean(0) + (
            between if self.covariances.ndim > 1 else between.mean()
        )
        return flat(self.covariances) > flat(whole[None].astype(self.means.dtype))

    def _may_expand(self) -> Any:
        """Whether the terms of an expanded square are small enough. It takes NumPy arrays too."""
        roots, variances = self._each(self.roots), self._diagonals(self._each(self.covariances))
        precisions = (roots**2).sum(2) if self.has_matrices else roots**2
        terms = precisions * (variances + (self.means - self.means.mean(0)) ** 2)
        return terms.sum(1).max() < eps(terms) ** -0.45

    def _each(self, array: Any) -> Any:
        """As a matrix or a vector for each component."""
        count, width = self.means.shape
        if self.has_matrices:
            return array + np.zeros((count, 1, 1), array.dtype)
        return array.reshape(count, -1) + np.zeros(width, array.dtype)

    def _diagonals(self, each: Any) -> Any:
        return each.diagonal(0, 1, 2) if self.has_matrices else each

    def _times(self, rows: Array, own: Array) -> Array:
        return rows @ own if self.has_matrices else rows * own

    @staticmethod
    def shape(count: int, width: int) -> tuple[int, ...]:
        raise NotImplementedError

    def _products(self, columns: Array) -> Array:
        raise NotImplementedError

    def _factors(self, precisions: Array) -> Array:
        """Times a row's products, they give xᵀ·precision·x."""
        return precisions

    def _squares(self, columns: Array, products: Array, shares: Array) -> Array:
        return products @ shares.T

    def _covariances(self, totals: Array, moves: Array, squares: Array) -> Array:
        raise NotImplementedError


@pytree
class Full(Gaussians):
    @staticmethod
    def shape(count: int, width: int) -> tuple[int, ...]:
        return count, width, width

    @property
    def row_bytes(self) -> int:
        width, plain = self.means.shape[1], super().row_bytes
        return plain + self.is_expanded * 3 * width**2 // 2 * self.means.dtype.itemsize

    def _may_expand(self) -> Any:
        """The table of products has to be shared by a few components, and to fit in a cache."""
        count, width = self.means.shape
        return super()._may_expand() if width <= min(12 * count, 128) else False

    def _products(self, columns: Array) -> Array:
        i, j = np.triu_indices(len(columns))
        return columns[i] * columns[j]

    def _factors(self, precisions: Array) -> Array:
        i, j = np.triu_indices(precisions.shape[1])
        return precisions[:, i, j] * (2 - (i == j)).astype(precisions.dtype)

    def _covariances(self, totals: Array, moves: Array, squares: Array) -> Array:
        if self.is_expanded:
            i, j = np.triu_indices(len(self.floor))
            places = np.zeros(self.roots.shape[1:], np.int32)
            places[i, j] = places[j, i] = range(len(i))
            squares = squares.T[:, places]
        symmetric = (squares + squares.mT) / (2 * totals[:, None, None])
        return symmetric - moves[:, :, None] * moves[:, None] + jnp.diag(self.floor)


@pytree
class Tied(Gaussians):
    is_shared = True

    @staticmethod
    def shape(count: int, width: int) -> tuple[int, ...]:
        return width, width

    def _products(self, columns: Array) -> Array:
        return (self.roots.T @ columns) ** 2

    def _factors(self, precisions: Array) -> Array:
        return jnp.ones_like(self.means[:1])

    def _squares(self, columns: Array, products: Array, shares: Array) -> Array:
        return columns * shares.sum(0) @ columns.T

    def _covariances(self, totals: Array, moves: Array, squares: Array) -> Array:
        within = (squares - (totals[:, None] * moves).T @ moves) / totals.sum()
        return (within + within.T) / 2 + jnp.diag(self.floor)


@pytree
class Diagonal(Gaussians):
    has_matrices = False

    @staticmethod
    def shape(count: int, width: int) -> tuple[int, ...]:
        return count, width

    def _products(self, columns: Array) -> Array:
        return columns**2

    def _covariances(self, totals: Array, moves: Array, squares: Array) -> Array:
        squares = squares.T if self.is_expanded else squares
        return jnp.maximum(squares / totals[:, None] - moves**2, 0) + self.floor


@pytree
class Spherical(Diagonal):
    @staticmethod
    def shape(count: int, width: int) -> tuple[int, ...]:
        return (count,)

    def _covariances(self, totals: Array, moves: Array, squares: Array) -> Array:
        return super()._covariances(totals, moves, squares).mean(1)


with_covariances = small_program()(Gaussians.with_covariances)


def rows_like(X: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Two rows a column, with X's mean and covariance, which are all that one Gaussian sees."""
    data, width = Labelled.one_class(X, weight), X.shape[1]
    root = scatter_root(data, mean := data.means())
    spread = np.pad(root, ((0, width - len(root)), (0, 0))) * width**0.5
    return np.vstack([mean + spread, mean - spread]).astype(X.dtype)


def default_floor(X: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """1e-6, or that share of a smaller variance, which it would otherwise drown."""
    data = Labelled.one_class(X, weight)
    variances = data.variances(means := data.means())[0]
    is_constant = variances <= (32 * eps(X) * means[0]) ** 2
    return 1e-6 * np.where(
        is_constant, variances[~is_constant].min(initial=1), np.minimum(variances, 1)
    )


def _root(covariance: Array) -> Array:
    """Where rounding has left a covariance indefinite, it is damped just enough."""
    scaled, scale = equilibrate(covariance)
    factor = damped_cholesky(scaled)[0]
    return lax.linalg.triangular_solve(factor, jnp.diag(scale), left_side=True, lower=True).T
