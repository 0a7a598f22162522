"""Features for a linear model, as steps of a `Pipeline`."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state

from jaxml import features
from jaxml.core.precision import precision
from jaxml.estimators.base import keep
from jaxml.estimators.inputs import count, new_rows, unlabelled_rows
from jaxml.estimators.kernel import WithKernel
from jaxml.fitting.prediction import map_rows
from jaxml.methods import kernels


class _Features(TransformerMixin, BaseEstimator):
    def _centres(self, X: np.ndarray) -> np.ndarray:
        random = check_random_state(self.random_state)
        return X[kernels.draw_rows(X, count(self, "n_components"), None, random)]


class PolynomialFeatures(_Features):
    """All products of up to `degree` columns, in scikit-learn's order."""

    def __init__(self, degree: int = 2, *, include_bias: bool = True) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        self._basis = features.Polynomial(self.degree, bool(self.include_bias))
        self.n_output_features_ = len(self._basis.factors(unlabelled_rows(self, X)[0].shape[1]))
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        with precision(X.dtype):
            return map_rows(self._basis, X, self.n_output_features_ * X.itemsize)

    @property
    def powers_(self) -> np.ndarray:
        """The power of each column in each product."""
        factors = self._basis.factors(self.n_features_in_)
        return np.sum(factors[..., None] == 1 + np.arange(self.n_features_in_), axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        terms = (
            [name + f"^{p}" * int(p > 1) for name, p in zip(names, row, strict=True) if p]
            for row in self.powers_
        )
        return np.array([" ".join(term) or "1" for term in terms], object)


class RBFFeatures(ClassNamePrefixFeaturesOutMixin, _Features):
    """exp(−gamma·‖x − prototype‖²) for the `prototypes` given, or `n_components` random rows."""

    def __init__(
        self,
        n_components: int = 100,
        *,
        gamma: float | None = None,
        prototypes: Any = None,
        random_state: Any = 0,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        X = unlabelled_rows(self, X)[0]
        self.kernel_ = kernels.RBF(1 / X.shape[1] if self.gamma is None else self.gamma)
        self.prototypes_ = (
            self._centres(X)
            if self.prototypes is None
            else check_array(self.prototypes, dtype=X.dtype, copy=True)
        )
        if self.prototypes_.shape[1] != X.shape[1]:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the prototypes have {self.prototypes_.shape[1]}"
            )
        self._n_features_out = len(self.prototypes_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        return kernels.expansion(self.kernel_, X, self.prototypes_)


class Nystroem(ClassNamePrefixFeaturesOutMixin, _Features, WithKernel):
    """Features whose products approximate a kernel, from `n_components` random rows. Rows that the
    others explain give no feature."""

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: Any = None,
        coef0: float = 1.0,
        degree: int = 3,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = 100,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        X = unlabelled_rows(self, X)[0]
        self._basis = kernels.Nystroem.of(self._kernel_for(X, None), self._centres(X))
        self.components_ = self._basis.centres
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        return self._basis(X)
