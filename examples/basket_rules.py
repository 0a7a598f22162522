"""What goes with what, in a month of a grocer's baskets."""

import csv
import os

from jaxml import estimators

with open(f"{os.environ['JAXML_DATA']}/baskets/groceries.csv", newline="") as file:
    baskets = list(csv.reader(file))

rules = estimators.AssociationRules(0.006, 0.25, prune=True).fit(baskets).rules_
print(rules[:10], f"\n{len(rules)} rules in all\n")

for rule in sorted(rules, key=lambda rule: -rule.lift)[:3]:
    print(
        f"{' with '.join(sorted(rule.antecedent))} makes {rule.consequent} {rule.lift:.1f} times "
        "as likely"
    )
assert min(rule.confidence for rule in rules) >= 0.25
