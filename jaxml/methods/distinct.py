"""The different rows of a table."""

import itertools

import numpy as np

from jaxml.core.storage.base import parts_of


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, in their order, and each row's kind.

    >>> distinct_rows(np.array([[5.0], [0.0], [5.0], [-0.0]]))
    (array([0, 1]), array([0, 1, 0, 1]))
    """
    words = np.ascontiguousarray(X + 0).view(f"u{X.itemsize}")  # adding 0 turns −0 into 0
    for seed in itertools.count():  # until no two different rows share a hash
        odd = np.random.default_rng(seed).integers(2**63, size=X.shape[1], dtype=np.uint64) | 1
        hashes = [(words[part] ^ words[part] >> 4 * X.itemsize) @ odd for part in parts_of(X)]
        _, firsts, kinds = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
        copies = np.flatnonzero(firsts[kinds] != np.arange(len(X)))
        if (words[copies] == words[firsts[kinds[copies]]]).all():
            break
    is_first = np.zeros(len(X), bool)
    is_first[firsts] = True
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts][kinds]
