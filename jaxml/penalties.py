"""Built-in penalties. A penalty is a pure function `penalty(params)`. They add with `+`.

`on=` names the leaves to act on, by any key or index along their path. Without it a penalty acts
on a bare array, or on the leaves named `weights`, `weight` or `kernel`.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.settings import check_number

__all__ = ["L2", "Penalty", "Quadratic"]

_WEIGHT_NAMES = ("weights", "weight", "kernel")
Names = str | int | Iterable[str | int] | None


class Penalty:
    """A penalty that adds to another, or to a plain function, with `+`."""

    @property
    def convex(self) -> bool:
        return True

    def __call__(self, params: PyTree) -> Array:
        raise NotImplementedError

    def __add__(self, other: Callable[[PyTree], Array]) -> "Penalty":
        return Sum(self, other) if callable(other) else NotImplemented

    __radd__ = __add__


@pytree
class Sum(Penalty):
    first: Callable[[PyTree], Array]
    second: Callable[[PyTree], Array]

    @property
    def convex(self) -> bool:
        return all(getattr(part, "convex", False) for part in (self.first, self.second))

    def __call__(self, params: PyTree) -> Array:
        return self.first(params) + self.second(params)


@pytree
class L2(Penalty):
    """½·lam·‖w‖². `lam` is a number, or an array over a leaf's first axes, such as its features.

    >>> float(L2(2.0)({"weights": jnp.array([3.0, 4.0]), "bias": 7.0}))
    25.0
    """

    lam: Any = 1.0
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        check_number(self, "lam")
        _freeze_names(self)

    def __call__(self, params: PyTree) -> Array:
        return 0.5 * _total(self._square, self, params)

    def _square(self, leaf: Array) -> Array:
        lam = jnp.asarray(self.lam, leaf.dtype)
        if lam.shape != leaf.shape[: lam.ndim]:
            raise ValueError(f"L2's lam has shape {lam.shape}, but its leaf has {leaf.shape}")
        return jnp.sum(lam.T * leaf.T * leaf.T)


@pytree
class Quadratic(Penalty):
    """½·wᵀ·matrix·w along a leaf's first axis, summed over its outputs.

    The matrix must be positive semi-definite, such as a prior's precision or a roughness penalty.
    """

    matrix: Any
    on: Names = static(default=None)

    def __post_init__(self) -> None:
        _freeze_names(self)
        if isinstance(self.matrix, jax.core.Tracer):
            return
        matrix = vars(self)["matrix"] = np.array(self.matrix, float)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Quadratic's matrix must be square, not of shape {matrix.shape}")
        if not np.isfinite(matrix).all():
            raise ValueError("Quadratic's matrix holds NaN or infinity")
        spectrum = np.linalg.eigvalsh((matrix + matrix.T) / 2)
        if spectrum[0] < -1e-6 * spectrum[-1]:
            raise ValueError(
                "Quadratic's matrix must be positive semi-definite, "
                f"but it has the eigenvalue {spectrum[0]:.3g}"
            )

    def __call__(self, params: PyTree) -> Array:
        return 0.5 * _total(self._form, self, params)

    def _form(self, leaf: Array) -> Array:
        matrix = jnp.asarray(self.matrix, leaf.dtype)
        if leaf.shape[:1] != matrix.shape[:1]:
            raise ValueError(
                f"Quadratic's matrix has shape {matrix.shape}, but its leaf has {leaf.shape}"
            )
        return jnp.sum(leaf * jnp.tensordot(matrix, leaf, 1))


def _freeze_names(penalty: L2 | Quadratic) -> None:
    if penalty.on is not None:
        names = [penalty.on] if isinstance(penalty.on, str | int) else penalty.on
        vars(penalty)["on"] = tuple(map(str, names))


def _total(term: Callable[[Array], Array], penalty: Any, params: PyTree) -> Array:
    return jnp.asarray(sum(map(term, _selected(penalty, params))))


def _selected(penalty: Any, params: PyTree) -> list[Array]:
    leaves = [
        ([jax.tree_util.keystr((key,), simple=True) for key in path], jnp.asarray(leaf))
        for path, leaf in jax.tree.leaves_with_path(params)
    ]
    if penalty.on is None:
        chosen = [leaf for path, leaf in leaves if not path or path[-1] in _WEIGHT_NAMES]
        missing = [] if chosen else _WEIGHT_NAMES
    else:
        chosen = [leaf for path, leaf in leaves if set(path) & set(penalty.on)]
        missing = [name for name in penalty.on if all(name not in path for path, _ in leaves)]
    if missing or not chosen:
        raise ValueError(
            f"{type(penalty).__name__} found no leaf named {' or '.join(missing)} among "
            f"{['.'.join(path) for path, _ in leaves]}: name its leaves with on="
        )
    return chosen
