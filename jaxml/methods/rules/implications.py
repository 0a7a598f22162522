"""Rules from frequent sets: each item of a set, as the consequence of the others."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.memory import TooLarge
from jaxml.methods.rules.items import Items
from jaxml.methods.rules.itemsets import Level

_MOST_PRINTED = 30


class Rule(NamedTuple):
    antecedent: frozenset[Any]
    consequent: Any
    #: The share of the rows that hold both sides.
    support: float
    #: Of the rows that hold the antecedent, the share that hold the consequent.
    confidence: float
    #: The confidence over the consequent's share of all rows.
    lift: float

    def __repr__(self) -> str:
        return (
            f"{' and '.join(sorted(map(str, self.antecedent)))} ⇒ {self.consequent}  (support "
            f"{self.support:.3g}, confidence {self.confidence:.3g}, lift {self.lift:.3g})"
        )


class Rules(list[Rule]):
    """A list that prints a rule a line."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Rules(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        lines = list(map(repr, self[:_MOST_PRINTED]))
        if rest := len(self) - len(lines):
            lines.append(f"and {rest:,} more")
        return "\n".join(lines) or "no rules"


def find_rules(
    items: Items, levels: list[Level], least: float, is_wanted: np.ndarray, prune: bool, limit: int
) -> Rules:
    """Those with a confidence of at least `least`, by falling correlation between their sides."""
    antecedents: list[list[int]] = []
    parts = [np.zeros((3, 0), int)]
    for others, *numbers in _candidates(items, levels, least, is_wanted):
        if len(antecedents) + len(others) > limit:
            raise TooLarge(
                f"there are more rules than max_itemsets, {limit:,}: raise min_support or "
                "min_confidence"
            )
        antecedents += others.tolist()
        parts.append(np.array(numbers))
    last, both, before = np.hstack(parts)
    total, after = items.holders.shape[1], np.diff(items.holders.indptr)[last].astype(float)
    confidence, spread = both / before, np.sqrt(before * after * (total - before) * (total - after))
    order = np.argsort(
        (before * after - total * both) / np.where(spread > 0, spread, 1), kind="stable"
    )
    if prune:
        order = order[
            _are_improvements(items, antecedents, last.tolist(), confidence.tolist())[order]
        ]
    name = items.names.__getitem__
    sides = (
        [frozenset(map(name, antecedents[rule])) for rule in order.tolist()],
        map(name, last[order].tolist()),
    )
    measures = (
        values[order].tolist()
        for values in (both / total, confidence, both * total / (before * after))
    )
    return Rules(map(Rule._make, zip(*sides, *measures, strict=True)))


def _candidates(
    items: Items, levels: list[Level], least: float, is_wanted: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Antecedents, consequents, and the rows that hold both and that hold the antecedent."""
    for shorter, (sets, counts) in itertools.pairwise(levels):
        order = np.argsort(known := _keys(shorter.sets))
        for place, last in enumerate(sets.T):
            others = np.delete(sets, place, axis=1)
            before = shorter.counts[order[np.searchsorted(known, _keys(others), sorter=order)]]
            is_apart = (items.columns[others] != items.columns[last, None]).all(1)
            is_kept = (counts / before >= least) & is_apart & is_wanted[last]
            yield others[is_kept], last[is_kept], counts[is_kept], before[is_kept]


def _keys(sets: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(sets, np.int32).view(f"V{4 * sets.shape[1]}")[:, 0]


def _are_improvements(
    items: Items, antecedents: Iterable[list[int]], lasts: list[int], confidences: list[float]
) -> np.ndarray:
    """Whether each rule is more confident than all with fewer or wider conditions."""
    rules = list(zip(map(frozenset, antecedents), lasts, strict=True))
    own, looser = dict(zip(rules, confidences, strict=True)), items.looser.tolist()

    @functools.cache
    def best_wider(antecedent: frozenset[int], last: int) -> float:
        wider = ((antecedent - {item}) | {looser[item]} - {-1} for item in antecedent)
        return max(
            (max(own.get((one, last), -1), best_wider(one, last)) for one in wider), default=-1
        )

    return np.array([own[rule] > best_wider(*rule) for rule in rules], bool)
