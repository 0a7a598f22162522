"""Linear and quadratic discriminant analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from jaxml.core.memory import require_room
from jaxml.estimators.base import LinearClassifier, WithDecisions, WithProbabilities, keep
from jaxml.estimators.inputs import choice, class_priors, count, labelled_rows, new_rows, number
from jaxml.fitting.blas import single_threaded_blas
from jaxml.methods import discriminants
from jaxml.methods.class_moments import Labelled


class _Discriminant(WithProbabilities):
    def _begin(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Labelled, discriminants.Shrinkage]:
        data = labelled_rows(self, X, y, sample_weight, least=2)
        choice(self, "solver", dict.fromkeys(["svd", "lsqr", "eigen"]))  # all have the one answer
        self.means_, self.priors_ = data.means(), class_priors(self.priors, data.totals)
        is_share = self.shrinkage not in (None, "auto")
        return data, number(self, "shrinkage", at_most=1) if is_share else self.shrinkage


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Discriminant, LinearClassifier
):
    """Gaussian classes with one covariance. `shrinkage` is the share of it that gives way to a
    sphere, or "auto" for Ledoit and Wolf's. `transform` projects on Fisher's directions."""

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data, shrinkage = self._begin(X, y, sample_weight)
        most = min(data.classes - 1, data.X.shape[1])
        kept = most if self.n_components is None else count(self, "n_components")
        if kept > most:
            raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1)")
        coef, intercept, directions, shares = discriminants.linear_discriminant(
            data, self.means_, self.priors_, shrinkage, number(self, "tol")
        )
        if data.classes == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.coef_, self.intercept_ = coef.astype(data.X.dtype), intercept.astype(data.X.dtype)
        self.scalings_, self.explained_variance_ratio_ = directions, shares[:kept]
        self.xbar_, self._n_features_out = self.priors_ @ self.means_, len(shares[:kept])
        if self.store_covariance or self.solver != "svd":
            self.covariance_ = discriminants.covariance(data, self.means_, shrinkage)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return (new_rows(self, X) - self.xbar_) @ self.scalings_[:, : self._n_features_out]


class QuadraticDiscriminantAnalysis(_Discriminant, WithDecisions):
    """Gaussian classes with a covariance each. `shrinkage` is as in the linear one, and `reg_param`
    is the share that gives way to the identity."""

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data, shrinkage = self._begin(X, y, sample_weight)
        share, width = number(self, "reg_param", at_most=1), data.X.shape[1]
        require_room(
            8 * (data.classes + 4) * width**2,
            "a covariance for each class",
            "use PCA first, or GaussianNB",
        )
        self._roots, matrices = np.zeros((data.classes, width, width), data.X.dtype), []
        for k in range(data.classes):
            matrix = (1 - share) * discriminants.covariance(
                data.of_class(k), self.means_, shrinkage
            )
            matrix[np.diag_indices(width)] += share
            self._roots[k] = self._inverse_root(matrix, self.classes_[k])
            matrices += [matrix] if self.store_covariance else []
        if self.store_covariance:
            self.covariance_ = matrices
        return self

    def _inverse_root(self, matrix: np.ndarray, label: Any) -> np.ndarray:
        try:
            with single_threaded_blas():
                return discriminants.inverse_root(
                    matrix, max(1e4 * np.finfo(self._roots.dtype).eps ** 2, 1e-13)
                )
        except discriminants.Singular as error:
            name = getattr(self, "feature_names_in_", range(len(matrix)))[error.feature]
            fault = "is constant" if error.is_constant else "follows from the features before it"
            raise ValueError(
                f"within class {label}, feature {name} {fault}, so the covariance has no inverse: "
                'pass reg_param=0.01, or shrinkage="auto"'
            ) from None

    def _scores(self, X: Any) -> np.ndarray:
        densities = discriminants.gaussian_log_densities(
            new_rows(self, X), self.means_, self._roots
        )
        with np.errstate(divide="ignore"):
            return densities + np.log(self.priors_)
