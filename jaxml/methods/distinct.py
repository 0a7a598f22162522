"""The different rows of a table."""

import numpy as np


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, in their order, and each row's kind.

    >>> distinct_rows(np.array([[5.0], [0.0], [5.0], [-0.0]]))
    (array([0, 1]), array([0, 1, 0, 1]))
    """
    whole = np.ascontiguousarray(X + 0).view(np.dtype((np.void, X[0].nbytes)))[:, 0]
    _, firsts, kinds = np.unique(whole, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[kinds]
