"""What an error rate on some rows says of the error rate on new ones."""

import math
import numbers

import scipy

from jaxml.core.settings import check_count
from jaxml.inference.intervals import check_level


def error_interval(error: float, rows: int, level: float = 0.95) -> tuple[float, float]:
    """An exact interval for the true rate, from the `error` rate on `rows` test rows that played no
    part in the fit or its selection (Clopper and Pearson, 1934).

    >>> [round(end, 4) for end in error_interval(0.02, 1000)]
    [0.0123, 0.0307]
    """
    wrong, tail = _checked(error, rows, level) * rows, (1 - level) / 2
    lower = scipy.special.betaincinv(wrong, rows - wrong + 1, tail) if wrong > 0 else 0
    upper = scipy.special.betaincinv(wrong + 1, rows - wrong, 1 - tail) if wrong < rows else 1
    return float(lower), float(upper)


def finite_class_bound(error: float, rows: int, hypotheses: int, level: float = 0.95) -> float:
    """With probability `level`, the true rate is at most error + √((ln |H| + ln 1/δ) / 2·rows),
    where δ is 1 − level, for a classifier chosen in any way from |H| `hypotheses`.

    >>> round(finite_class_bound(0.1, 1000, 2**10), 4)
    0.1705
    """
    capacity = math.log(check_count("hypotheses", hypotheses))
    error = _checked(error, rows, level)
    return min(error + math.sqrt((capacity - math.log(1 - level)) / (2 * rows)), 1.0)


def vc_bound(error: float, rows: int, dimension: int, level: float = 0.95) -> float:
    """Vapnik's bound, error + √((h·(ln(2·rows / h) + 1) + ln 4/δ) / rows), for a class of VC
    `dimension` h. Planes in d dimensions have h = d + 1.

    >>> round(vc_bound(0.1, 10_000, 10), 4)
    0.1951
    """
    error = _checked(error, rows, level)
    if check_count("dimension", dimension) >= rows:
        return 1.0
    capacity = dimension * (math.log(2 * rows / dimension) + 1)
    return min(error + math.sqrt((capacity + math.log(4 / (1 - level))) / rows), 1.0)


def _checked(error: float, rows: int, level: float) -> float:
    check_count("rows", rows)
    check_level(level)
    if not isinstance(error, numbers.Real) or not 0 <= float(error) <= 1:
        raise ValueError(f"error must be a rate from 0 to 1, not {error!r}")
    return float(error)
