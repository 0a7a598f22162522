"""Many small images as one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxml.core.settings import check_count
from jaxml.fitting.inputs import as_numbers
from jaxml.plot.canvas import axes, plain

_MOST_IMAGES = 2500


def images(
    pictures: Any,
    titles: Sequence[Any] | None = None,
    *,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A grid of (image, row, column), with or without colours; or of a row for each square image.

    They share one scale. Where they have both signs, as weights do, red is positive, or with
    colours, grey is zero.
    """
    pictures = _read(as_numbers("pictures", np.asarray(pictures)).astype(float))
    count, height, width = pictures.shape[:3]
    if titles is not None and len(titles) != count:
        raise ValueError(f"there are {count} pictures, but {len(titles)} titles")
    if columns is None:
        columns = count if count <= 10 else math.ceil(math.sqrt(2 * count))
    gap = max(width // 14, 1)
    top = max(height // 14, 1) if titles is None else min(height // 3 + 2, 30)
    size = -(-count // check_count("columns", columns)) * (height + top), columns * (width + gap)
    sheet, ax = np.full((*size, *pictures.shape[3:]), np.nan)[:, :-gap], axes(ax)
    for place, picture in enumerate(pictures):
        row, column = place // columns * (height + top) + top, place % columns * (width + gap)
        sheet[row : row + height, column : column + width] = picture
        if titles is not None:
            at, title = (column + width / 2 - 0.5, row - 0.5), plain(list(titles)[place])
            ax.text(*at, title, ha="center", va="bottom", fontsize="small")
    _show(ax, sheet)
    return ax


def _read(pictures: np.ndarray) -> np.ndarray:
    """As (image, row, column), and perhaps three colours."""
    shape = pictures.shape
    if len(shape) == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        if shape[0] == shape[1] > 1:
            raise ValueError(
                f"shape {shape} may be one image, or a row for each of {shape[0]}: "
                f"pass [image], or pictures.reshape(-1, {side}, {side})"
            )
        pictures = pictures.reshape(len(pictures), side, side)
    elif len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and shape[1] > 4):
        pictures = pictures[None]
    is_image = pictures.ndim >= 3 and pictures.shape[3:] in ((), (1,), (3,), (4,))
    if not (is_image and pictures.size and len(pictures) <= _MOST_IMAGES):
        raise ValueError(
            f"pictures must be 1 to {_MOST_IMAGES} images or square rows, not shape {shape}"
        )
    if pictures.ndim == 3:
        return pictures
    return pictures[..., 0] if pictures.shape[3] == 1 else pictures[..., :3]


def _show(ax: Axes, sheet: np.ndarray) -> None:
    known = sheet[np.isfinite(sheet)]
    low, high = known.min(initial=0), known.max(initial=0)
    most = max(high, -low) or 1
    if sheet.ndim == 2:
        is_signed = low < -0.01 * most
        ax.imshow(sheet, "RdBu_r" if is_signed else "gray_r", vmin=-most * is_signed, vmax=most)
    else:
        # A reconstruction may overshoot its range of 0 to 1, or to 255, a little.
        white = 1 if most < 2 else 255 if 32 < most < 512 else most
        shades = (1 + sheet / most) / 2 if low < -0.3 * most else sheet / white
        ax.imshow(np.nan_to_num(shades, nan=1).clip(0, 1))
    ax.set_axis_off()
