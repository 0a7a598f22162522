"""Each estimator beside its scikit-learn namesake, with the same settings, warm, in one process."""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import all_estimators

from benchmarks import data
from jaxml import estimators

SMALL, LARGE = (500, 10), (100_000, 100)
_NETWORK = {"max_iter": 5, "random_state": 0}
#: The settings, and the large shape.
CASES: dict[str, tuple[dict[str, Any], tuple[int, int]]] = {
    "LinearRegression": ({}, LARGE),
    "Ridge": ({}, LARGE),
    "Lasso": ({"alpha": 0.003}, LARGE),
    "ElasticNet": ({"alpha": 0.003}, LARGE),
    "LogisticRegression": ({}, LARGE),
    "RidgeCV": ({}, LARGE),
    "LassoCV": ({}, LARGE),
    "LogisticRegressionCV": ({}, (30_000, 50)),
    "BayesianRidge": ({}, LARGE),
    "MLPClassifier": (_NETWORK, LARGE),
    "MLPRegressor": (_NETWORK, LARGE),
    "Perceptron": ({"max_iter": 10, "tol": None}, LARGE),
    "KernelRidge": ({"kernel": "rbf"}, (5000, 50)),
    "LinearDiscriminantAnalysis": ({}, LARGE),
    "QuadraticDiscriminantAnalysis": ({}, LARGE),
    "GaussianNB": ({}, LARGE),
    "BernoulliNB": ({}, LARGE),
    "MultinomialNB": ({}, LARGE),
    "CategoricalNB": ({}, LARGE),
    "KNeighborsRegressor": ({}, LARGE),
}


def seconds(job: Callable[[], Any]) -> float:
    """The median of the calls that follow the first, for a quarter of a second."""
    job()
    times: list[float] = []
    while sum(times) < 0.25:
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def problem(name: str, rows: int, columns: int, has_classes: bool) -> tuple[np.ndarray, np.ndarray]:
    X, y = data.synthetic(rows + 1000, columns, classes=3, correlation=0.8)
    if name in ("MultinomialNB", "CategoricalNB"):
        X = np.clip(X + 2, 0, 4).round()
    random = np.random.default_rng(1)
    return X, y if has_classes else X @ random.normal(size=columns) / columns**0.5 + random.normal(
        size=len(X)
    )


def measure(estimator: Any, name: str, shape: tuple[int, int]) -> list[float]:
    """Fitting and predicting 1,000 more rows; one row; batches of 50 sizes; and the score."""
    X, y = problem(name, *shape, is_classifier(estimator))
    whole = seconds(lambda: estimator.fit(X[1000:], y[1000:]).predict(X[:1000]))
    one = seconds(lambda: estimator.predict(X[:1]))
    batches = seconds(lambda: [estimator.predict(X[:size]) for size in range(2, 52)])
    return [whole, one, batches, estimator.score(X[:1000], y[:1000])]


def main() -> None:
    warnings.simplefilter("ignore")
    namesakes = dict(all_estimators())
    print("| Estimator | Small | Large | jaxml, large | One row | Batches | Scores, large |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name in sys.argv[1:] or CASES:
        settings, large = CASES[name]
        kinds = getattr(estimators, name), namesakes[name]
        small, (ours, theirs) = (
            np.array([measure(kind(**settings), name, shape) for kind in kinds])
            for shape in (SMALL, large)
        )
        whole, one, batches, _ = theirs / ours
        print(
            f"| `{name}` | {small[1, 0] / small[0, 0]:.2f} | {whole:.2f} | {1000 * ours[0]:.0f} ms "
            f"| {one:.1f} | {batches:.1f} | {ours[3]:.3f}, {theirs[3]:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
