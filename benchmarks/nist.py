"""NIST's Statistical Reference Datasets: problems with certified answers. Tests use them too."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

LINEAR = {
    **{"Filip": 10, "Longley": 1, "NoInt1": 1, "NoInt2": 1, "Norris": 1, "Pontius": 2},
    **{f"Wampler{number}": 5 for number in range(1, 6)},
}  # the degree of each polynomial


def _rise(b, x, xp):
    return b[0] * (1 - xp.exp(-b[1] * x))


def _chwirut(b, x, xp):
    return xp.exp(-b[0] * x) / (b[1] + b[2] * x)


def _peaks(b, x, xp):
    peaks = (b[i] * xp.exp(-(((x - b[i + 1]) / b[i + 2]) ** 2)) for i in (2, 5))
    return b[0] * xp.exp(-b[1] * x) + sum(peaks)


def _decays(b, x, xp):
    return sum(b[i] * xp.exp(-b[i + 1] * x) for i in (0, 2, 4))


def _rational(b, x, xp):
    degree = len(b) // 2
    above = sum(b[power] * x**power for power in range(degree + 1))
    return above / (1 + sum(b[degree + power] * x**power for power in range(1, degree + 1)))


def _cycles(b, x, xp):
    angles = {1: 2 * np.pi * x / 12, 4: 2 * np.pi * x / b[3], 7: 2 * np.pi * x / b[6]}
    return b[0] + sum(b[i] * xp.cos(a) + b[i + 1] * xp.sin(a) for i, a in angles.items())


#: Each model takes its array library, as `xp`.
NONLINEAR: dict[str, Callable[[Any, Any, Any], Any]] = {
    "Bennett5": lambda b, x, xp: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _rise,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x, xp: b[0] * x ** b[1],
    "ENSO": _cycles,
    "Eckerle4": lambda b, x, xp: b[0] / b[1] * xp.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    **{f"Gauss{number}": _peaks for number in (1, 2, 3)},
    "Hahn1": _rational,
    "Kirby2": _rational,
    **{f"Lanczos{number}": _decays for number in (1, 2, 3)},
    "MGH09": lambda b, x, xp: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x, xp: b[0] * xp.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x, xp: b[0] + b[1] * xp.exp(-x * b[3]) + b[2] * xp.exp(-x * b[4]),
    "Misra1a": _rise,
    "Misra1b": lambda b, x, xp: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x, xp: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x, xp: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x, xp: b[0] - b[1] * x[..., 0] * xp.exp(-b[2] * x[..., 1]),
    "Rat42": lambda b, x, xp: b[0] / (1 + xp.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x, xp: b[0] / (1 + xp.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x, xp: b[0] - b[1] * x - xp.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": _rational,
}


class Certified(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    params: np.ndarray
    starts: np.ndarray
    stderr: np.ndarray

    def digits(self, params: Any) -> float:
        """The fewest correct digits of any parameter."""
        error = np.max(np.abs(np.asarray(params) / self.params - 1))
        return float(np.clip(-np.log10(np.nan_to_num(error, nan=1) + 1e-15), 0, 15))


def linear(folder: Path, name: str) -> Certified:
    """The parameters start with the intercept, except in the problems named NoInt."""
    path = folder / "nist-linear" / f"{name}.dat"
    table = np.loadtxt(path, skiprows=60)
    X = np.hstack([table[:, 1:] ** power for power in range(1, LINEAR[name] + 1)])
    rows = re.findall(r"^ +B\d+ +(\S+) +(\S+)", path.read_text(), re.MULTILINE)
    params, stderr = np.array(rows, float).T
    return Certified(X, table[:, 0], params, np.zeros((1, len(params))), stderr)


def nonlinear(folder: Path, name: str) -> Certified:
    path = folder / "nist-nonlinear" / f"{name}.dat"
    table = np.loadtxt(path, skiprows=60)
    rows = re.findall(r"^ +b\d+ = +(\S+) +(\S+) +(\S+) +(\S+)\s*$", path.read_text(), re.MULTILINE)
    values = np.array(rows, float).T
    y = np.log(table[:, 0]) if name == "Nelson" else table[:, 0]
    return Certified(table[:, 1:].squeeze(), y, values[2], values[:2], values[3])
