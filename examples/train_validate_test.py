"""The best of many validation scores is optimistic. These labels are noise: all err on half."""

import numpy as np

import jaxml
from jaxml import losses, penalties

random = np.random.default_rng(0)
X, y = random.normal(size=(2100, 60)), random.integers(2, size=2100)
train, validation, test = np.arange(50), np.arange(50, 100), np.arange(100, 2100)


def make(chosen):
    """Logistic regression on the columns that `chosen` marks."""
    return jaxml.Objective(lambda w, x: (x * chosen) @ w, losses.Logistic(), penalties.L2(1.0))


choices = [(random.random(60) < 0.1).astype(float) for _ in range(100)]
search = jaxml.cross_validate(
    make,
    X[:100],
    y[:100],
    grid={"chosen": choices},
    cv=[(train, validation)],
    metric="error",
    init=np.zeros(60),
)
error = np.mean(search.fit.predict(X[test]) != y[test])
lower, upper = jaxml.error_interval(error, len(test))
print(f"The best of 100 choices errs on {search.best_score:.0%} of the validation rows,")
print(f"but on {error:.0%} of the test rows: between {lower:.0%} and {upper:.0%}.")
assert search.best_score < lower < 0.5 < upper
