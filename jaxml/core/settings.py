"""Checks of the numbers that configure a part, made when the part is built."""

import numbers
from typing import Any

import jax
import numpy as np


def check_number(part: object, field: str, **limits: Any) -> None:
    """Store a field as `checked_number` gives it, unless it is traced."""
    if not isinstance(given := getattr(part, field), jax.core.Tracer):
        vars(part)[field] = checked_number(f"{type(part).__name__}'s {field}", given, **limits)


def checked_number(
    name: str, given: Any, *, positive: bool = False, below: float = np.inf, at_most: float = np.inf
) -> Any:
    """Require numbers in [0, below), and give them as floats: 1 and 1.0 share a program."""
    value = np.asarray(given)
    if value.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {given!r}")
    if not ((value > 0 if positive else value >= 0) & (value < below) & (value <= at_most)).all():
        lower = "positive" if positive else "zero or more"
        upper = "finite" if below == np.inf else f"below {below:g}"
        upper = upper if at_most == np.inf else f"at most {at_most:g}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {given!r}")
    return value.astype(float) if value.ndim else float(value)


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Require a whole number of at least `least`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)
