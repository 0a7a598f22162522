"""Outlier detectors. Each learns from the distinct rows, so that copies neither hide an outlier nor
make outliers of their neighbours."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from jaxml.estimators.base import keep
from jaxml.estimators.categories import reading_for
from jaxml.estimators.inputs import count, new_rows, number, unlabelled_rows
from jaxml.estimators.mixtures import GaussianMixture
from jaxml.estimators.neighbours import NearestNeighbors
from jaxml.estimators.pca import PCA
from jaxml.methods.distinct import distinct_rows
from jaxml.methods.local_outliers import LocalDensities
from jaxml.methods.neighbours import Neighbours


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
        firsts, kinds = (slice(None),) * 2 if reading_for(self) else distinct_rows(X)
        if len(X[firsts]) < 2:
            raise ValueError("outliers need two different rows, but there is only 1 sample")
        scores = self._learn(X[firsts])
        self.training_scores_, self.offset_ = scores[kinds], self._offset(scores)
        return self

    @available_if(_scores_new_rows)
    def score_samples(self, X: Any) -> np.ndarray:
        """The lower, the more of an outlier."""
        return self._score(new_rows(self, X, **reading_for(self)))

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


class DensityOutlierDetector(_Detector):
    """Scores by the log density of a clone of `density`: by default, one Gaussian."""

    def __init__(self, density: Any = None, *, contamination: float = 0.1) -> None:
        keep(self, locals())

    def _learn(self, X: np.ndarray) -> np.ndarray:
        self.density_ = (GaussianMixture() if self.density is None else clone(self.density)).fit(X)
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return getattr(self.density_, "score_others", self.density_.score_samples)(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.density, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.density).input_tags
        return tags


class ReconstructionOutlierDetector(_Detector):
    """Scores by minus the squared error of a clone of `model`: a transformer with an inverse, or a
    regressor, which is fitted from X to X. By default it is a PCA with a component for every four
    columns."""

    def __init__(self, model: Any = None, *, contamination: float = 0.1) -> None:
        keep(self, locals())

    def _learn(self, X: np.ndarray) -> np.ndarray:
        model = (
            PCA(max(min(X.shape) // 4, 1), random_state=0)
            if self.model is None
            else clone(self.model)
        )
        self.model_ = model.fit(X, None if hasattr(model, "inverse_transform") else X)
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        model = self.model_
        rebuilt = (
            model.inverse_transform(model.transform(X))
            if hasattr(model, "inverse_transform")
            else model.predict(X)
        )
        return -np.square(X - np.reshape(np.asarray(rebuilt), X.shape)).sum(1)


class _NeighbourDetector(_Detector):
    def _neighbours(self, X: np.ndarray) -> Neighbours:
        self.n_neighbors_ = min(count(self, "n_neighbors"), len(X) - 1)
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
