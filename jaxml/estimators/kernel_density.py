"""Kernel density estimation."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jaxml.core.settings import check_count
from jaxml.estimators.base import keep
from jaxml.estimators.inputs import choice, generator, new_rows, number, unlabelled_rows
from jaxml.methods.distinct import distinct_rows
from jaxml.methods.kernel_density import BUMPS, Parzen


class KernelDensity(BaseEstimator):
    """The mean of a bump on each row.

    `bandwidth` is a number; "cv" for the one with the best leave-one-out likelihood, or a list to
    choose from in that way; or "scott" or "silverman", which are for standardised columns.
    """

    def __init__(self, *, bandwidth: Any = 1.0, kernel: str = "gaussian") -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, weight = unlabelled_rows(self, X, sample_weight)
        choice(self, "kernel", BUMPS)
        if weight is not None:
            X, weight = X[weight > 0], weight[weight > 0]
        firsts, kinds = distinct_rows(X)
        self._parzen = Parzen(X[firsts], np.bincount(kinds, weight).astype(float), self.kernel)
        self.bandwidth_ = float(self._bandwidth(self._parzen))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density of each row."""
        X = new_rows(self, X)
        return self._parzen.log_density(X, self.bandwidth_)

    def score_others(self, X: Any) -> np.ndarray:
        """`score_samples` without the training rows that equal the row asked of, so that training
        rows score as new ones do."""
        X, known = new_rows(self, X), self._parzen.X
        kinds = distinct_rows(np.vstack([known, X.astype(known.dtype)]))[1][len(known) :]
        is_known = (kinds < len(known)) & (len(known) > 1)
        return self._parzen.log_density(X, self.bandwidth_, np.where(is_known, kinds, -1))

    def score(self, X: Any, y: Any = None) -> float:
        """The sum of the log densities."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        check_is_fitted(self)
        count = check_count("n_samples", n_samples)
        return self._parzen.sample(count, self.bandwidth_, generator(random_state))

    def _bandwidth(self, parzen: Parzen) -> float:
        width, factor = parzen.X.shape[1], None
        if isinstance(self.bandwidth, str):
            factor = choice(
                self, "bandwidth", {"cv": None, "scott": 1, "silverman": (width + 2) / 4}
            )
        elif np.size(given := number(self, "bandwidth", positive=True)) == 1:
            return np.ravel(given)[0]
        if factor is not None:
            return (factor * max(parzen.weight.sum(), len(parzen.X))) ** (-1 / (width + 4))
        if len(parzen.X) < 2:
            raise ValueError(
                "choosing a bandwidth needs two different rows, but there is only 1 sample"
            )
        if isinstance(self.bandwidth, str):
            return parzen.best_bandwidth()
        return max(np.sort(given, axis=None)[::-1], key=parzen.held_out)
