"""Summaries, as text and HTML: facts about a fit, and a table of its coefficients."""

import html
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


class Summary(str):
    """Text that shows as itself at a prompt, and as tables in a notebook."""

    _html: str

    @classmethod
    def of(cls, text: str, *tables: Sequence[Sequence[str]]) -> "Summary":
        summary = cls(text)
        summary._html = "".join(map(_as_html, tables))
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _as_html(rows: Sequence[Sequence[str]]) -> str:
    """The classes keep notebooks from reading a user's dollar signs as a formula."""
    lines = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows)
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><tr>{"</tr><tr>".join(lines)}</tr></table>'
    )


def render(facts: Mapping[str, str], names: Sequence[str], columns: Mapping[str, Any]) -> Summary:
    """The facts, and below them a line for each name. Columns may run on past the names."""
    rows = [["", *columns]]
    rows += [
        [name, *(f"{cell:.5g}" for cell in cells)]
        for name, *cells in zip(names, *columns.values(), strict=False)
    ]
    width = max(map(len, facts))
    lines = [f"{name:<{width}}  {fact}" for name, fact in facts.items()] + [""]
    width = max(map(len, names))
    lines += [
        f"{name:<{width}}" + "".join(f"{cell:>13}" for cell in cells) for name, *cells in rows
    ]
    if rest := len(next(iter(columns.values()))) - len(names):
        lines.append(f"and {rest:,} more")
        rows.append(lines[-1:])
    return Summary.of("\n".join(lines), list(facts.items()), rows)
