"""The outer search of `tune`, on the host: each of its points costs whole fits."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.packing import Packing, pack
from jaxml.fitting.inputs import as_finite, as_numbers

_STRIDE = 2.0
_REACH = 30.0


class Space(NamedTuple):
    """The hyperparameters as one vector, with the logarithms of those that stay positive."""

    packing: Packing
    is_log: np.ndarray
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, start: Any, bounds: Mapping[str, Any]) -> "Space":
        if not isinstance(start, Mapping) or not start:
            raise TypeError('tune needs a start for each hyperparameter, as in start={"lam": 1.0}')
        if unknown := set(bounds) - set(start):
            raise ValueError(f"bounds names {sorted(unknown)}, but start has {list(start)}")
        tables = {}
        for name, given in start.items():
            value = as_finite(f"start[{name!r}]", as_numbers(name, given), np.dtype(float))
            value = value.reshape(np.shape(given))
            lower, upper = bounds.get(name, (None, None))
            is_log = np.all(value > 0) and (lower is None or np.all(np.greater(lower, 0)))
            if lower is None:
                lower = value * np.exp(-_REACH) if is_log else -np.inf
            if upper is None:
                upper = value * np.exp(_REACH) if is_log else np.inf
            if not np.all((lower <= value) & (value <= upper)):
                raise ValueError(f"start[{name!r}] is {given}, outside its bounds {bounds[name]}")
            table = np.array(np.broadcast_arrays(value, lower, upper))
            tables[name] = np.full(value.shape, is_log), *(np.log(table) if is_log else table)
        columns = [{name: np.asarray(table[i]) for name, table in tables.items()} for i in range(4)]
        return cls(Packing.of(columns[0]), *map(pack, columns))

    @property
    def stride(self) -> np.ndarray:
        return _STRIDE * np.where(self.is_log, 1, np.maximum(np.abs(self.start), 1))

    @property
    def nearby(self) -> np.ndarray:
        """Another point within the bounds."""
        side = np.where(self.upper > self.start, self.upper, self.lower)
        return self.start + np.clip(side - self.start, -self.stride, self.stride) / 100

    def natural(self, vector: np.ndarray) -> np.ndarray:
        return np.exp(vector, out=vector.copy(), where=self.is_log)

    def point(self, vector: np.ndarray) -> dict[str, Any]:
        values = self.packing.unpack(self.natural(vector))
        return {name: value if value.ndim else float(value) for name, value in values.items()}


def descend(
    space: Space,
    score: Callable[[dict[str, Any]], tuple[float, dict[str, Any]]],
    max_rounds: int,
    dtype: np.dtype,
) -> tuple[np.ndarray, list[float], bool]:
    """The best vector, the scores on the way, and whether they stopped falling.

    Scores level off for very small and very large penalties, and a long step would be stranded
    there. So L-BFGS-B works within a box of a few e-folds, which moves until the optimum is inside.
    """
    from scipy.optimize import Bounds, minimize  # slow to import

    tried: dict[bytes, tuple[float, np.ndarray]] = {}

    def look(vector: np.ndarray) -> tuple[float, np.ndarray]:
        if (key := vector.tobytes()) not in tried:
            value, slopes = score(space.point(vector))
            grad = pack({name: np.asarray(slope) for name, slope in slopes.items()})
            grad = grad * np.where(space.is_log, space.natural(vector), 1)
            is_finite = np.isfinite(value + grad.sum())
            tried[key] = (value, grad) if is_finite else (np.inf, np.zeros_like(grad))
        return tried[key]

    vector, (first, grad) = space.start, look(space.start)
    if np.isinf(first):
        raise ValueError("the score or its gradient is not finite at start")
    if not grad.any():
        raise ValueError(
            "the score does not change with the hyperparameters at start, "
            "as when a penalty sets every weight to zero: start elsewhere"
        )
    value, precision = first, np.finfo(dtype).eps ** 0.5
    while len(tried) < max_rounds:
        unit = np.abs(look(vector)[1] * space.stride).max() or 1

        def scaled(at: np.ndarray, base: float = value, unit: float = unit) -> tuple[float, Any]:
            found, grad = look(at)
            return min((found - base) / unit, 1e6), grad / unit

        low = np.maximum(space.lower, vector - space.stride)
        high = np.minimum(space.upper, vector + space.stride)
        settings = {"maxfun": max_rounds - len(tried), "ftol": max(precision, 1e-6), "maxls": 8}
        negligible = 1e-4 * (first - value)  # a gain, over a whole stride
        settings["gtol"] = max(negligible / unit / space.stride.max(), 1e-5)
        end = minimize(scaled, vector, jac=True, bounds=Bounds(low, high), options=settings)
        before, vector = value, min(end.x, vector, key=lambda at: look(at)[0])
        value = look(vector)[0]
        is_stopped = ((vector <= low) & (low > space.lower)) | (
            (vector >= high) & (high < space.upper)
        )
        is_done = (end.success and not is_stopped.any()) or before - value <= 1e-4 * (first - value)
        if is_done and end.status != 1:
            return vector, [value for value, _ in tried.values()], True
    return vector, [value for value, _ in tried.values()], False
