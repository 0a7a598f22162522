"""The regions of a classifier, or of a clustering."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from jaxml.fitting.inputs import as_labels, as_numbers, column_names
from jaxml.fitting.result import Fit
from jaxml.objective import count_rows
from jaxml.plot.asking import like, predicted
from jaxml.plot.canvas import Limits, around, axes, grid, legend, name_axes

_SIZE = 256
_MOST_CLASSES = 100


def boundary(
    model: Any, X: Any, y: Any = None, *, limits: Limits | None = None, ax: Axes | None = None
) -> Axes:
    """The classes of a `Fit` or an estimator over two columns, paler where it is less sure.

    Under a loss of your own, the class is the largest output, or the sign of a single one.
    """
    rows = as_numbers("X", np.asarray(X)).astype(float)
    if rows.shape[1:] != (2,):
        raise ValueError(f"a boundary is for X with 2 columns, not shape {rows.shape}")
    labels = None if y is None else as_labels("y", y).ravel()
    count_rows(X=rows, y=labels)
    limits = around(rows, 0.1).tolist() if limits is None else limits
    points = grid(limits, _SIZE)
    chances, classes = _chances(model, like(X, points.reshape(-1, 2), model), labels)
    # Labels that the model does not know, as a clustering knows none, follow its own.
    every = list(dict.fromkeys([*classes.tolist(), *([] if labels is None else labels.tolist())]))
    if len(every) > _MOST_CLASSES:
        raise ValueError(f"a boundary is for up to {_MOST_CLASSES} classes, not {len(every)}")
    colours = colormaps["tab10" if len(every) <= 10 else "tab20"](np.arange(len(every)) % 20)
    ax = axes(ax)
    _shade(ax, points, chances, colours[: len(classes), :3])
    if labels is not None:
        style: dict[str, Any] = {"s": 14, "edgecolors": "w", "linewidths": 0.3}
        marks = {
            label: ax.scatter(*rows[is_own].T, color=colour, **style)
            for label, colour in zip(every, colours, strict=True)
            if (is_own := labels.astype(object) == label).any()
        }
        if len(marks) <= 20:  # past which the colours repeat
            legend(ax, list(marks.values()), list(marks))
    ax.set(xlim=limits[0], ylim=limits[1])
    return name_axes(ax, *(column_names(X) or ("x₁", "x₂")))


def _chances(model: Any, X: Any, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    values, classes = predicted(model, X)
    if classes is not None:
        return values, classes
    if values.shape[1] > 1:
        found, classes = values.argmax(1)[:, None], np.arange(values.shape[1])
    elif len(classes := np.unique(values)) <= _MOST_CLASSES:
        found = values
    elif labels is not None and len(classes := np.unique(labels)) == 2 and _is_own_loss(model):
        found = classes[(values > 0).astype(int)]
    else:
        raise ValueError(
            "a boundary is for a classifier, but this model predicts numbers. For a loss of your "
            "own, pass y, or write losses.Custom(fn, predict=...)"
        )
    return (found == classes).astype(float), classes


def _is_own_loss(model: Any) -> bool:
    return isinstance(model, Fit) and model.objective.loss.target == "any"


def _shade(ax: Axes, points: np.ndarray, chances: np.ndarray, colours: np.ndarray) -> None:
    count, (left, bottom), (right, top) = len(colours), points[0, 0], points[-1, -1]
    # It is white where all classes are as likely.
    sureness = (chances.max(1, keepdims=True) * count - 1) / (count - 1) if count > 1 else 1
    shades = (1 - 0.45 * sureness * (1 - chances @ colours)).reshape(_SIZE, _SIZE, 3)
    ax.imshow(shades.clip(0, 1), extent=(left, right, bottom, top), origin="lower", aspect="auto")
    for k in np.unique(chances.argmax(1))[: count - (count == 2)]:
        lead = chances[:, k] - np.delete(chances, k, axis=1).max(1, initial=0)
        if lead.min() < 0:
            ax.contour(*points.T, lead.reshape(_SIZE, _SIZE).T, [0], colors="k", linewidths=0.8)
