"""Nearest neighbours by shape."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from jaxml.estimators.base import keep
from jaxml.estimators.inputs import count, labelled_rows, new_rows
from jaxml.methods import votes
from jaxml.methods.shape_search import Shapes


class ShapeContextClassifier(ClassifierMixin, BaseEstimator):
    """The vote of the nearest shapes, by shape contexts of `n_points` contour points.

    X is an array of (image, row, column), or has a row for each square image. An image shows one
    shape on a plain ground, which its corner shows. Only a `shortlist` of like images is matched.
    """

    def __init__(self, n_neighbors: int = 3, *, shortlist: int = 15, n_points: int = 64) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        shape = np.shape(X)[1:]
        X, labels, weight, _ = labelled_rows(self, _flat(X), y, sample_weight)
        self.image_shape_ = shape if len(shape) == 2 else (math.isqrt(X.shape[1]),) * 2
        if math.prod(self.image_shape_) != X.shape[1] or min(self.image_shape_) < 4:
            raise ValueError(
                f"X needs images of 4 × 4 or more, flat only if square, not of shape {shape}"
            )
        if count(self, "n_neighbors") > count(self, "shortlist"):
            raise ValueError("n_neighbors cannot be more than the shortlist")
        rows = np.arange(len(X)) if weight is None else np.flatnonzero(weight)
        self._labels, self._weight = labels[rows], None if weight is None else weight[rows]
        self._shapes = Shapes(self._images(X[rows]), count(self, "n_points", least=4))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        if np.ndim(X) == 3 and np.shape(X)[1:] != getattr(self, "image_shape_", np.shape(X)[1:]):
            raise ValueError(
                f"the fit's images had shape {self.image_shape_}, not {np.shape(X)[1:]}"
            )
        images, k = self._images(new_rows(self, _flat(X))), self.n_neighbors
        nearest = self._shapes.shortlist(images, max(min(self.shortlist, len(self._labels)), k))
        # No order can change the vote of a shortlist that has one class.
        is_open = np.ptp(self._labels[nearest], axis=1) > 0
        nearest[is_open] = self._shapes.rank(images[is_open], nearest[is_open]).indices
        nearest = nearest[:, :k]
        shares = votes.shares(
            nearest, "uniform", k, None if self._weight is None else self._weight[nearest]
        )
        return votes.tally(self._labels[nearest], shares, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _images(self, X: np.ndarray) -> np.ndarray:
        return X.astype(np.float32, copy=False).reshape(-1, *self.image_shape_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _flat(X: Any) -> Any:
    return np.reshape(X, (len(X), -1)) if np.ndim(X) == 3 else X
