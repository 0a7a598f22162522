"""Naive Bayes. A fit is only sums, so more rows can be added to it."""

from typing import Any, Self

import numpy as np

from jaxml.estimators.base import TakesSparse, WithProbabilities, keep
from jaxml.estimators.categories import Categories, TakesCategories, reading_for
from jaxml.estimators.inputs import (
    class_priors,
    labelled_rows,
    more_labelled_rows,
    new_rows,
    number,
)
from jaxml.methods import naive_bayes
from jaxml.methods.class_moments import Labelled

_LEAST_ALPHA = 1e-10  # a probability of 0 would let one feature rule out every class


class _NaiveBayes(WithProbabilities):
    _model: Any
    class_count_: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._update(
            labelled_rows(self, X, y, sample_weight, **reading_for(self)), is_first=True
        )

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those seen. The first call needs all the `classes`."""
        data = more_labelled_rows(self, X, y, classes, sample_weight, **reading_for(self))
        return self._update(data, is_first=not hasattr(self, "class_count_"))

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log p(x, class)."""
        X = self._prepared(new_rows(self, X, **reading_for(self)))
        return self._model(X) + self.class_log_prior_

    _scores = predict_joint_log_proba

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        return X

    def _update(self, data: Labelled, is_first: bool) -> Self:
        totals = data.totals + (0 if is_first else self.class_count_)
        priors = self._priors(totals)
        self._add(data, totals, is_first)
        self.class_count_, self.class_prior_ = totals, priors
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(priors)
        return self


class GaussianNB(_NaiveBayes):
    """Each feature is normal. Every variance is raised by `var_smoothing` times the largest."""

    _moments: naive_bayes.Moments

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        keep(self, locals())

    def _priors(self, totals: np.ndarray) -> np.ndarray:
        if self.priors is not None and not np.isclose(np.sum(self.priors), 1):
            raise ValueError(f"the priors must add up to 1: {self.priors}")
        return class_priors(self.priors, totals)

    def _add(self, data: Labelled, totals: np.ndarray, is_first: bool) -> None:
        moments = naive_bayes.Moments.of(data)
        moments = moments if is_first else self._moments.joined(moments)
        self.epsilon_ = number(self, "var_smoothing") * (moments.overall_variances.max() or 1)
        if not (moments.variances + self.epsilon_ > 0).all():
            raise ValueError("a feature is constant within a class: var_smoothing must be positive")
        self.theta_, self.var_ = moments.means, moments.variances + self.epsilon_
        self._moments, self._model = moments, naive_bayes.Normals(self.theta_, self.var_)


class _Counting(_NaiveBayes):
    feature_count_: np.ndarray

    @property
    def feature_log_prob_(self) -> Any:
        return self._model.log_chances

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


class MultinomialNB(TakesSparse, _Counting):
    """A row holds counts, as of words. `alpha` is added to every count."""

    def __init__(
        self, *, alpha: Any = 1.0, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        keep(self, locals())

    def _add(self, data: Labelled, totals: np.ndarray, is_first: bool) -> None:
        if data.X.min() < 0:
            raise ValueError("Negative values in data passed to MultinomialNB, which needs counts")
        self.feature_count_ = data.sums() + (0 if is_first else self.feature_count_)
        self._model = naive_bayes.Multinomials(self.feature_count_, self._alpha)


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

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        return X if self.binarize is None else (self.binarize < X).astype(X.dtype)

    def _add(self, data: Labelled, totals: np.ndarray, is_first: bool) -> None:
        if self.binarize is None and not 0 <= data.X.min() <= data.X.max() <= 1:
            raise ValueError("with binarize=None, X must lie between 0 and 1")
        counts = data.sums(lambda rows, _: self._prepared(rows))
        self.feature_count_ = counts + (0 if is_first else self.feature_count_)
        self._model = naive_bayes.Bernoullis(self.feature_count_, totals, self._alpha)


class CategoricalNB(TakesCategories, _Counting):
    """Each column holds categories: text, or numbers. One never seen counts for no class."""

    _categories: Categories
    category_count_: list[np.ndarray]

    def __init__(
        self, *, alpha: float = 1.0, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        keep(self, locals())

    def _add(self, data: Labelled, totals: np.ndarray, is_first: bool) -> None:
        old = Categories([]) if is_first else self._categories
        known = old.extended(data.X if data.weight is None else data.X[data.weight > 0])
        sizes = [len(values) for values in known.values]
        counts = naive_bayes.category_counts(data._replace(X=known.codes(data.X)), sizes)
        for column, values in enumerate(old.values):
            places = np.searchsorted(known.values[column], values)
            counts[column][:, places] += self.category_count_[column]
        self._categories, self._model = known, naive_bayes.Categoricals(counts, self._alpha)
        self.categories_, self.category_count_ = known.values, counts
        self.n_categories_ = np.array(sizes)

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        return self._categories.codes(X)
