"""`make(**point)` for many points, as objectives that share one compiled program.

A function that closes over a number is new at each point, and `jit` would bake the number in. So
it is replaced by one that calls `make` again within the trace, where the number is an argument.
"""

import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml.core.code import Code, accepted, functions_in
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.objective import Objective

Make = Callable[..., Any]
Point = Mapping[str, Any]
_FUNCTIONS = types.FunctionType, types.MethodType, functools.partial


@pytree
class _Remade:
    make: Make
    numbers: dict[str, Any]
    others: tuple[tuple[str, Code], ...] = static()
    place: int = static()

    def __call__(self, *args: PyTree, key: Array | None = None) -> PyTree:
        function = functions_in(self.objective())[self.place]
        return function(*args, **accepted(function, key=key))

    def objective(self) -> Objective:
        return self.make(**self.numbers, **{name: code.value for name, code in self.others})


@pytree
class Single:
    """`make(lam)`, whatever its argument is named."""

    make: Make

    def __call__(self, lam: Any) -> Objective:
        return _checked(self.make)(lam)


def always(J: Any) -> Make:
    """The `make` of an objective that has no hyperparameters."""
    if not isinstance(J, Objective):
        raise TypeError(f"J must be a jaxml.Objective, not {type(J).__name__}")
    return lambda: J


def _checked(make: Make) -> Make:
    if isinstance(make, Objective) or not callable(make):
        raise TypeError(
            "make must be a function from hyperparameters to an Objective, "
            "as in lambda lam: jaxml.Objective(model, loss, penalties.L2(lam))"
        )
    return make


def made(make: Make, point: Point) -> Objective:
    J = _checked(make)(**point)
    if not isinstance(J, Objective):
        raise TypeError(f"make must return a jaxml.Objective, not {type(J).__name__}")
    return J


def with_traced_numbers(make: Make, point: Point) -> Objective:
    """The objective at `point`. Floats are traced, and all other values select the program."""
    J = made(make, point)
    functions = functions_in(J)
    if not functions:
        return J
    numbers = {name: value for name, value in point.items() if is_number(value)}
    others = tuple((name, Code(value)) for name, value in point.items() if name not in numbers)
    again = functions_in(made(make, point))
    nodes, treedef = jax.tree.flatten(J, is_leaf=lambda node: isinstance(node, Code))
    places = [place for place, node in enumerate(nodes) if isinstance(node, Code)]
    for place, (one, other) in enumerate(zip(functions, again, strict=True)):
        if isinstance(one, _FUNCTIONS) and one != other:
            nodes[places[place]] = remade = _Remade(make, numbers, others, place)
            jax.eval_shape(_try_out, remade)
    return jax.tree.unflatten(treedef, nodes)


def _try_out(remade: _Remade) -> None:
    remade.objective()


def is_number(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
