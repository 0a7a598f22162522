"""Users' functions as arguments of `jit`, and the outside values that they read."""

import dis
import functools
import inspect
import types
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import numpy as np

_LIBRARIES = ("jax", "jaxlib", "jaxml", "numpy", "optax")
_PLAIN = (int, float, str, np.generic, types.NoneType)
_DEEPEST = 8
_WIDEST = 256


@jax.tree_util.register_static
class Code:
    """A function or a solver that is no pytree, as part of a compiled program's key."""

    def __init__(self, value: Any) -> None:
        self.value = value
        try:
            self._hash, self._key = hash(value), (type(value), value)
        except TypeError:
            self._hash, self._key = id(value), (type(value), id(value))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self._key == other._key

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return Code, (self.value,)


def as_argument(value: Any) -> Any:
    """Wrap a user's function or solver so that `jit` takes it. Data and pytrees pass through."""
    is_code = callable(value) or hasattr(value, "step")
    return Code(value) if is_code and jax.tree_util.all_leaves([value]) else value


def accepted(function: Any, **options: Any) -> dict[str, Any]:
    """Those of the options that a function has arguments for."""
    try:
        names = inspect.signature(function).parameters
    except ValueError:  # a function written in C
        return {}
    return {name: value for name, value in options.items() if name in names}


def functions_in(tree: Any) -> list[Any]:
    """The users' functions within a pytree."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Code))
    return [node.value for node in nodes if isinstance(node, Code)]


def captured(functions: list[Any]) -> dict[Hashable, Hashable]:
    """The values that functions read from closures, globals and attributes, by their path.

    `jit` bakes these in. When one changes, as a global `lam` does in a loop, the program is stale.
    """
    return dict(_walk(functions, (), (), {}))


def version_of(tree: Any) -> Hashable:
    """What the users' functions in a pytree read, as part of a compiled program's key."""
    return tuple(captured(functions_in(as_argument(tree))).items())


def _walk(
    value: Any, path: tuple[Any, ...], attributes: tuple[str, ...], seen: dict[int, Any]
) -> Iterator[tuple[Hashable, Hashable]]:
    if isinstance(value, _PLAIN):
        yield path, repr(value)
    elif isinstance(value, np.ndarray):
        step = max(value.size // 2**16, 1)  # a sample stands for a large array
        yield path, (value.shape, hash(value.flat[::step].tobytes()))
    else:
        yield path, len(value) if isinstance(value, dict | list | tuple) else Code(value)
        if id(value) not in seen and len(path) < _DEEPEST:
            seen[id(value)] = value
            if isinstance(value, types.FunctionType):
                attributes = _names(value.__code__)[1]
            for _, (key, part) in zip(range(_WIDEST), _parts(value, attributes), strict=False):
                yield from _walk(part, (*path, key), attributes, seen)


def _parts(value: Any, attributes: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
    home = value.__name__ if isinstance(value, types.ModuleType) else type(value).__module__
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
    elif isinstance(value, functools.partial):
        yield from enumerate((value.func, value.args, value.keywords))
    elif isinstance(value, types.MethodType):
        yield from enumerate((value.__func__, value.__self__))
    elif isinstance(value, types.FunctionType):
        if str(value.__module__).partition(".")[0] not in _LIBRARIES:
            yield from enumerate(cell.cell_contents for cell in value.__closure__ or ())
            yield from ((name, value.__globals__.get(name)) for name in _names(value.__code__)[0])
    elif home.partition(".")[0] not in _LIBRARIES:
        own = getattr(value, "__dict__", {})
        named = attributes if isinstance(value, types.ModuleType | type) else own
        yield from ((name, own[name]) for name in named if name in own and name[0] != "_")
        yield "()", vars(type(value)).get("__call__")


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that a function loads, and every name in it, its inner functions included."""
    loaded = [op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"]
    every = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            loaded += _names(constant)[0]
            every += _names(constant)[1]
    return tuple(dict.fromkeys(loaded)), tuple(dict.fromkeys(every))
