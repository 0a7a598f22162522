"""Association rules, from baskets or from a table."""

import numbers
from typing import Any, Self

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from jaxml.estimators.base import keep
from jaxml.estimators.inputs import count, number
from jaxml.fitting.inputs import column_names, require
from jaxml.methods.rules.implications import find_rules
from jaxml.methods.rules.items import Column, Condition, Items, is_present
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
        if self.consequents is not None and not is_wanted.any():
            raise ValueError(
                f"none of the consequents {self.consequents!r} is a frequent item or a column of X"
            )
        limit = count(self, "max_itemsets")
        levels = frequent_sets(items, least_count(support, total), longest + 1, limit)
        self.rules_ = find_rules(items, levels, confidence, is_wanted, bool(self.prune), limit)
        return self

    def _may_conclude(self, item: Any) -> bool:
        given = self.consequents
        given = [given] if np.isscalar(given) else given
        return (
            given is None
            or item in given
            or (isinstance(item, Condition) and (item.column in given or str(item) in given))
        )

    def _items(self, X: Any, support: float) -> Items:
        if scipy.sparse.issparse(X):
            return Items.of_matrix(list(range(X.shape[1])), X)
        if (names := column_names(X)) is not None:
            table = [
                _series(series) for series in nw.from_native(X, eager_only=True).iter_columns()
            ]
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            names, table = tuple(range(X.shape[1])), [_column(*pair) for pair in enumerate(X.T)]
        else:
            return Items.of_baskets(X)
        if not table or not len(table[0].values):
            raise ValueError("X has no rows, or no columns")
        if all(
            column.categories is not None and set(column.categories) <= {0, 1} for column in table
        ):
            flags = [np.append(column.categories or [], 0)[column.values] != 0 for column in table]
            return Items.of_matrix(list(names), np.column_stack(flags))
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


def _series(series: Any) -> Column:
    if series.dtype.is_temporal():
        raise TypeError(f"column {series.name!r} holds times: make numbers or categories of them")
    if series.dtype.is_numeric():
        return _column(series.name, series.cast(nw.Float64).to_numpy())
    return (
        _categorical(series.name, series.to_list())
        if series.dtype != nw.Object
        else _column(series.name, series.to_numpy())
    )


def _column(name: Any, values: np.ndarray) -> Column:
    """Numbers with more than two values get thresholds. Anything else is categories."""
    if values.dtype.kind == "O":
        present = [value if is_present(value) else np.nan for value in values]
        if all(
            isinstance(value, numbers.Real) and not isinstance(value, bool) for value in present
        ):
            values = np.array(present, float)
    if values.dtype.kind not in "iuf":
        return _categorical(name, values.tolist())
    values = values.astype(float)
    require(f"column {name!r}", values, ~np.isinf(values), "values must be finite")
    if len(distinct := np.unique(values[~np.isnan(values)])) > 2:
        return Column(name, values, None)
    return Column(
        name, np.where(np.isnan(values), -1, np.searchsorted(distinct, values)), distinct.tolist()
    )


def _categorical(name: Any, values: list[Any]) -> Column:
    categories = sorted(filter(is_present, set(values)), key=str)
    codes = {category: code for code, category in enumerate(categories)}
    return Column(name, np.array([codes.get(value, -1) for value in values], int), categories)
