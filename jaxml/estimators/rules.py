"""Association rules, from baskets or from a table."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from jaxml.estimators.base import keep
from jaxml.estimators.inputs import count, number
from jaxml.estimators.item_tables import read_items
from jaxml.methods.rules.implications import find_rules
from jaxml.methods.rules.items import Condition, Items
from jaxml.methods.rules.itemsets import frequent_sets, least_count

_SHORT = 3


class AssociationRules(BaseEstimator):
    """Finds every rule `antecedent ⇒ consequent` with at least this support and confidence.

    X is a list of baskets, or a table: a data frame or an array. `consequents` lists the items, or
    the columns, that rules may conclude. `prune` drops each rule that is no more confident than one
    with fewer or wider conditions.

    >>> AssociationRules(0.5, 1.0).fit([["tea", "milk"], ["milk"]]).rules_
    tea ⇒ milk  (support 0.5, confidence 1, lift 1)
    """

    def __init__(
        self,
        min_support: float = 0.05,
        min_confidence: float = 0.8,
        *,
        max_antecedent: Any = "auto",
        consequents: Any = None,
        prune: bool = False,
        n_thresholds: int = 5,
        max_itemsets: int = 1_000_000,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        support = number(self, "min_support", positive=True, at_most=1)
        confidence, items = number(self, "min_confidence", at_most=1), self._items(X, support)
        if not (total := items.holders.shape[1]):
            raise ValueError("X has no rows")
        longest: float = np.inf
        if self.max_antecedent == "auto":
            has_limits = any(
                isinstance(name, Condition) and name.operator != "=" for name in items.names
            )
            longest = _SHORT if has_limits else np.inf
        elif self.max_antecedent is not None:
            longest = count(self, "max_antecedent")
        is_wanted = np.array([self._may_conclude(name) for name in items.names], bool)
        for wanted in self._consequents or ():
            if not any(_is_named(item, wanted) for item in items.names):
                raise ValueError(
                    f"the consequent {wanted!r} is no frequent item, and no column of X"
                )
        limit = count(self, "max_itemsets")
        levels = frequent_sets(items, least_count(support, total), longest + 1, limit)
        self.rules_ = find_rules(items, levels, confidence, is_wanted, bool(self.prune), limit)
        return self

    @property
    def _consequents(self) -> Any:
        is_one = np.isscalar(self.consequents) or isinstance(self.consequents, Condition)
        return [self.consequents] if is_one else self.consequents

    def _may_conclude(self, item: Any) -> bool:
        return self.consequents is None or any(_is_named(item, name) for name in self._consequents)

    def _items(self, X: Any, support: float) -> Items:
        if isinstance(table := read_items(X), Items):
            return table
        targets = [
            column
            for column in table
            if any(
                self._may_conclude(Condition(column.name, "=", value))
                for value in column.categories or ()
            )
        ]
        least = least_count(support, len(table[0].values))
        return Items.of_table(table, targets, count(self, "n_thresholds"), least)


def _is_named(item: Any, name: Any) -> bool:
    return name in ((item, item.column, str(item)) if isinstance(item, Condition) else (item,))
