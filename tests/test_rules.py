import csv
import datetime
import itertools
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from jaxml.estimators import AssociationRules


def by_brute_force(baskets, support, confidence):
    counts = Counter(
        frozenset(part)
        for basket in map(set, baskets)
        for size in range(1, len(basket) + 1)
        for part in itertools.combinations(basket, size)
    )
    rules = {}
    for both, count in counts.items():
        for last in both if len(both) > 1 else ():
            share, sure = Fraction(count, len(baskets)), Fraction(count, counts[both - {last}])
            if share >= Fraction(str(support)) and sure >= Fraction(str(confidence)):
                lift = sure * len(baskets) / counts[frozenset([last])]
                rules[both - {last}, last] = tuple(map(float, (share, sure, lift)))
    return rules


def found(X, *settings, **options):
    return {rule[:2]: rule[2:] for rule in AssociationRules(*settings, **options).fit(X).rules_}


@pytest.mark.parametrize("items, support", [(8, 0.07), (5, 0.14), (600, 0.01)])
def test_rules_are_exactly_those_of_brute_force(items, support):
    random = np.random.default_rng(items)
    baskets = [random.integers(items, size=random.integers(7)).tolist() for _ in range(100)]
    expected = by_brute_force(baskets, support, 0.5)
    assert expected and found(baskets, support, 0.5) == expected
    flags = np.array([[item in basket for item in range(items)] for basket in baskets])
    padded = [(*basket, None, np.nan, "") for basket in baskets]
    for X in (
        flags,
        flags.tolist(),
        pd.DataFrame(flags.astype(int)),
        scipy.sparse.csr_array(flags),
        iter(padded),
    ):
        assert found(X, support, 0.5) == expected
    improving = {
        (left, last)
        for (left, last), (_, sure, _) in expected.items()
        if not any(a < left and b == last and v[1] >= sure for (a, b), v in expected.items())
    }
    assert set(found(baskets, support, 0.5, prune=True)) == improving


def test_groceries_gives_the_published_rules_and_refuses_a_support_of_one_basket(data_dir):
    with open(data_dir / "baskets/groceries.csv", newline="") as file:
        baskets = list(csv.reader(file))
    rules = AssociationRules(0.006, 0.25).fit(baskets).rules_
    assert Counter(len(rule.antecedent) + 1 for rule in rules) == {2: 150, 3: 297, 4: 16}
    with pytest.raises(ValueError, match="raise min_support"):
        AssociationRules(1e-4, 0.25).fit(baskets)


def customers(count=6000):
    random = np.random.default_rng(0)
    age, income = random.integers(18, 70, count), random.uniform(1e4, 1e5, count)
    region = random.choice(["north", "south"], count)
    chance = np.where((age < 30) & (income > 5e4) & (region == "north"), 0.95, 0.05)
    buys = np.where(random.random(count) < chance, "yes", "no")
    return pd.DataFrame({"age": age, "income": income, "region": region, "buys": buys})


def test_a_planted_rule_comes_first_with_its_own_thresholds():
    table = customers()
    rules = AssociationRules(0.02, 0.8, consequents="buys", prune=True).fit(table).rules_
    assert str(rules[0]).startswith("age < 30 and income ≥ 50000 and region = north ⇒ buys = yes ")
    assert sum(rule.consequent.value == "yes" for rule in rules) < 5
    assert str(rules[:2]).count("\n") == 1


def test_a_tables_measures_can_be_recounted_with_missing_values():
    table = customers(500)
    table.loc[::7, "income"], table.loc[::11, "region"] = np.nan, None
    compare = {"<": pd.Series.lt, "≥": pd.Series.ge, "=": pd.Series.eq}

    def holds(*conditions):
        return np.all([compare[how](table[name], value) for name, how, value in conditions], axis=0)

    rules = found(table, 0.1, 0.7)
    assert (
        len(rules) > 50
        and found(pl.DataFrame(table.to_dict("list"), strict=False), 0.1, 0.7) == rules
    )
    for (left, last), (support, confidence, _) in list(rules.items())[::5]:
        assert len(left) <= 3 and last.column not in {condition.column for condition in left}
        assert (
            holds(*left, last).mean() == support and holds(last)[holds(*left)].mean() == confidence
        )


@pytest.mark.parametrize(
    "X, options, message",
    [
        (["milk,tea"], {}, "basket 0 is 'milk,tea'"),
        ([], {}, "no rows"),
        ([{"tea": 0}], {}, "basket 0"),
        (pd.DataFrame({"age": [1, "?"]}), {}, "mixes numbers"),
        (pd.DataFrame({"day": [datetime.date.min]}), {}, "holds times"),
        ([["a"]], {"min_support": 5}, "at most 1"),
        ([["a"]], {"consequents": ["b"]}, "consequent 'b' is no"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AssociationRules(**options).fit(X)


def test_numbers_of_any_type_get_the_same_thresholds():
    a = np.tile([4.6, 4.7, 4.8, 4.9], 25)
    b = np.where(a >= 4.7, "y", "n")
    expected = found(pd.DataFrame({"a": a, "b": b}))
    for column in (a.astype("f4"), pd.arrays.SparseArray(a), [Decimal(str(value)) for value in a]):
        assert expected and found(pd.DataFrame({"a": column, "b": b})) == expected
