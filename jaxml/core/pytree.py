"""Frozen values that pass through `jit`: numbers are traced, and code selects the program."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

from jaxml.core.code import Code, as_argument

PyTree = Any
T = TypeVar("T")


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field whose value selects the compiled program, such as a size."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass and a pytree.

    `jax.tree_util.register_dataclass` gives equal treedefs to classes with equal fields, so that
    `jit` can run one class's code for another. This registration keeps them apart.
    """
    cls = dataclasses.dataclass(frozen=True)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    def flatten(value: T) -> tuple[list[Any], tuple[Any, ...]]:
        children = [as_argument(getattr(value, name)) for name in traced]
        return children, tuple(getattr(value, name) for name in fixed)

    def flatten_with_keys(value: T) -> tuple[list[Any], tuple[Any, ...]]:
        children, constants = flatten(value)
        return list(zip(keys, children, strict=True)), constants

    def unflatten(constants: tuple[Any, ...], children: Any) -> T:
        value = object.__new__(cls)  # skips validation, which placeholders would fail
        children = (child.value if isinstance(child, Code) else child for child in children)
        vars(value).update(zip(fixed, constants, strict=True))
        vars(value).update(zip(traced, children, strict=True))
        return value

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls
