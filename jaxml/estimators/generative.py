"""A classifier from any density, by Bayes' rule."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from jaxml.estimators.base import WithProbabilities, keep
from jaxml.estimators.categories import WrapsDensity, reading_for
from jaxml.estimators.inputs import class_priors, labelled_rows, new_rows
from jaxml.estimators.mixtures import GaussianMixture


class GenerativeClassifier(WrapsDensity, WithProbabilities):
    """Fits a clone of `density` to each class: anything whose `score_samples` is a log density.

    By default that is one Gaussian. Where no class has any density, the priors decide.
    """

    def __init__(self, density: Any = None, *, priors: Any = None) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        density = GaussianMixture() if self.density is None else self.density
        if not hasattr(density, "score_samples"):
            raise TypeError(f"the density needs a score_samples method, which {density!r} lacks")
        data = labelled_rows(self, X, y, sample_weight, **reading_for(self))
        if data.weight is not None and not has_fit_parameter(density, "sample_weight"):
            raise TypeError(f"{type(density).__name__} takes no sample_weight")
        if hasattr(density, "settings_for"):
            density = clone(density).set_params(**density.settings_for(data.X, data.weight))
        self.class_prior_, self.densities_ = class_priors(self.priors, data.totals), []
        for k, label in enumerate(self.classes_):
            rows, _, weight, _ = data.of_class(k)
            try:
                options = {} if weight is None else {"sample_weight": weight}
                self.densities_.append(clone(density).fit(rows, **options))
            except ValueError as error:
                raise ValueError(f"within class {label}: {error}") from error
        return self

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log p(x, class)."""
        X = new_rows(self, X, **reading_for(self))
        return np.column_stack([one.score_samples(X) for one in self.densities_]) + self._log_priors

    def _scores(self, X: Any) -> np.ndarray:
        joint = self.predict_joint_log_proba(X)
        return np.where(np.isneginf(joint).all(1, keepdims=True), self._log_priors, joint)

    @property
    def _log_priors(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_)
