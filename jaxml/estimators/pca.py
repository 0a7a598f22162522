"""Principal component analysis."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from jaxml.core.storage.base import slices
from jaxml.estimators.base import keep
from jaxml.estimators.inputs import choice, count, generator, new_rows, unlabelled_rows
from jaxml.methods.principal_axes import Axes, Centred

_MOST_EXACT = 3000  # rows or columns, whichever are fewer


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Projects on the directions of most variance: `n_components` of them, or the fewest that
    explain more than that share. `svd_solver` is "auto", "full" or "randomized".

    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(9)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: Any = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        iterated_power: Any = "auto",
        n_oversamples: int = 10,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, weight = unlabelled_rows(self, X, sample_weight)
        table = Centred(X, weight)
        if (total := table.total_weight) < 2:
            raise ValueError(
                f"a variance needs 2 rows, not {total:g} sample(s): weights count as frequencies"
            )
        mean, axes, squares, rest = self._axes(table, X.shape)
        self.n_samples_, self.n_components_, self._n_features_out = len(X), len(axes), len(axes)
        variances, others = squares / (total - 1), min(X.shape) - len(axes)
        self.mean_, self.components_ = mean.astype(X.dtype), axes.astype(X.dtype, order="C")
        self.explained_variance_ = variances.astype(X.dtype)
        self.explained_variance_ratio_ = (squares / (squares.sum() + rest or 1)).astype(X.dtype)
        self.singular_values_ = np.sqrt(squares).astype(X.dtype)
        # What rounding alone could fill counts as no variance, and whitens to 0.
        rounding = (8 * np.finfo(X.dtype).eps) ** 2 * (mean**2 + variances @ axes**2)
        is_real = variances > np.maximum(axes**2 @ rounding, 1e-28 * variances[0])
        self._spreads = np.sqrt(np.where(is_real, variances, 0)).astype(X.dtype)
        has_noise = others and rest / (total - 1) > rounding.sum()
        self.noise_variance_ = rest / (total - 1) / others if has_noise else 0.0
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        axes = self.components_.T
        if self.whiten:
            axes = axes / np.where(self._spreads > 0, self._spreads, np.inf)
        parts = slices(len(X), max(2**17 // X.shape[1], 128))
        return np.concatenate([(X[part] - self.mean_) @ axes for part in parts])

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = check_array(X, dtype=[np.float64, np.float32])
        if X.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {self.n_components_} components"
            )
        return (X * self._spreads if self.whiten else X) @ self.components_ + self.mean_

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density of each row under probabilistic PCA (Tipping and Bishop, 1999)."""
        X, rest = new_rows(self, X) - self.mean_, self.n_features_in_ - self.n_components_
        if not self._spreads.all() or (rest and not self.noise_variance_):
            raise ValueError(
                "the training rows lie in a subspace, and have no density: use fewer components"
            )
        along = X @ self.components_.T
        terms = np.sum((along / self._spreads) ** 2, axis=1) + 2 * np.log(self._spreads).sum()
        if rest:
            terms += np.sum((X - along @ self.components_) ** 2, axis=1) / self.noise_variance_
            terms += rest * np.log(self.noise_variance_)
        return -(terms + X.shape[1] * np.log(2 * np.pi)) / 2

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def get_covariance(self) -> np.ndarray:
        """That of probabilistic PCA."""
        check_is_fitted(self)
        axes, more = self.components_, self.explained_variance_ - self.noise_variance_
        return axes.T * more @ axes + self.noise_variance_ * np.eye(axes.shape[1], dtype=axes.dtype)

    def _axes(self, table: Centred, shape: tuple[int, ...]) -> Axes:
        exact = dict.fromkeys(["full", "covariance_eigh", "arpack"], False)
        is_random = choice(self, "svd_solver", {"auto": None, "randomized": True} | exact)
        given, most = self.n_components, min(shape)
        if given is None or (isinstance(given, float | np.floating) and 0 < given < 1):
            if is_random and given is not None:
                raise ValueError(
                    'svd_solver="randomized" needs a number of components, not a share'
                )
            return table.exact(most, None if given is None else float(given))
        if not isinstance(given, numbers.Integral) or not 1 <= int(given) <= most:
            raise ValueError(
                "n_components must be a share below 1, or from 1 to min(n_samples, n_features) = "
                f"{most}, not {given!r}"
            )
        if is_random or (is_random is None and most > max(_MOST_EXACT, 10 * int(given))):
            rounds = None if self.iterated_power == "auto" else count(self, "iterated_power", 0)
            spare = count(self, "n_oversamples", 0)
            return table.randomised(int(given), spare, rounds, generator(self.random_state))
        return table.exact(int(given))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
