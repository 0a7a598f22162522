"""y, checked and encoded as its loss requires."""

from typing import Any, NamedTuple

import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.fitting.inputs import as_finite, as_labels, as_numbers, read_tree, require
from jaxml.losses import Loss


class Targets(NamedTuple):
    y: PyTree
    #: The labels, in the order of the outputs; None without a classification loss.
    classes: np.ndarray | None
    #: The shape of output that a built-in model should have; None where it is x's.
    outputs: tuple[int, ...] | None


def read_targets(
    loss: Loss,
    y: Any,
    weight: np.ndarray | None,
    dtype: np.dtype,
    classes: np.ndarray | None = None,
) -> Targets:
    """With `classes`, labels are encoded as they were in an earlier y."""
    if y is None:
        return Targets(None, None, None)
    if loss.target == "any":
        y = read_tree("y", y, dtype)
        return Targets(y, None, y.shape[1:] if isinstance(y, np.ndarray) else ())
    if loss.target in ("real", "count"):
        y = as_finite("y", as_numbers("y", y), dtype)
        if loss.target == "count":
            require("y", y, y >= 0, "counts cannot be negative")
        return Targets(y, None, (y[0].size,) if y.ndim > 1 and len(y) else ())
    labels = as_labels("y", y)
    if labels.ndim == 2 and labels.shape[1] > 1 and loss.target == "class":
        shares = as_finite("y", as_numbers("y", labels), dtype)
        require("y", shares, shares >= 0, "the weights of classes cannot be negative")
        return Targets(shares, np.arange(shares.shape[1]), shares.shape[1:])
    if labels.shape[1:] not in ((), (1,)) or not labels.size:
        raise ValueError(f"y needs one label a row, and at least one row, not shape {labels.shape}")
    if classes is not None:
        is_class = labels.reshape(-1, 1) == classes
        require("y", labels.ravel(), is_class.any(1), f"labels must be among {classes}")
        return Targets(is_class.argmax(1).astype(np.int32), classes, None)
    return _encode(loss, labels.ravel(), weight)


def _encode(loss: Loss, labels: np.ndarray, weight: np.ndarray | None) -> Targets:
    name = type(loss).__name__
    # A class that only rows of weight 0 have is no class, as it would not be without those rows.
    has_weights = weight is not None and weight.shape == labels.shape
    try:
        classes = _distinct(labels[weight > 0] if weight is not None and has_weights else labels)
    except TypeError:
        raise TypeError("y mixes labels of different types, such as numbers and text") from None
    if len(classes) < 2:
        raise ValueError(f"{name} needs at least two classes, but y has only one class: {classes}")
    if len(classes) > 2 and labels.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(f"{name} needs class labels, but y is continuous: use Squared or Huber")
    if len(classes) > 2 and loss.target == "binary":
        raise ValueError(f"{name} needs two classes, but y has {len(classes)}: use Softmax")
    if len(classes) == 2:
        index = (labels == classes[1]).astype(np.int32)
        return Targets(index, classes, (2,) if loss.target == "class" else ())
    index = np.minimum(np.searchsorted(classes, labels), len(classes) - 1).astype(np.int32)
    return Targets(index, classes, (len(classes),))


def _distinct(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "biuf":  # two classes, the usual case, need no sorting
        low, high = labels.min(), labels.max()
        if low < high and ((labels == low) | (labels == high)).all():
            return np.array([low, high])
    return np.unique(labels)
