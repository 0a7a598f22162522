"""Bases: functions `basis(x)` that turn one example into a vector of features.

Give one to `models.Linear(basis=...)`, or call it in a model of your own. Its numbers are traced,
so a new width compiles nothing, and `jaxml.tune` can follow its gradient.
"""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.memory import TooLarge
from jaxml.core.pytree import pytree, static
from jaxml.core.settings import check_count, check_number

__all__ = ["Gaussian", "Polynomial"]

_MOST_MONOMIALS = 10**6


@pytree
class Polynomial:
    """All products of up to `degree` inputs, by rising degree. `constant` puts a 1 first.

    >>> Polynomial(2)(jnp.array([2.0, 3.0])).tolist()
    [2.0, 3.0, 4.0, 6.0, 9.0]
    """

    degree: int = static()
    constant: bool = static(default=False)

    def __post_init__(self) -> None:
        vars(self)["degree"] = check_count("Polynomial's degree", self.degree, least=0)

    def __call__(self, x: Array) -> Array:
        x = _as_vector(x)
        one = jnp.ones(1, x.dtype)
        factors = self.factors(len(x))
        padded = jnp.concatenate([one, x])
        return functools.reduce(jnp.multiply, (padded[column] for column in factors.T))

    def factors(self, inputs: int) -> np.ndarray:
        """For each product, the places of its factors in (1, *x)."""
        return _monomials(inputs, self.degree)[0 if self.constant else 1 :]


@functools.lru_cache(maxsize=16)
def _monomials(inputs: int, degree: int) -> np.ndarray:
    count = math.comb(inputs + degree, degree)
    if count > _MOST_MONOMIALS:
        raise TooLarge(
            f"{inputs} inputs have {count:,} monomials up to degree {degree}, and the limit is "
            f"{_MOST_MONOMIALS:,}: lower the degree, or use a polynomial kernel"
        )
    factors = itertools.combinations_with_replacement(range(inputs + 1), degree)
    return np.array([places or (0,) for places in factors], np.int32)


@pytree
class Gaussian:
    """exp(−‖x − centre‖² / (2·width²)) for each row of `centres`.

    `width` is a number, or one for each input. `constant` puts a 1 first.

    >>> Gaussian([0.0, 1.0], width=1.0)(1.0).round(3).tolist()
    [0.607..., 1.0]
    """

    centres: Any
    width: Any = 1.0
    constant: bool = static(default=False)

    def __post_init__(self) -> None:
        check_number(self, "width", positive=True)
        if not isinstance(self.centres, jax.core.Tracer):
            centres = vars(self)["centres"] = np.array(self.centres, float)
            if not (centres.ndim and centres.size and np.isfinite(centres).all()):
                raise ValueError(f"Gaussian needs a row of finite numbers a centre: {centres}")

    def __call__(self, x: Array) -> Array:
        x = _as_vector(x)
        centres = jnp.asarray(self.centres, x.dtype).reshape(len(self.centres), -1)
        width = jnp.asarray(self.width, x.dtype)
        if centres.shape[1] != len(x) or width.shape not in ((), x.shape):
            raise ValueError(
                f"x has {len(x)} inputs, but Gaussian's centres have {centres.shape[1]}, "
                f"and its width has shape {width.shape}"
            )
        bumps = jnp.exp(-0.5 * jnp.sum(((x - centres) / width) ** 2, axis=1))
        return jnp.concatenate([jnp.ones(1, x.dtype), bumps]) if self.constant else bumps


def _as_vector(x: Any) -> Array:
    return jnp.ravel(jnp.asarray(x, jnp.result_type(x, float)))
