"""The leaves of a pytree, picked by name."""

from collections.abc import Iterable

import jax

from jaxml.core.pytree import PyTree

Names = str | int | Iterable[str | int] | None
Path = tuple[str, ...]


def as_names(names: Names) -> Path | None:
    if names is None:
        return None
    return tuple(map(str, [names] if isinstance(names, str | int) else names))


def paths(tree: PyTree) -> list[Path]:
    """For each leaf, the keys, indices and attributes that lead to it."""
    return [
        tuple(jax.tree_util.keystr((key,), simple=True) for key in path)
        for path, _ in jax.tree.leaves_with_path(tree)
    ]


def named(tree: PyTree, names: Path, who: str) -> list[bool]:
    """Which leaves have one of the names on their path. "layers.0" names two keys in a row."""
    dotted = [".".join(path) for path in paths(tree)]
    found = [[f".{name}." in f".{path}." for path in dotted] for name in names]
    missing = [name for name, matches in zip(names, found, strict=True) if not any(matches)]
    if missing or not names:
        raise ValueError(f"{who} found no leaf named {' or '.join(missing)} among {dotted}")
    return [any(matches) for matches in zip(*found, strict=True)]


def spread(prefix: PyTree, tree: PyTree, who: str) -> list[PyTree]:
    """For each leaf of `tree`, the leaf of `prefix` on its path, or None where there is none."""
    targets, values = paths(tree), {}
    for path, value in zip(paths(prefix), jax.tree.leaves(prefix), strict=True):
        below = [target for target in targets if target[: len(path)] == path]
        if not below:
            raise ValueError(
                f"{who} has an entry at {'.'.join(path)}, "
                f"but the parameters are {['.'.join(target) for target in targets]}"
            )
        values.update(dict.fromkeys(below, value))
    return [values.get(target) for target in targets]
