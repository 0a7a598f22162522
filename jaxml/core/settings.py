"""Checks of the numbers that configure a part, made when the part is built."""

import numbers
from typing import Any

import jax
import numpy as np


def check_number(
    part: object,
    field: str,
    *,
    positive: bool = False,
    below: float = np.inf,
    at_most: float = np.inf,
) -> None:
    """Require a field to lie in [0, below), and store it as floats: 1 and 1.0 share a program."""
    given = getattr(part, field)
    if isinstance(given, jax.core.Tracer):
        return
    name = f"{type(part).__name__}'s {field}"
    value = np.asarray(given)
    if value.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {given!r}")
    if not ((value > 0 if positive else value >= 0) & (value < below) & (value <= at_most)).all():
        lower = "positive" if positive else "zero or more"
        upper = "finite" if below == np.inf else f"below {below:g}"
        upper = upper if at_most == np.inf else f"at most {at_most:g}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {given!r}")
    vars(part)[field] = value.astype(float) if value.ndim else float(value)


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Require a whole number of at least `least`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)
