"""Outlier detectors. Each learns from the distinct rows, so that a few copies neither hide an
outlier nor make outliers of their neighbours. A row that much of the data repeats is no outlier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from jaxml.estimators.base import keep
from jaxml.estimators.categories import WrapsDensity, reading_for
from jaxml.estimators.inputs import count, new_rows, number, unlabelled_rows
from jaxml.estimators.mixtures import GaussianMixture
from jaxml.estimators.neighbours import NearestNeighbors
from jaxml.estimators.pca import PCA
from jaxml.methods.distinct import distinct_rows
from jaxml.methods.local_outliers import LocalDensities
from jaxml.methods.neighbours import Neighbours

_COMMON_SHARE = 0.1
_MOST_COPIES = 20


def _scores_new_rows(detector: Any) -> bool:
    if not getattr(detector, "novelty", True):
        raise AttributeError(
            "new rows are scored with novelty=True; for the training rows, use fit_predict"
        )
    return True


class _Detector(OutlierMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        X, _ = unlabelled_rows(self, X, **reading_for(self))
        # Among categories, how often a row occurs is all that tells of its density.
        firsts, kinds = (np.arange(len(X)),) * 2 if reading_for(self) else distinct_rows(X)
        if len(firsts) < 2:
            raise ValueError("outliers need two different rows, but there is only 1 sample")
        self._has_copies = len(firsts) < len(X)
        scores = self._learn(X[firsts])
        is_common = np.bincount(kinds) > max(_MOST_COPIES, _COMMON_SHARE * len(X))
        self._common, self._best = X[firsts[is_common]], scores.max()
        self.training_scores_ = np.where(is_common, self._best, scores)[kinds]
        self.offset_ = self._offset(self.training_scores_)
        return self

    @available_if(_scores_new_rows)
    def score_samples(self, X: Any) -> np.ndarray:
        """The lower, the more of an outlier."""
        X = new_rows(self, X, **reading_for(self))
        scores = self._score(X)
        for row in self._common:
            scores[(row == X).all(1)] = self._best
        return scores

    @available_if(_scores_new_rows)
    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    @available_if(_scores_new_rows)
    def predict(self, X: Any) -> np.ndarray:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return np.where(self.fit(X).training_scores_ < self.offset_, -1, 1)

    def _offset(self, scores: np.ndarray) -> float:
        share = number(self, "contamination", positive=True, at_most=0.5)
        return float(np.quantile(scores.clip(np.finfo(scores.dtype).min / 4), share))


class DensityOutlierDetector(WrapsDensity, _Detector):
    """Scores by the log density of a clone of `density`: by default, one Gaussian."""

    def __init__(self, density: Any = None, *, contamination: float = 0.1) -> None:
        keep(self, locals())

    def _learn(self, X: np.ndarray) -> np.ndarray:
        self.density_ = (GaussianMixture() if self.density is None else clone(self.density)).fit(X)
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        density: Any = getattr(self.density_, "best_estimator_", self.density_)
        while isinstance(density, Pipeline):
            X, density = density[:-1].transform(X) if len(density) > 1 else X, density[-1]
        return getattr(density, "score_others", density.score_samples)(X)


class ReconstructionOutlierDetector(_Detector):
    """Scores by minus the squared error of a clone of `model`: a transformer with an inverse, or a
    regressor, which is fitted from X to X. By default it is a PCA with a component for every four
    columns."""

    def __init__(self, model: Any = None, *, contamination: float = 0.1) -> None:
        keep(self, locals())

    def _learn(self, X: np.ndarray) -> np.ndarray:
        if self.model is None and X.shape[1] == 1:
            raise ValueError("a PCA rebuilds 1 feature(s) exactly: use another detector")
        model = (
            PCA(max(min(X.shape) // 4, 1), random_state=0)
            if self.model is None
            else clone(self.model)
        )
        self.model_ = model.fit(X, None if hasattr(model, "inverse_transform") else X)
        self._size = np.square(X).sum(1).mean()
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        model = self.model_
        rebuilt = (
            model.inverse_transform(model.transform(X))
            if hasattr(model, "inverse_transform")
            else model.predict(X)
        )
        errors = np.square(X - np.reshape(np.asarray(rebuilt), X.shape)).sum(1)
        rounding = (16 * np.finfo(X.dtype).eps) ** 2 * (np.square(X).sum(1) + self._size)
        return -np.where(errors > rounding, errors, 0)


class _NeighbourDetector(_Detector):
    def _neighbours(self, X: np.ndarray) -> Neighbours:
        self.n_neighbors_ = min(count(self, "n_neighbors"), len(X) - 1)
        if self._has_copies and self.n_neighbors_ == len(X) - 1:
            self.n_neighbors_ = len(X) // 2  # or an outlier would be every row's neighbour
        self._search = NearestNeighbors(self.n_neighbors_, metric=self.metric, p=self.p).fit(X)
        return self._search.kneighbors()


class NeighborsOutlierDetector(_NeighbourDetector):
    """Scores by minus the distance to the `n_neighbors`-th nearest other training row."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: Any = "minkowski",
        p: float = 2,
        contamination: float = 0.1,
    ) -> None:
        keep(self, locals())

    def _learn(self, X: np.ndarray) -> np.ndarray:
        return -self._neighbours(X).distances[:, -1]

    def _score(self, X: np.ndarray) -> np.ndarray:
        distances = self._search.kneighbors(X, self.n_neighbors_ + 1).distances
        return -np.where(distances[:, 0] == 0, distances[:, -1], distances[:, -2])


class LocalOutlierFactor(_NeighbourDetector):
    """Scores by minus the ratio of the density around a row's neighbours to that around the row.

    As in scikit-learn, it has `fit_predict` for the training rows, or with `novelty`, `predict`
    and the scores for new ones. With `contamination="auto"`, a ratio above 1.5 is an outlier.
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        metric: Any = "minkowski",
        p: float = 2,
        contamination: Any = "auto",
        novelty: bool = False,
    ) -> None:
        keep(self, locals())

    @available_if(lambda self: not self.novelty)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return super().fit_predict(X)

    @property
    def negative_outlier_factor_(self) -> np.ndarray:
        return self.training_scores_

    def _learn(self, X: np.ndarray) -> np.ndarray:
        self._densities = LocalDensities.of(found := self._neighbours(X))
        return -self._densities.factors(found)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return -self._densities.factors(self._search.kneighbors(X))

    def _offset(self, scores: np.ndarray) -> float:
        return -1.5 if self.contamination == "auto" else super()._offset(scores)
