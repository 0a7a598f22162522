"""Estimates with their uncertainty."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy

from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.core.settings import check_count


class Interval(NamedTuple):
    """Each field is shaped like what is estimated."""

    estimate: PyTree
    stderr: PyTree
    lower: PyTree
    upper: PyTree


@dataclass(frozen=True, eq=False)
class Prediction:
    """A predictive distribution for each row."""

    #: The mean of y, or the probability of each class, averaged over the parameters.
    mean: Any
    #: The spread of that mean, which comes from the parameters alone.
    stderr: Any
    #: The spread of y if the parameters were known: the plug-in one. None where a loss has none.
    noise: Any = None
    _freedom: float = np.inf
    _is_count: bool = False

    @property
    def std(self) -> np.ndarray:
        """The spread of a new y, from the noise and the parameters together."""
        if self.noise is None:
            raise ValueError(
                "only Squared and Poisson say how y scatters around its mean: "
                "use stderr for the uncertainty of the mean"
            )
        return np.hypot(self.stderr, self.noise)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The range in which a new y falls with this probability."""
        if not self._is_count:
            reach = quantile(level, self._freedom) * self.std
            return self.mean - reach, self.mean + reach
        from scipy.stats import nbinom  # slow to import

        is_known = np.isfinite(self.stderr)
        mean, stderr = (np.asarray(part, float) for part in (self.mean, self.stderr))
        size = (mean / np.maximum(np.where(is_known, stderr, 0), 1e-5 * mean)) ** 2
        lower, upper = nbinom.interval(check_level(level), size, size / (size + mean))
        return np.where(is_known, lower, 0), np.where(is_known, upper, np.inf)


def check_level(level: float) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")
    return level


def check_function(function: Any) -> None:
    if not callable(function):
        raise TypeError(f"interval takes a function of the parameters: is {function} the level=?")


def quantile(level: float, freedom: float = np.inf) -> float:
    """The half-width of a central interval of Student's t."""
    return float(scipy.special.stdtrit(freedom, (1 + check_level(level)) / 2))


def standard_normal(key: Any, n: int, size: int, dtype: np.dtype) -> np.ndarray:
    """`n` rows of `size` draws, from a JAX key or a seed."""
    with precision(dtype):
        key = jax.random.key(int(key)) if isinstance(key, numbers.Integral) else key
        return np.asarray(jax.random.normal(key, (check_count("n", n), size), dtype))
