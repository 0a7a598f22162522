"""Lossy compression: each row, or each piece of it, as the number of its nearest k-means centre."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jaxml.estimators.base import keep
from jaxml.estimators.clusters import KMeans
from jaxml.estimators.inputs import count, generator, new_rows, unlabelled_rows
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.inputs import require
from jaxml.methods.kmeans import nearest_centres


class ProductQuantizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Cuts rows into `n_subvectors` runs of columns, each with its own codebook of `n_codes`
    (Jégou, Douze and Schmid, 2011).

    `rate_` is the bits that a row takes, and `distortion_` the mean squared distance of a training
    row from its decoded self.
    """

    def __init__(
        self,
        n_subvectors: int = 8,
        n_codes: int = 256,
        *,
        max_iter: int = 50,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, weight = unlabelled_rows(self, X, sample_weight)
        if count(self, "n_subvectors") > X.shape[1]:
            raise ValueError(
                f"n_subvectors={self.n_subvectors} is more than n_features = {X.shape[1]}"
            )
        if count(self, "n_codes") > len(X):
            raise ValueError(f"n_codes={self.n_codes} is more than n_samples = {len(X)}")
        pieces = np.array_split(X, self.n_subvectors, axis=1)
        seeds = (generator(self.random_state).uniform(size=len(pieces)) * 2**32).astype(int)

        def fitted(piece: np.ndarray, seed: int) -> KMeans:
            means = KMeans(self.n_codes, max_iter=self.max_iter, random_state=seed)
            return means.fit(piece, sample_weight=weight)

        # Too few distinct rows are coded without any loss. A narrow piece keeps only one core busy.
        with warnings.catch_warnings(), ThreadPoolExecutor(2) as pool:
            warnings.simplefilter("ignore", ConvergenceWarning)
            fits = list(pool.map(fitted, pieces, seeds))
        self.codebooks_ = [fit.cluster_centers_ for fit in fits]
        self.n_iter_, inertia = max(fit.n_iter_ for fit in fits), sum(fit.inertia_ for fit in fits)
        self.distortion_ = inertia / float(len(X) if weight is None else weight.sum())
        self.rate_ = self.n_subvectors * float(np.log2(self.n_codes))
        self._n_features_out = self.n_subvectors
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A column of codes for each piece, in the smallest unsigned integers that hold them."""
        return self._codes(new_rows(self, X))

    def inverse_transform(self, codes: Any) -> np.ndarray:
        check_is_fitted(self)
        codes, size = np.asarray(codes), len(self.codebooks_[0])
        if (
            codes.ndim != 2
            or codes.shape[1] != len(self.codebooks_)
            or codes.dtype.kind not in "iu"
        ):
            raise ValueError(
                f"the codes must be integers, {len(self.codebooks_)} a row, not {codes.dtype} in "
                f"shape {codes.shape}"
            )
        require("codes", codes, (codes >= 0) & (codes < size), f"codes run from 0 to {size - 1}")
        return np.hstack([book[own] for book, own in zip(self.codebooks_, codes.T, strict=True)])

    def encode(self, X: Any) -> np.ndarray:
        return self._codes(new_rows(self, X))

    def decode(self, codes: Any) -> np.ndarray:
        return self.inverse_transform(codes)

    def distortion(self, X: Any) -> float:
        """The mean squared distance of these rows from their decoded selves."""
        X = new_rows(self, X)
        return float(
            np.square(X - self.inverse_transform(self._codes(X))).sum(dtype=float) / len(X)
        )

    def _codes(self, X: np.ndarray) -> np.ndarray:
        pieces = np.array_split(X, len(self.codebooks_), axis=1)
        codes = np.column_stack(list(map(nearest_centres, pieces, self.codebooks_)))
        return codes.astype(np.min_scalar_type(len(self.codebooks_[0]) - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class VectorQuantizer(ProductQuantizer):
    """One code for each whole row, from a `codebook_` of `n_codes`.

    >>> quantizer = VectorQuantizer(2, random_state=0).fit([[0.0], [2.0], [10.0]])
    >>> quantizer.decode(quantizer.encode([[3.0]])), quantizer.rate_
    (array([[1.]]), 1.0)
    """

    n_subvectors = 1

    def __init__(self, n_codes: int = 256, *, max_iter: int = 50, random_state: Any = None) -> None:
        keep(self, locals())

    @property
    def codebook_(self) -> np.ndarray:
        return self.codebooks_[0]

    def encode(self, X: Any) -> np.ndarray:
        return super().encode(X)[:, 0]

    def decode(self, codes: Any) -> np.ndarray:
        """Codes in any shape gain an axis for the columns."""
        rows = super().decode(np.reshape(codes, (-1, 1)))
        return rows.reshape(*np.shape(codes), self.n_features_in_)
