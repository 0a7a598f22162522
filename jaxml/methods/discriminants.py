"""Classes as Gaussians: with one covariance for all, or with one each."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from jaxml.core.memory import TooLarge, gigabytes
from jaxml.core.storage.base import slices
from jaxml.inference.gram_root import MOST_COLUMNS, gram_root
from jaxml.methods.class_moments import Labelled

#: The share of the covariance that gives way to a sphere. "auto" is Ledoit and Wolf's (2004).
Shrinkage = float | Literal["auto"] | None


class LinearDiscriminant(NamedTuple):
    #: The log posterior of each class is x·coef + intercept, up to a constant.
    coef: np.ndarray
    intercept: np.ndarray
    #: Fisher's directions, and the share of the spread between classes along each.
    directions: np.ndarray
    shares: np.ndarray


def scatter_root(data: Labelled, means: np.ndarray) -> np.ndarray:
    """R, where RᵀR is the covariance within classes. Constant columns are exactly zero."""
    X, centres = data.X, means.astype(data.X.dtype)
    root = gram_root(
        lambda part: X[part] - centres[data.labels[part]], len(X), X.shape[1], data.weight
    )
    root = root / np.sqrt(data.totals.sum())
    rounding = 32 * np.finfo(X.dtype).eps * np.abs(means[data.totals > 0]).max(0)
    return root * (np.linalg.norm(root, axis=0) > rounding)


def covariance(data: Labelled, means: np.ndarray, shrinkage: Shrinkage) -> np.ndarray:
    """Within the classes."""
    if (width := data.X.shape[1]) > MOST_COLUMNS:
        raise TooLarge(
            f"a covariance is for up to {MOST_COLUMNS:,} features, and {width:,} would need "
            f"{gigabytes(8 * width**2)}: use PCA first, or GaussianNB"
        )
    totals = data.totals
    if shrinkage == "auto" and np.count_nonzero(totals) > 1:
        parts = (
            totals[k] * covariance(data.of_class(k), means, "auto")
            for k in np.flatnonzero(totals).tolist()
        )
        return sum(parts, np.zeros((width, width))) / totals.sum()
    root = scatter_root(data, means)
    matrix, units = root.T @ root, np.ones(width)
    if shrinkage == "auto":
        units = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1)
        share = _ledoit_wolf(data, means, matrix / np.sqrt(units * units[:, None]), units)
    else:
        share = shrinkage or 0
    return (1 - share) * matrix + np.diag(share * np.mean(matrix.diagonal() / units) * units)


def _ledoit_wolf(
    data: Labelled, means: np.ndarray, correlation: np.ndarray, units: np.ndarray
) -> float:
    lengths = np.square(data.X - means[data.labels]) @ (1 / units)
    noise = (
        np.average(lengths**2, weights=data.weight) - np.sum(correlation**2)
    ) / data.totals.sum()
    distance = np.sum(correlation**2) - correlation.trace() ** 2 / len(units)
    return float(np.clip(noise / distance, 0, 1)) if distance > 0 else 0.0


def linear_discriminant(
    data: Labelled, means: np.ndarray, priors: np.ndarray, shrinkage: Shrinkage, tol: float
) -> LinearDiscriminant:
    """Directions in which the standardised rows spread less than `tol` are left out."""
    if shrinkage or len(data.X) > data.X.shape[1]:
        matrix = covariance(data, means, shrinkage)
        is_used = matrix.diagonal() > 0
        scale = matrix.diagonal()[is_used] ** -0.5
        variances, axes = np.linalg.eigh(matrix[is_used][:, is_used] * scale * scale[:, None])
    else:
        root = scatter_root(data, means)
        is_used = np.abs(root).sum(0) > 0
        scale = 1 / np.linalg.norm(root[:, is_used], axis=0)
        axes, sizes, _ = np.linalg.svd((root[:, is_used] * scale).T, full_matrices=False)
        variances = sizes**2
    is_kept = variances > max(tol**2, 1e-14)
    whitening = np.zeros((len(is_used), is_kept.sum()))
    whitening[is_used] = scale[:, None] * axes[:, is_kept] / np.sqrt(variances[is_kept])
    centres = (means - priors @ means) @ whitening
    _, between, turn = np.linalg.svd(np.sqrt(priors)[:, None] * centres, full_matrices=False)
    coef, most = centres @ whitening.T, len(means) - 1
    with np.errstate(divide="ignore"):
        intercept = np.log(priors) - np.sum(centres**2, 1) / 2 - coef @ (priors @ means)
    shares = between**2 / (between @ between or 1)
    return LinearDiscriminant(coef, intercept, whitening @ turn[:most].T, shares[:most])


class Singular(ValueError):
    """A covariance has no inverse, because of `feature`."""

    def __init__(self, feature: int, is_constant: bool) -> None:
        super().__init__(feature, is_constant)
        self.feature, self.is_constant = feature, is_constant


def inverse_root(matrix: np.ndarray, rounding: float) -> np.ndarray:
    """The upper triangular W for which W·Wᵀ is the inverse."""
    if (matrix.diagonal() <= 0).any():
        raise Singular(int(matrix.diagonal().argmin()), True)
    factor, failed_at = lapack.dpotrf(matrix)
    explained = np.flatnonzero(factor.diagonal() ** 2 <= rounding * matrix.diagonal())
    if failed_at or len(explained):
        raise Singular(int(failed_at - 1 if failed_at else explained[0]), False)
    return lapack.dtrtri(factor)[0]


def gaussian_log_densities(X: np.ndarray, means: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """For each row and class, up to a constant. `roots` come from `inverse_root`."""
    squares = np.zeros((len(X), len(means)))
    for part in slices(len(X), 2048):
        for k, (mean, root) in enumerate(zip(means.astype(X.dtype), roots, strict=True)):
            whitened = (X[part] - mean) @ root
            squares[part, k] = np.einsum("ij,ij->i", whitened, whitened)
    return np.log(roots.diagonal(0, 1, 2), dtype=float).sum(1) - squares / 2
