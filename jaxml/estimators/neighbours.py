"""k nearest neighbours."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from jaxml.core.settings import check_count
from jaxml.estimators.base import keep
from jaxml.estimators.categories import AS_THEY_COME, Categories
from jaxml.estimators.inputs import (
    choice,
    counts,
    labelled_rows,
    new_rows,
    regression_rows,
    unlabelled_rows,
)
from jaxml.methods import distances, votes
from jaxml.methods.neighbours import Index, Neighbours
from jaxml.selection.folds import split

_POWERS = {
    "euclidean": 2,
    "l2": 2,
    "cosine": 2,
    "manhattan": 1,
    "cityblock": 1,
    "l1": 1,
    "chebyshev": np.inf,
}


class _Neighbours(BaseEstimator):
    def __init__(
        self,
        n_neighbors: Any = 5,
        *,
        weights: Any = "uniform",
        metric: Any = "minkowski",
        p: float = 2,
    ) -> None:
        keep(self, locals())

    @property
    def _reading(self) -> dict[str, Any]:
        return AS_THEY_COME if self.metric == "hamming" else {}

    def _store(
        self, X: np.ndarray, y: Any, weight: np.ndarray | None, is_part: bool = False
    ) -> Self:
        """A part of the rows keeps the categories of the whole."""
        self._rows = np.arange(len(X)) if weight is None else np.flatnonzero(weight)
        self._y, self._weight = copy.copy(y), copy.copy(weight)
        if self.metric == "hamming" and not is_part:
            self._categories = Categories([]).extended(X)
        kept = X if len(self._rows) == len(X) else X[self._rows]
        self._index, self.n_samples_fit_ = Index(self._prepared(kept), self._distance()), len(X)
        return self

    def _distance(self) -> distances.Distance:
        if callable(self.metric):
            return distances.Own(self.metric)
        p = choice(self, "metric", _POWERS | {"minkowski": self.p, "hamming": None})
        if p is not None and not p > 0:
            raise ValueError(f"p must be positive, not {p!r}")
        return distances.Hamming() if p is None else distances.Minkowski(p)

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        if self.metric == "hamming":
            return self._categories.codes(X)
        if self.metric != "cosine":
            return X
        # Between unit rows, half the squared distance is the cosine's. Zeros get their own axis.
        lengths = np.linalg.norm(X, axis=1, keepdims=True)
        return np.hstack([X / np.where(lengths > 0, lengths, 1), lengths == 0])

    def _search(self, X: np.ndarray, k: int) -> Neighbours:
        if self._weight is not None and self._index.count < k <= self._weight.sum():
            k = self._index.count
        return self._as_given(*self._index.query(self._prepared(X), k))

    def _as_given(self, found: np.ndarray, places: np.ndarray) -> Neighbours:
        return Neighbours(found**2 / 2 if self.metric == "cosine" else found, self._rows[places])

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's nearest. Without X, of each training row's."""
        k = check_count("n_neighbors", self._k if n_neighbors is None else n_neighbors)
        if X is not None:
            found = self._search(new_rows(self, X, **self._reading), k)
        else:
            check_is_fitted(self)
            near, places = self._index.query(self._index.rows, k + 1)
            is_self = places == np.arange(len(places))[:, None]
            is_self[:, -1] |= ~is_self.any(1)  # among many copies
            found = self._as_given(*(part[~is_self].reshape(-1, k) for part in (near, places)))
        return found if return_distance else found.indices

    @property
    def _k(self) -> int:
        return self.n_neighbors

    def _shares(self, found: Neighbours, k: int) -> np.ndarray:
        frequencies = None if self._weight is None else self._weight[found.indices[:, :k]]
        return votes.shares(found.distances[:, :k], self.weights, k, frequencies)


class NearestNeighbors(_Neighbours):
    """The search alone, by `kneighbors`. `metric` is as in `KNeighborsClassifier`."""

    def __init__(self, n_neighbors: int = 5, *, metric: Any = "minkowski", p: float = 2) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._store(unlabelled_rows(self, X, **self._reading)[0], None, None)


class KNeighborsRegressor(MultiOutputMixin, RegressorMixin, _Neighbours):
    """The mean target of the nearest rows. The arguments are those of `KNeighborsClassifier`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._store(*regression_rows(self, X, y, sample_weight, **self._reading))

    def predict(self, X: Any) -> np.ndarray:
        found = self.kneighbors(X)
        return np.einsum("nk,nk...->n...", self._shares(found, self._k), self._y[found.indices])


class KNeighborsClassifier(ClassifierMixin, _Neighbours):
    """The vote of the nearest rows, found exactly. A tie goes to the class that is nearest.

    `metric` is "minkowski" with any `p`, "euclidean", "manhattan", "chebyshev", "cosine",
    "hamming" for columns of categories, or a JAX function of two rows.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._store(*labelled_rows(self, X, y, sample_weight, **self._reading)[:3])

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._tally(self.kneighbors(X), self._k)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _tally(self, found: Neighbours, k: int) -> np.ndarray:
        return votes.tally(
            self._y[found.indices[:, :k]], self._shares(found, k), len(self.classes_)
        )


class KNeighborsClassifierCV(KNeighborsClassifier):
    """`KNeighborsClassifier` with the best of `n_neighbors`: a list, or all up to a number.

    One search a fold serves every k. `scores_` has the accuracy of each fold and each of `ks_`.
    A number as `cv` gives stratified folds, shuffled from `random_state`.
    """

    def __init__(
        self,
        n_neighbors: Any = 20,
        *,
        cv: Any = 5,
        weights: Any = "uniform",
        metric: Any = "minkowski",
        p: float = 2,
        random_state: Any = 0,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, labels, weight, _ = labelled_rows(self, X, y, sample_weight, **self._reading)
        frequency = np.ones(len(X)) if weight is None else weight
        folds = split(self.cv, X, labels, labels, frequency, groups, self.random_state)
        most = min(frequency[fold.train].sum() for fold in folds)
        self.ks_ = np.array([k for k in counts(self, "n_neighbors") if k <= most])
        if not len(self.ks_):
            raise ValueError(
                f"the folds have only {most:g} training rows, fewer than any n_neighbors"
            )
        self._store(X, labels, weight)
        part, scores = copy.copy(self), []
        for train, test in folds:
            part._store(X[train], labels[train], None if weight is None else weight[train], True)
            found = part._search(X[test], int(self.ks_.max()))
            hits = [part._tally(found, k).argmax(1) == labels[test] for k in self.ks_]
            scores.append(np.average(hits, 1, frequency[test]))
        self.scores_ = np.array(scores)
        self.n_neighbors_ = int(self.ks_[self.scores_.mean(0).argmax()])
        self.best_score_ = self.scores_.mean(0).max()
        return self

    @property
    def _k(self) -> int:
        check_is_fitted(self)
        return self.n_neighbors_
