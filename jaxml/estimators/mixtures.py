"""Mixtures of Gaussians, and of categorical tables."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from jaxml.core.memory import require_room
from jaxml.core.precision import precision
from jaxml.core.settings import check_count
from jaxml.estimators.base import keep
from jaxml.estimators.categories import Categories, TakesCategories, reading_for
from jaxml.estimators.inputs import choice, count, generator, new_rows, number, unlabelled_rows
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.inputs import as_finite, as_numbers, precision_for
from jaxml.fitting.padding import ready
from jaxml.methods import kmeans
from jaxml.methods.kernels import draw_rows
from jaxml.methods.mixtures import em, gaussians
from jaxml.methods.mixtures.categoricals import Categoricals

_KINDS = {
    "full": gaussians.Full,
    "tied": gaussians.Tied,
    "diag": gaussians.Diagonal,
    "spherical": gaussians.Spherical,
}


class _Mixture(DensityMixin, BaseEstimator):
    _mixture: em.Mixture

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, weight = unlabelled_rows(self, X, sample_weight, **reading_for(self))
        if len(X) < count(self, "n_components"):
            raise ValueError(f"n_samples={len(X)} should be >= n_components={self.n_components}")
        tol, most = number(self, "tol"), count(self, "max_iter")
        with precision(self._precision(X)):
            starts = self._starts(X, weight, generator(self.random_state))
            runs = (em.maximise(rows, start, tol, most) for rows, start in starts)
            best = max(runs, key=self._merit)
        self._mixture, self.lower_bounds_, self.converged_ = best
        self.weights_, self.lower_bound_ = best.mixture.weights, best.history[-1]
        self.n_iter_ = len(best.history)
        if not best.converged:
            message = f"EM was still moving after {most} steps: raise max_iter, or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest component of each row."""
        return self._log_joint(X).argmax(1)

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._log_joint(X), axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density of each row."""
        return logsumexp(self._log_joint(X), axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean(dtype=float))

    def bic(self, X: Any) -> float:
        """Schwarz's criterion. Lower is better."""
        scores = self.score_samples(X)
        return float(self._size * np.log(len(scores)) - 2 * scores.sum(dtype=float))

    def aic(self, X: Any) -> float:
        return float(-2 * self.score_samples(X).sum(dtype=float) + 2 * self._size)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn from `random_state`, in no order, and the component of each."""
        check_is_fitted(self)
        random, chances = generator(self.random_state), self.weights_.astype(float)
        labels = random.choice(
            len(chances), check_count("n_samples", n_samples), p=chances / chances.sum()
        )
        parts = [self._draw(k, size, random) for k, size in enumerate(np.bincount(labels))]
        return np.concatenate(parts)[labels.argsort().argsort()], labels

    @property
    def _size(self) -> int:
        return self._mixture.components.size + len(self.weights_) - 1

    def _merit(self, run: em.Run) -> Any:
        return run.history[-1]

    def _log_joint(self, X: Any) -> np.ndarray:
        X = self._prepared(new_rows(self, X, **reading_for(self)))
        return self._mixture.log_joint(X)


class GaussianMixture(_Mixture):
    """`covariance_type` is "full", "tied", "diag" or "spherical". Each run starts from k-means.

    `reg_covar` is added to every variance: by default 1e-6, or that share of a column's variance
    if it is below 1. A component that has collapsed onto this floor is marked in `collapsed_`, and
    of `n_init` runs one with fewer of them is preferred to one with a higher likelihood.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: Any = None,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        fitted = super().fit(X, y, sample_weight)._mixture.components
        self.means_, self.covariances_ = fitted.means, fitted.covariances
        self.precisions_cholesky_ = roots = fitted.roots
        self.precisions_ = roots @ roots.mT if fitted.has_matrices else roots**2
        self.collapsed_ = fitted.collapsed()
        return self

    def settings_for(self, X: np.ndarray, weight: np.ndarray | None) -> dict[str, Any]:
        """Those that depend on the data, and that fits on parts of this table must share."""
        if self.reg_covar is None:
            return {"reg_covar": gaussians.default_floor(X, weight)}
        return {"reg_covar": number(self, "reg_covar")}

    def _precision(self, X: np.ndarray) -> np.dtype:
        """Float32 cannot hold a covariance of columns that are nearly redundant."""
        return precision_for(
            [np.dtype(float) if choice(self, "covariance_type", _KINDS).has_matrices else X.dtype]
        )

    def _starts(self, X: np.ndarray, weight: Any, random: Any) -> Iterator[tuple[Any, em.Mixture]]:
        X = X.astype(self._precision(X), copy=False)
        weight = None if weight is None else weight.astype(X.dtype)
        kind, clusters = choice(self, "covariance_type", _KINDS), self.n_components
        entries = np.prod(kind.shape(clusters, X.shape[1]), dtype=float)
        require_room(
            8 * entries * X.itemsize, "the covariances", 'use covariance_type="diag", or PCA first'
        )
        if clusters == 1 and kind.has_matrices and len(X) > 4 * X.shape[1]:
            X, weight = gaussians.rows_like(X, weight), None
        floor = np.full(X.shape[1], self.settings_for(X, weight)["reg_covar"], X.dtype)
        even = np.full(clusters, 1 / clusters, X.dtype)
        points = kmeans.Points(X, weight, clusters)
        rows = points.rows
        if self.warm_start and hasattr(self, "means_"):
            shape = clusters, X.shape[1]
            if (self.means_.shape, self.covariances_.shape) != (shape, kind.shape(*shape)):
                raise ValueError(
                    "warm_start needs the columns, components and kind of the last fit"
                )
            last = (
                self.weights_,
                kind(self.means_, self.covariances_, self.precisions_cholesky_, floor),
            )
            yield rows, jax.tree.map(lambda leaf: leaf.astype(X.dtype), em.Mixture(*last))
            return
        for _ in range(count(self, "n_init") if self.means_init is None else 1):
            means = self._first_means(points, random)
            labelled = rows.with_targets(points.labels(means), weighted=True)
            yield (
                rows,
                self._as_given(em.from_labels(labelled, em.Mixture(even, kind.at(means, floor)))),
            )

    def _first_means(self, points: kmeans.Points, random: Any) -> np.ndarray:
        if self.means_init is not None:
            return self._given("means_init", (points.clusters, points.width), points.dtype)
        steps = choice(
            self, "init_params", {"kmeans": 300, "k-means++": 0, "random_from_data": None}
        )
        if steps is None or points.clusters == 1:
            return points.drawn(points.clusters, random)
        return kmeans.lloyd(points, points.seeded(random), 1e-4, steps, random).centres

    def _as_given(self, mixture: em.Mixture) -> em.Mixture:
        weights, found = mixture
        if self.weights_init is not None:
            weights = self._given("weights_init", weights.shape, weights.dtype)
            if weights.min() < 0 or not np.isclose(weights.sum(), 1):
                raise ValueError(f"weights_init must be shares that add up to 1, not {weights}")
        if self.means_init is not None:
            means = self._given("means_init", found.means.shape, weights.dtype)
            found = type(found)(means, found.covariances, found.roots, found.floor)
        if self.precisions_init is not None:
            given = self._given("precisions_init", found.roots.shape, weights.dtype)
            if (np.linalg.eigvalsh(given) if found.has_matrices else given).min() <= 0:
                raise ValueError("precisions_init must be positive definite")
            found = gaussians.with_covariances(
                found, np.linalg.inv(given) if found.has_matrices else 1 / given
            )
        return em.Mixture(weights, found)

    def _given(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        value = as_finite(name, as_numbers(name, getattr(self, name)), dtype)
        if value.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {value.shape}")
        return value

    def _merit(self, run: em.Run) -> Any:
        return -run.mixture.components.collapsed().sum() if self.n_init > 1 else 0, run.history[-1]

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        return X.astype(self.means_.dtype, copy=False)

    def _draw(self, component: int, size: int, random: Any) -> np.ndarray:
        return self._mixture.components.draw(
            component, random.standard_normal((size, self.n_features_in_))
        )


class CategoricalMixture(TakesCategories, _Mixture):
    """Clusters a table of categories, text or numbers. Within a cluster, columns are independent.

    `probabilities_` has a (component, category) table for each column, in the order of
    `categories_`. `alpha` is added to every count, so a new category is unlikely but possible.
    `categories` may list, for each column, more than X has.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        alpha: float = 0.1,
        categories: Any = None,
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_init: int = 5,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.probabilities_ = super().fit(X, y, sample_weight)._mixture.components.tables
        return self

    def settings_for(self, X: np.ndarray, weight: np.ndarray | None) -> dict[str, Any]:
        """Those that depend on the data, and that fits on parts of this table must share."""
        given = [np.unique(values) for values in self.categories or ()]
        if given and len(given) != X.shape[1]:
            raise ValueError(f"categories needs a list for each of {X.shape[1]} columns")
        return {
            "categories": Categories(given).extended(X if weight is None else X[weight > 0]).values
        }

    def _precision(self, X: np.ndarray) -> np.dtype:
        return precision_for([np.dtype(float)])

    def _starts(self, X: np.ndarray, weight: Any, random: Any) -> Iterator[tuple[Any, em.Mixture]]:
        self._categories = Categories(self.settings_for(X, weight)["categories"])
        self.categories_, alpha = self._categories.values, number(self, "alpha", positive=True)
        places, sizes = self._prepared(X), list(map(len, self.categories_))
        even = np.full(self.n_components, 1 / self.n_components)
        rows = ready(places, weight, 8 * len(sizes))
        for _ in range(count(self, "n_init") if self.n_components > 1 else 1):
            seeds = np.resize(draw_rows(places, len(even), weight, random), len(even))
            yield rows, em.Mixture(even, Categoricals.around(places, weight, seeds, sizes, alpha))

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        return self._categories.codes(X) + Categoricals.starts(list(map(len, self.categories_)))

    def _draw(self, component: int, size: int, random: Any) -> np.ndarray:
        rows = np.empty((size, self.n_features_in_), object)
        for column, values, table in zip(
            rows.T, self.categories_, self.probabilities_, strict=True
        ):
            column[:] = random.choice(values, size, p=table[component])
        return rows
