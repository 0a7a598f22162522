"""Least squares and ridge, solved directly."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from jaxml.inference.gram_root import centred, gram_root


def least_squares(
    X: np.ndarray, Y: np.ndarray, weight: np.ndarray | None, lam: np.ndarray, bias: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (feature, output) and the biases that minimise ‖Y − XW − b‖² + lam·‖W‖², with a
    `lam` for each output. Where many weights do, these are the shortest.

    >>> X, Y = np.array([[0.0], [1.0]]), np.array([[1.0], [3.0]])
    >>> [round(part.item(), 9) for part in least_squares(X, Y, None, np.zeros(1), True)]
    [2.0, 1.0]
    """
    width, (root, centre, lengths) = X.shape[1], compressed(X, Y, weight, bias)
    weights = np.zeros((width, Y.shape[1]))
    for strength in np.unique(lam):
        targets, rounding = root[:, width:][:, lam == strength], np.finfo(X.dtype).eps
        weights[:, lam == strength] = _solve(root[:, :width], targets, strength, lengths, rounding)
    return weights, centre[width:] - centre[:width] @ weights


def compressed(
    X: np.ndarray, Y: np.ndarray, weight: np.ndarray | None, bias: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A few rows of (x, y) that give any weights the same squared error, with the best bias taken
    out; the mean of (x, y), from which that bias follows; and the length of each column of X."""

    def design(part: slice) -> np.ndarray:
        rows: Any = X[part]
        return np.hstack(
            [
                rows.toarray() if issparse(X) else rows,
                Y[part],
                np.ones((len(Y[part]), int(bias)), X.dtype),
            ]
        )

    root = gram_root(design, len(Y), X.shape[1] + Y.shape[1] + bias, weight)
    lengths = np.linalg.norm(root[:, : X.shape[1]], axis=0)
    root, centre = centred(root[:, :-1], root[:, -1]) if bias else (root, np.zeros(root.shape[1]))
    return root, centre, lengths


def _solve(
    root: np.ndarray, targets: np.ndarray, lam: float, lengths: np.ndarray, rounding: float
) -> np.ndarray:
    scale = 1 / np.sqrt(np.where(lengths > 0, lengths**2, 1) + lam)
    if lam > 1e-8 * lengths.max() ** 2:  # so that squaring leaves eight digits
        if len(root) < len(lengths) / 2:
            return root.T @ np.linalg.solve(root @ root.T + lam * np.eye(len(root)), targets)
        return np.linalg.solve(root.T @ root + lam * np.eye(len(lengths)), root.T @ targets)
    # The rank is found on columns of one length, so that it does not depend on their units.
    span, sizes, axes = np.linalg.svd(root * scale, full_matrices=False)
    rank = int(np.sum(sizes > 8 * rounding * max(sizes.max(initial=0), 1)))
    targets, sizes, axes = span[:, :rank].T @ targets, sizes[:rank, None], axes[:rank]
    if rank == len(lengths) and not lam:
        return scale[:, None] * (axes.T @ (targets / sizes))
    basis, triangle = np.linalg.qr(axes.T / scale[:, None])  # of the weights that the rows see
    if not lam:
        return basis @ np.linalg.solve(triangle.T, targets / sizes)
    turn, triangle = np.linalg.qr(np.vstack([sizes * triangle.T, lam**0.5 * np.eye(rank)]))
    return basis @ np.linalg.solve(triangle, turn[:rank].T @ targets)
