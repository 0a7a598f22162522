"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000), from distinct neighbours."""

from typing import NamedTuple

import numpy as np

from jaxml.methods.neighbours import Neighbours


class LocalDensities(NamedTuple):
    """Of the training rows."""

    #: The distance to the last neighbour.
    radii: np.ndarray
    #: The mean reachability distance: the inverse of a density.
    reaches: np.ndarray

    @classmethod
    def of(cls, found: Neighbours) -> "LocalDensities":
        radii = found.distances[:, -1].copy()
        return cls(radii, _reaches(radii, found))

    def factors(self, found: Neighbours) -> np.ndarray:
        """How much denser each query's neighbours lie than it does."""
        return np.mean(_reaches(self.radii, found)[:, None] / self.reaches[found.indices], axis=1)


def _reaches(radii: np.ndarray, found: Neighbours) -> np.ndarray:
    reaches = np.maximum(found.distances, radii[found.indices]).mean(1)
    return np.maximum(reaches, np.finfo(reaches.dtype).tiny ** 0.5)
