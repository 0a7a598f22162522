"""Values as JSON beside a list of arrays. Only what is named here can be built from a file."""

import dataclasses
import datetime
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml import features, losses, models, penalties, solvers
from jaxml.penalties.base import Sum

_MODULES = {
    "features": features,
    "losses": losses,
    "models": models,
    "penalties": penalties,
    "solvers": solvers,
}
_NOT_PARTS = "losses.Custom", "penalties.Custom", "solvers.Optax", "solvers.Problem"
PARTS: dict[str, Any] = {"penalties.Sum": Sum} | {
    name: part
    for prefix, module in _MODULES.items()
    for own in module.__all__
    if dataclasses.is_dataclass(part := getattr(module, own))
    and isinstance(part, type)
    and (name := f"{prefix}.{own}") not in _NOT_PARTS
}
_ACTIVATIONS = "celu elu gelu identity leaky_relu relu relu6 selu sigmoid silu softplus"
FUNCTIONS = {name: getattr(jax.nn, name) for name in _ACTIVATIONS.split()} | {
    "tanh": jnp.tanh,
    "sin": jnp.sin,
}
_TIMES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date}


class Unsavable(TypeError):
    """A value is code, or of a class of the user's own."""


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON. Arrays are added to `arrays`, and stand in it by their place."""

    def each(values: Any) -> list[Any]:
        return [encode(one, arrays) for one in values]

    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": each(value.tolist())}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": len(arrays) - 1}
    if type(value) is float and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) in (list, tuple):
        return {type(value).__name__: each(value)}
    if type(value) is dict:
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, datetime.date):
        name = "datetime" if isinstance(value, datetime.datetime) else "date"
        if _TIMES[name].fromisoformat(value.isoformat()) == value:  # not with nanoseconds
            return {name: value.isoformat()}
    for name, kind in PARTS.items():
        if type(value) is kind:
            fields = [field.name for field in dataclasses.fields(kind)]
            return {
                "part": [name, {field: encode(getattr(value, field), arrays) for field in fields}]
            }
    for name, function in FUNCTIONS.items():
        if value is function:
            return {"function": name}
    raise Unsavable(f"a {type(value).__name__} cannot be saved: {value!r:.80}")


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    match tag:
        case "array":
            return arrays[body]
        case "scalar":
            return arrays[body][()]
        case "bytes":
            return bytes.fromhex(body)
        case "float":
            return float(body)
        case "datetime" | "date":
            return _TIMES[tag].fromisoformat(body)
        case "function":
            return FUNCTIONS[body]
        case "dict":
            return {decode(key, arrays): decode(one, arrays) for key, one in body}
        case "part":
            part: Any = object.__new__(PARTS[body[0]])
            vars(part).update(
                {
                    field.name: decode(body[1][field.name], arrays)
                    for field in dataclasses.fields(part)
                }
            )
            return part
    items = [decode(one, arrays) for one in body]
    if tag == "objects":
        return np.array(items, object)
    return {"list": items, "tuple": tuple(items)}[tag]
