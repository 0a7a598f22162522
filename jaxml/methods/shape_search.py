"""The nearest shapes among many: a cheap shortlist, ranked again by shape contexts."""

from collections.abc import Callable

import jax
import numpy as np
from jax.tree_util import Partial

from jaxml.core.pytree import pytree, static
from jaxml.core.storage.base import slices
from jaxml.fitting.prediction import map_rows
from jaxml.methods.neighbours import Index, Neighbours
from jaxml.methods.shape_contexts import Contour, Mismatch, contour, mismatch, orientations, upright

_QUERIES_AT_ONCE = 512
#: Of the context, the appearance and the bending. They were chosen on MNIST's training digits.
_WEIGHTS = np.array([1.0, 4.0, 2.0])


class Shapes:
    """Images, each of one shape on a plain ground, as a float32 array of (image, row, column)."""

    def __init__(self, images: np.ndarray, points: int) -> None:
        self._images, self._points = _each(upright, images), points
        self._index = Index(_each(orientations, self._images))

    def shortlist(self, images: np.ndarray, length: int) -> np.ndarray:
        """For each image, the shapes whose edges are most like its own."""
        return self._index.query(_each(orientations, _each(upright, images)), length).indices

    def rank(self, images: np.ndarray, shortlist: np.ndarray) -> Neighbours:
        """The shortlists in the order of their shape distances."""
        distances = np.zeros(shortlist.shape)
        for part in slices(len(images), _QUERIES_AT_ONCE):
            distances[part] = np.tensordot(
                _WEIGHTS, self.mismatch(images[part], shortlist[part]), 1
            )
        order = np.argsort(distances, axis=1, kind="stable")
        return Neighbours(*(np.take_along_axis(a, order, 1) for a in (distances, shortlist)))

    def mismatch(self, images: np.ndarray, shortlist: np.ndarray) -> Mismatch:
        needed, places = np.unique(shortlist, return_inverse=True)
        both = np.concatenate([self._images[needed], _each(upright, images)])
        contours = map_rows(_Tracer(self._points), both, 16 * both[0].nbytes)
        queries = len(needed) + np.arange(len(images)).repeat(shortlist.shape[1])
        found = mismatch(both, contours, np.column_stack([queries, places.ravel()]))
        return Mismatch(*(part.reshape(shortlist.shape) for part in found))


@pytree
class _Tracer:
    points: int = static()

    def __call__(self, image: jax.Array) -> Contour:
        return contour(image, self.points)


def _each(function: Callable[[jax.Array], jax.Array], images: np.ndarray) -> np.ndarray:
    return map_rows(Partial(function), images, 16 * images[0].nbytes)
