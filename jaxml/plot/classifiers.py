"""What a classifier has learned."""

import math
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from jaxml.fitting.inputs import as_labels, as_numbers, column_names
from jaxml.plot.canvas import Limits, around, axes, grid, legend, name_axes, plain

_SIZE = 256
_MOST_IMAGES = 2500


def boundary(
    model: Any, X: Any, y: Any = None, *, limits: Limits | None = None, ax: Axes | None = None
) -> Axes:
    """The classes of a `Fit` or an estimator over two columns, paler where it is less sure."""
    rows, names = as_numbers("X", X).astype(float), column_names(X)
    if rows.shape[1:] != (2,):
        raise ValueError(f"a boundary is for X with 2 columns, not shape {rows.shape}")
    limits = around(rows, 0.1).tolist() if limits is None else limits
    points = grid(limits, _SIZE)
    asked: Any = points.reshape(-1, 2)
    if names is not None:
        columns = dict(zip(names, asked.T, strict=True))
        asked = nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()
    classes, chances = _chances(model, asked)
    colours = colormaps["tab10" if len(classes) <= 10 else "tab20"](np.arange(len(classes)) % 20)
    shades = (1 - 0.45 * (1 - chances @ colours[:, :3])).reshape(_SIZE, _SIZE, 3)
    if len(classes) > 1:  # white where all are as likely
        sureness = (chances.max(1) * len(classes) - 1) / (len(classes) - 1)
        shades = 1 - (1 - shades) * sureness.reshape(_SIZE, _SIZE, 1)
    ax = axes(ax)
    ax.imshow(shades.clip(0, 1), extent=(*limits[0], *limits[1]), origin="lower", aspect="auto")  # type: ignore[arg-type]
    for k in np.unique(chances.argmax(1))[: len(classes) - (len(classes) == 2)]:
        lead = (chances[:, k] - np.delete(chances, k, axis=1).max(1, initial=0)).reshape(
            _SIZE, _SIZE
        )
        if lead.min() < 0:
            ax.contour(points[..., 0], points[..., 1], lead, [0], colors="k", linewidths=0.8)
    if y is not None:
        labels = as_labels("y", y).ravel()
        marks = [
            ax.scatter(
                rows[labels == label, 0],
                rows[labels == label, 1],
                14,
                color=colour,
                edgecolors="w",
                linewidths=0.3,
            )
            for label, colour in zip(classes, colours, strict=True)
        ]
        legend(ax, marks, list(classes))
    ax.set(xlim=limits[0], ylim=limits[1])
    return name_axes(ax, *(names or ("x₁", "x₂")))


def _chances(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes and their probabilities: 0 or 1, from a model that has none."""
    classes = getattr(model, "classes_", getattr(model, "classes", None))
    if (
        model.objective.loss.has_proba
        if hasattr(model, "objective") and hasattr(model, "params")
        else hasattr(model, "predict_proba")
    ):
        chances = np.asarray(model.predict_proba(X), float)
        return np.arange(chances.shape[1]) if classes is None else classes, chances
    labels = np.ravel(model.predict(X))
    classes = np.unique(labels) if classes is None else classes
    if len(classes) > 100:
        raise ValueError("a boundary is for a classifier, but this model predicts numbers")
    return classes, (labels[:, None] == classes).astype(float)


def images(
    pictures: Any,
    titles: Sequence[Any] | None = None,
    *,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A grid of (image, row, column), with or without colours; or of a row for each square image.

    They share one scale. Where they have both signs, as weights do, red is positive.
    """
    pictures = as_numbers("pictures", pictures)
    if pictures.ndim == 2 and (side := math.isqrt(pictures.shape[1])) ** 2 == pictures.shape[1]:
        pictures = pictures.reshape(len(pictures), side, side)
    if (
        pictures.ndim < 3
        or pictures.shape[3:] not in ((), (3,))
        or not 0 < len(pictures) <= _MOST_IMAGES
    ):
        raise ValueError(
            f"pictures must be 1 to {_MOST_IMAGES} images or square rows, not shape "
            f"{pictures.shape}"
        )
    if titles is not None and len(titles) != len(pictures):
        raise ValueError(f"there are {len(pictures)} pictures, but {len(titles)} titles")
    count, height, width = pictures.shape[:3]
    columns = columns or (count if count <= 10 else math.ceil(math.sqrt(2 * count)))
    gap = max(width // 14, 1)
    top = max(height // 14, 1) if titles is None else max(min(height // 3, 30), 1)
    size = -(-count // columns) * (height + top), columns * (width + gap) - gap
    sheet, ax = np.full((*size, *pictures.shape[3:]), np.nan), axes(ax)
    for place, picture in enumerate(pictures):
        row, column = place // columns * (height + top) + top, place % columns * (width + gap)
        sheet[row : row + height, column : column + width] = picture
        if titles is not None:
            ax.text(
                column + width / 2 - 0.5,
                row - 0.5,
                plain(list(titles)[place]),
                ha="center",
                va="bottom",
                fontsize="small",
            )
    most = float(np.abs(pictures.astype(float)).max()) or 1
    if sheet.ndim == 3:
        ax.imshow(np.nan_to_num(sheet / (255 if most > 1 else 1), nan=1).clip(0, 1))
    elif pictures.min() < -0.01 * most:
        ax.imshow(sheet, "RdBu_r", vmin=-most, vmax=most)
    else:
        ax.imshow(sheet, "gray_r", vmin=0, vmax=most)
    ax.set_axis_off()
    return ax
