"""Classes within which the features are independent. Each model gives log p(x | class)."""

from typing import Any, NamedTuple

import numpy as np

from jaxml.core.storage.base import slices
from jaxml.methods.class_moments import Labelled

_BLOCK_ENTRIES = 2**17


class Moments(NamedTuple):
    """Of each class."""

    totals: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, data: Labelled) -> "Moments":
        means = data.means()
        return cls(data.totals, means, data.variances(means))

    def joined(self, other: "Moments") -> "Moments":
        totals, move = self.totals + other.totals, other.means - self.means
        share = (other.totals / np.where(totals > 0, totals, 1))[:, None]
        variances = (1 - share) * (self.variances + share * move**2) + share * other.variances
        return Moments(totals, self.means + share * move, variances)

    @property
    def overall_variances(self) -> np.ndarray:
        between = (self.means - np.average(self.means, 0, self.totals)) ** 2
        return np.average(self.variances + between, 0, self.totals)


class Normals:
    def __init__(self, means: np.ndarray, variances: np.ndarray) -> None:
        self._means, self._precisions = means[:, None], 1 / variances[..., None]
        self._constants = np.log(2 * np.pi * variances).sum(1)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        blocks = _blocks(X, self._means.size)
        squares = [(np.square(rows - self._means) @ self._precisions)[..., 0].T for rows in blocks]
        return -(np.concatenate(squares) + self._constants) / 2


class Multinomials:
    """Without the multinomial coefficient, which is the same for all classes."""

    def __init__(self, counts: np.ndarray, alpha: Any) -> None:
        self.log_chances = _log_shares(counts + alpha)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X @ self.log_chances.T


class Bernoullis:
    def __init__(self, counts: np.ndarray, totals: np.ndarray, alpha: Any) -> None:
        both = np.stack([counts + alpha, (totals[:, None] - counts).clip(0) + alpha], axis=-1)
        self.log_chances, absent = np.moveaxis(_log_shares(both), -1, 0)
        self._odds, self._all_absent = (self.log_chances - absent).T, absent.sum(1)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X @ self._odds + self._all_absent


class Categoricals:
    """`counts` has a (class, category) table for each column. The code −1 counts for no class."""

    def __init__(self, counts: list[np.ndarray], alpha: Any) -> None:
        self.log_chances = [_log_shares(table + alpha) for table in counts]
        self._table = np.vstack([np.pad(table.T, ((1, 0), (0, 0))) for table in self.log_chances])
        sizes = np.array([table.shape[1] for table in counts])
        self._starts = np.cumsum(sizes + 1) - sizes

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        blocks = _blocks(codes + self._starts, len(self._starts) * self._table.shape[1])
        return np.concatenate([self._table.take(cells.T, 0).sum(0) for cells in blocks])


def category_counts(data: Labelled, sizes: list[int]) -> list[np.ndarray]:
    """The tables of `Categoricals`, from rows of codes."""
    cells = np.ascontiguousarray(data.X.T).clip(0) * data.classes + data.labels
    tables = (
        np.bincount(c, data.weight, n * data.classes) for c, n in zip(cells, sizes, strict=True)
    )
    return [table.reshape(-1, data.classes).T.astype(float) for table in tables]


def _log_shares(counts: np.ndarray) -> np.ndarray:
    return np.log(counts / counts.sum(-1, keepdims=True))


def _blocks(X: np.ndarray, entries_a_row: int) -> list[np.ndarray]:
    return [X[part] for part in slices(len(X), _BLOCK_ENTRIES // entries_a_row)]
