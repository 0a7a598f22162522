"""Sums, means and variances of the rows of each class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from jaxml.core.storage.base import slices

_BLOCK_ENTRIES = 2**18


class Labelled(NamedTuple):
    """Rows, with the index of each one's class."""

    X: np.ndarray
    labels: np.ndarray
    weight: np.ndarray | None
    classes: int

    @classmethod
    def one_class(cls, X: np.ndarray, weight: np.ndarray | None) -> "Labelled":
        return cls(X, np.zeros(len(X), int), weight, 1)

    @property
    def totals(self) -> np.ndarray:
        return np.bincount(self.labels, self.weight, self.classes).astype(float)

    def sums(
        self, function: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Of the rows, or if they are dense, of `function(rows, labels)`."""
        if issparse(self.X):
            count = len(self.labels)
            weight = np.ones(count) if self.weight is None else self.weight.astype(float)
            members = csr_array((weight, (self.labels, np.arange(count))), (self.classes, count))
            return (members @ self.X).toarray()
        sums = np.zeros((self.classes, self.X.shape[1]))
        for part in slices(len(self.X), _BLOCK_ENTRIES // max(sums.shape)):
            rows, labels = self.X[part], self.labels[part]
            members = np.zeros((self.classes, len(rows)), self.X.dtype)
            members[labels, np.arange(len(rows))] = 1 if self.weight is None else self.weight[part]
            sums += members @ (rows if function is None else function(rows, labels))
        return sums

    def means(self) -> np.ndarray:
        return self.sums() / np.maximum(self.totals, np.finfo(float).tiny)[:, None]

    def variances(self, means: np.ndarray) -> np.ndarray:
        centres = means.astype(self.X.dtype)
        squares = self.sums(lambda rows, labels: np.square(rows - centres[labels]))
        return squares / np.maximum(self.totals, np.finfo(float).tiny)[:, None]

    def of_class(self, label: int) -> "Labelled":
        rows = np.flatnonzero(self.labels == label)
        weight = None if self.weight is None else self.weight[rows]
        return Labelled(self.X[rows], self.labels[rows], weight, self.classes)
