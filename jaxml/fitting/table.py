"""Summaries as text: facts about a fit, and a table of its coefficients."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxml.core.leaves import paths
from jaxml.core.packing import pack
from jaxml.core.pytree import PyTree
from jaxml.core.tracing import reads_leaf
from jaxml.objective import Objective


def coefficient_names(
    J: Objective, params: PyTree, x: PyTree, columns: tuple[Any, ...] | None, count: int
) -> list[str]:
    """The names of the first `count` parameters. One that multiplies a column is named after it."""
    column_of: dict[float, int] = {}
    slopes = params
    if columns is not None and getattr(x, "dtype", np.dtype(int)).kind == "f":
        probe = (0.61 + np.arange(len(columns)) / (3 * len(columns))).astype(x.dtype)
        column_of = {value: column for column, value in enumerate(probe.tolist())}
        slopes = jax.grad(lambda p: pack(J.output(p, probe)).sum())(params)
    names: list[str] = []
    for path, leaf in zip(paths(params), map(np.asarray, jax.tree.leaves(slopes)), strict=True):
        for _, index in zip(range(count - len(names)), np.ndindex(leaf.shape), strict=False):
            keys, column = list(map(str, index)), column_of.get(leaf[index].item())
            if columns is not None and column is not None:
                places = list(zip(index, leaf.shape, strict=True))
                own = (column, len(columns))
                axis = places.index(own) if own in places else len(keys)
                keys[axis : axis + 1] = [str(columns[column])]
            names.append((".".join(path) or "params") + (f"[{', '.join(keys)}]" if keys else ""))
    return names


def penalised_leaves(J: Objective, params: PyTree) -> list[str]:
    """The leaves that the penalty reads."""
    named = enumerate(".".join(path) or "params" for path in paths(params))
    return [name for place, name in named if reads_leaf(J.penalty_at, params, place)]


def render(facts: Mapping[str, str], names: Sequence[str], columns: Mapping[str, Any]) -> str:
    """The facts, and below them a line for each name. Columns may run on past the names."""
    width = max(map(len, facts))
    lines = [f"{name:<{width}}  {fact}" for name, fact in facts.items()]
    width = max(map(len, names))
    lines += ["", " " * width + "".join(f"{title:>13}" for title in columns)]
    for name, *cells in zip(names, *columns.values(), strict=False):
        lines.append(f"{name:<{width}}" + "".join(f"{cell:>13.5g}" for cell in cells))
    if rest := len(next(iter(columns.values()))) - len(names):
        lines.append(f"and {rest:,} more")
    return "\n".join(lines)
