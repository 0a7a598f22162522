"""Bayesian ridge regression."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from jaxml.estimators.base import keep
from jaxml.estimators.inputs import new_rows, regression_rows
from jaxml.inference.conjugate import BayesianRegression


class BayesianRidge(RegressorMixin, BaseEstimator):
    """Ridge regression whose noise precision `alpha_` and prior precision `lambda_` maximise the
    evidence, under Gamma priors with shapes `alpha_1`, `lambda_1` and rates `alpha_2`, `lambda_2`.

    The search is global and runs to working precision, so it has no start, tolerance or limit.
    `predict(X, return_std=True)` includes the intercept's uncertainty.

    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[10]]).round(3)
    array([21.])
    """

    def __init__(
        self,
        *,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        fit_intercept: bool = True,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesianRidge":
        X, y, sample_weight = regression_rows(self, X, y, sample_weight, multi_output=False)
        bias = bool(self.fit_intercept)
        belief = BayesianRegression(bias=bias).update(X, y, sample_weight)
        # scikit-learn's noise estimate charges no row for the intercept: half a unit of shape.
        noise_prior = self.alpha_1 + bias / 2, self.alpha_2
        self.posterior_ = belief = belief.maximise_evidence(
            (self.lambda_1, self.lambda_2), noise_prior
        )
        mean = belief.mean
        self.intercept_, self.coef_ = float(mean[0]) if bias else 0.0, mean[bias:]
        self.alpha_, self.lambda_ = belief.beta, belief.alpha
        return self

    @property
    def sigma_(self) -> np.ndarray:
        """The covariance of `coef_`."""
        return self.posterior_.covariance[self.posterior_.bias :, self.posterior_.bias :]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        X = new_rows(self, X)
        mean = X @ self.coef_.astype(X.dtype) + self.intercept_
        return (mean, self.posterior_.predict(X).std) if return_std else mean
