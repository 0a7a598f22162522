"""From neighbours, nearest first, to a prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np


def shares(
    distances: np.ndarray,
    weights: str | Callable[..., Any],
    k: int,
    frequencies: np.ndarray | None = None,
) -> np.ndarray:
    """Each neighbour's share of the vote. A row of frequency 3 fills three of the k places."""
    counts = np.ones(distances.shape)
    if frequencies is not None:
        places_left = k - (frequencies.cumsum(1) - frequencies)
        counts = np.minimum(frequencies, places_left.clip(0)).astype(float)
    if callable(weights):
        counts *= weights(distances)
    elif weights == "distance":
        nearest = distances[:, :1]
        counts *= np.divide(nearest, distances, out=np.ones(distances.shape), where=distances > 0)
    elif weights != "uniform":
        raise ValueError(f'weights must be "uniform", "distance" or a function, not {weights!r}')
    totals = counts.sum(1, keepdims=True)
    if not (totals > 0).all():
        raise ValueError("weights gives no positive weight to any of a row's neighbours")
    return counts / totals


def tally(labels: np.ndarray, votes: np.ndarray, classes: int) -> np.ndarray:
    """Each class's share. A hair's difference gives a tie to the class with the nearest member.

    >>> int(tally(np.array([[1, 0]]), np.array([[0.5, 0.5]]), 2).argmax())
    1
    """
    rows, k = labels.shape
    cells = np.arange(rows)[:, None] * classes + labels
    totals = np.bincount(cells.ravel(), votes.ravel(), rows * classes)
    closeness = np.zeros(rows * classes)
    for rank in reversed(range(k)):
        closeness[cells[:, rank]] = 1 - rank / k
    nudged = (totals * (1 + 1e-11 * closeness)).reshape(rows, classes)
    return nudged / nudged.sum(1, keepdims=True)
