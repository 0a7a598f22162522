"""Naive Bayes: within a class, the features are independent. A fit is only sums, so it can go on."""

from typing import Any, ClassVar, Self

import numpy as np

from jaxml.estimators.base import WithProbabilities, keep
from jaxml.estimators.categories import AS_THEY_COME, Categories
from jaxml.estimators.inputs import (
    class_priors,
    labelled_rows,
    more_labelled_rows,
    new_rows,
    number,
)
from jaxml.methods.class_moments import Labelled

_LEAST_ALPHA = 1e-10  # a probability of 0 would let one feature rule out every class


class _NaiveBayes(WithProbabilities):
    _reading: ClassVar[dict[str, Any]] = {}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._update(
            labelled_rows(self, X, y, sample_weight, **self._reading), is_first=True
        )

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those seen. The first call needs all the `classes`."""
        data = more_labelled_rows(self, X, y, classes, sample_weight, **self._reading)
        return self._update(data, is_first=not hasattr(self, "class_count_"))

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log p(x, class)."""
        return self._log_likelihoods(new_rows(self, X, **self._reading)) + self.class_log_prior_

    _scores = predict_joint_log_proba

    def _update(self, data: Labelled, is_first: bool) -> Self:
        before = np.zeros(data.classes) if is_first else self.class_count_
        totals = before + data.totals
        priors = self._priors(totals)
        self._add(data, before, is_first)
        self.class_count_, self.class_prior_ = totals, priors
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(priors)
        return self


class GaussianNB(_NaiveBayes):
    """Each feature is normal. Every variance is raised by `var_smoothing` times the largest overall."""

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        keep(self, locals())

    def _priors(self, totals: np.ndarray) -> np.ndarray:
        return class_priors(self.priors, totals)

    def _add(self, data: Labelled, before: np.ndarray, is_first: bool) -> None:
        means, totals = data.means(), before + data.totals
        variances = data.variances(means)
        if not is_first:
            share, move = (
                (data.totals / np.where(totals > 0, totals, 1))[:, None],
                means - self.theta_,
            )
            means = self.theta_ + share * move
            variances = (1 - share) * (self._variances + share * move**2) + share * variances
        overall = np.average(variances + (means - np.average(means, 0, totals)) ** 2, 0, totals)
        self.epsilon_ = number(self, "var_smoothing") * (overall.max() or 1)
        if not (variances + self.epsilon_ > 0).all():
            raise ValueError("a feature is constant within a class: var_smoothing must be positive")
        self.theta_, self._variances, self.var_ = means, variances, variances + self.epsilon_
        self._constants = np.log(2 * np.pi * self.var_).sum(1)

    def _log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        size, precisions = max(2**16 // self.var_.size, 1), 1 / self.var_[..., None]
        squares = [
            (np.square(X[first : first + size] - self.theta_[:, None]) @ precisions)[..., 0].T
            for first in range(0, len(X), size)
        ]
        return -(np.concatenate(squares) + self._constants) / 2


class _Counting(_NaiveBayes):
    def _priors(self, totals: np.ndarray) -> np.ndarray:
        return class_priors(self.class_prior, totals if self.fit_prior else np.ones_like(totals))

    @property
    def _alpha(self) -> Any:
        return np.maximum(number(self, "alpha"), _LEAST_ALPHA)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the Gaussian blobs of scikit-learn's checks
        tags.input_tags.positive_only = isinstance(self, MultinomialNB)
        return tags


class MultinomialNB(_Counting):
    """A row holds counts, as of words. `alpha` is added to every count."""

    def __init__(
        self, *, alpha: Any = 1.0, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        keep(self, locals())

    def _add(self, data: Labelled, before: np.ndarray, is_first: bool) -> None:
        if data.X.min() < 0:
            raise ValueError("Negative values in data passed to MultinomialNB, which needs counts")
        counts = data.sums() + (0 if is_first else self.feature_count_)
        smoothed = counts + self._alpha
        self.feature_count_, self.feature_log_prob_ = (
            counts,
            np.log(smoothed / smoothed.sum(1, keepdims=True)),
        )

    def _log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return X @ self.feature_log_prob_.T


class BernoulliNB(_Counting):
    """A feature is present where it is above `binarize`. With None, X holds 0 and 1 already."""

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        keep(self, locals())

    def _present(self, X: np.ndarray, _: Any = None) -> np.ndarray:
        return X if self.binarize is None else (self.binarize < X).astype(X.dtype)

    def _add(self, data: Labelled, before: np.ndarray, is_first: bool) -> None:
        if self.binarize is None and not 0 <= data.X.min() <= data.X.max() <= 1:
            raise ValueError("with binarize=None, X must lie between 0 and 1")
        counts, totals = (
            data.sums(self._present) + (0 if is_first else self.feature_count_),
            (before + data.totals)[:, None],
        )
        present, absent = (
            np.log((n + self._alpha) / (totals + 2 * self._alpha))
            for n in (counts, (totals - counts).clip(0))
        )
        self.feature_count_, self.feature_log_prob_ = counts, present
        self._odds, self._all_absent = (present - absent).T, absent.sum(1)

    def _log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        return self._present(X) @ self._odds + self._all_absent


class CategoricalNB(_Counting):
    """Each column holds categories: text, or numbers. One never seen counts for no class."""

    _reading = AS_THEY_COME

    def __init__(
        self, *, alpha: float = 1.0, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        keep(self, locals())

    def _add(self, data: Labelled, before: np.ndarray, is_first: bool) -> None:
        old = Categories([]) if is_first else self._categories
        known, alpha, counts = (
            old.extended(data.X if data.weight is None else data.X[data.weight > 0]),
            self._alpha,
            [],
        )
        for column, (codes, values) in enumerate(
            zip(np.ascontiguousarray(known.codes(data.X).T), known.values, strict=True)
        ):
            cells = np.bincount(
                codes.clip(0) * data.classes + data.labels, data.weight, len(values) * data.classes
            )
            counts.append(cells.reshape(-1, data.classes).T.astype(float))
            if not is_first:
                counts[-1][:, np.searchsorted(values, old.values[column])] += self.category_count_[
                    column
                ]
        self._categories, self.categories_, self.category_count_ = known, known.values, counts
        self.n_categories_ = np.array([len(values) for values in known.values])
        self.feature_log_prob_ = [
            np.log((c + alpha) / (c + alpha).sum(1, keepdims=True)) for c in counts
        ]
        # Each column's rows follow a row of zeros, which the code −1 finds.
        self._table = np.vstack(
            [np.pad(table.T, ((1, 0), (0, 0))) for table in self.feature_log_prob_]
        )
        self._starts = np.cumsum(self.n_categories_ + 1) - self.n_categories_

    def _log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        cells, size = (
            self._categories.codes(X) + self._starts,
            max(2**18 // X.shape[1] // len(self.classes_), 1),
        )
        return np.concatenate(
            [
                self._table.take(cells[first : first + size].T, 0).sum(0)
                for first in range(0, len(X), size)
            ]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
