"""Baskets and tables as numbered items, each with the rows that hold it."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxml.fitting.inputs import is_present
from jaxml.methods.rules.thresholds import thresholds


class Condition(NamedTuple):
    """An item of a table: `column = value`, `column < value` or `column ≥ value`."""

    column: Hashable
    operator: str
    value: Any

    def __repr__(self) -> str:
        name = self.column if isinstance(self.column, str) else f"x{self.column}"
        value = f"{self.value:.15g}" if isinstance(self.value, float) else self.value
        return f"{name} {self.operator} {value}"


class Column(NamedTuple):
    """A table's. Numbers have NaN where they are missing, and codes of categories −1."""

    name: Hashable
    values: np.ndarray
    categories: list[Any] | None


class Items(NamedTuple):
    names: list[Any]
    #: (item, row)
    holders: Any
    #: Items of one column never stand on both sides of a rule. A basket's are all apart.
    columns: np.ndarray
    #: Nor do two of one kind stand in a set, such as two upper limits of a column.
    kinds: np.ndarray
    #: The item with the next wider limit, or −1.
    looser: np.ndarray

    @classmethod
    def of_matrix(cls, names: list[Any], matrix: Any) -> "Items":
        """From (row, item), where any entry but 0 is presence."""
        apart, holders = np.arange(len(names)), scipy.sparse.csr_array(matrix.T != 0)
        return cls(names, holders, apart, apart, np.full(len(names), -1))

    @classmethod
    def of_baskets(cls, baskets: Iterable[Iterable[Any]]) -> "Items":
        numbers: dict[Any, int] = {}
        entries, ends = [], [0]
        for row, basket in enumerate(baskets):
            if isinstance(basket, str | bytes | Mapping) or not np.iterable(basket):
                raise TypeError(f"a basket is a list of items, but basket {row} is {basket!r}")
            entries += [numbers.setdefault(item, len(numbers)) for item in basket]
            ends.append(len(entries))
        shape = len(ends) - 1, len(numbers)
        matrix = scipy.sparse.csr_array((np.ones(len(entries), bool), entries, ends), shape)
        names = sorted(filter(is_item, numbers), key=str)  # so that the baskets' order is no matter
        return cls.of_matrix(names, matrix[:, np.array([numbers[name] for name in names], int)])

    @classmethod
    def of_table(cls, table: list[Column], targets: list[Column], most: int, least: int) -> "Items":
        """Numbers get up to `most` thresholds, where they best tell the `targets` apart. Items of
        fewer than `least` rows are left out."""
        names: list[Any] = []
        rows, columns, kinds, looser = [], [], [], []
        for number, (name, values, categories) in enumerate(table):
            if categories is None:
                others = [target.values for target in targets if target.name != name]
                cuts = thresholds(values, others, most, least)
                groups = [
                    [(Condition(name, "<", cut), values < cut) for cut in reversed(cuts)],
                    [(Condition(name, "≥", cut), values >= cut) for cut in cuts],
                ]
            else:
                common = np.flatnonzero(np.bincount(values + 1)[1:] >= least)
                groups = [[(Condition(name, "=", categories[c]), values == c) for c in common]]
            for side, group in enumerate(groups):
                for place, (condition, holds) in enumerate(group):
                    looser.append(len(names) - 1 if place and categories is None else -1)
                    names.append(condition)
                    rows.append(np.flatnonzero(holds).astype(np.int32))
                    columns.append(number)
                    kinds.append(2 * number + side)
        ends = np.cumsum([0, *map(len, rows)])
        entries = np.ones(ends[-1], bool), np.concatenate([np.zeros(0, np.int32), *rows]), ends
        holders = scipy.sparse.csr_array(entries, (len(names), len(table[0].values)))
        return cls(names, holders, *(np.array(part, int) for part in (columns, kinds, looser)))


def is_item(value: Any) -> bool:
    """None, NaN and empty text pad baskets to one length."""
    return is_present(value) and value != ""
