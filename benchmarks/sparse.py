"""The lasso, and logistic regression with L1. Every contender returns its weights and its bias.

The logistic models have no bias, since liblinear would penalise it and celer has none.
"""

import importlib
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csc_matrix
from scipy.special import expit, xlogy

from benchmarks import data
from benchmarks.harness import Contender, Race, tolerances
from benchmarks.linear import Answer, Fitter


def objective(
    loss: str, lam: float, X: np.ndarray, y: np.ndarray, answer: Answer
) -> tuple[float, float]:
    """J in NumPy's float64, and a lower bound on it from the rescaled residuals."""
    weights, bias = (np.asarray(part, np.float64) for part in answer)
    z = X @ weights + bias
    residual = y - z - np.mean(y - z) if loss == "squared" else y - expit(z)
    residual *= min(1, lam / np.abs(X.T @ residual).max())
    if loss == "squared":
        value, bound = np.sum((y - z) ** 2) / 2, residual @ (y - residual / 2)
    else:
        chance = y - residual
        value = np.sum(np.logaddexp(0, z) - y * z)
        bound = -np.sum(xlogy(chance, chance) + xlogy(1 - chance, 1 - chance))
    return value + lam * np.abs(weights).sum(), bound


def ours(loss: str, lam: float, _: Any = None, *, tol: Any = None) -> Fitter:
    import jaxml
    from jaxml import losses, models, penalties

    is_lasso = loss == "squared"
    kind = losses.Squared() if is_lasso else losses.Logistic()
    J = jaxml.Objective(models.Linear(bias=is_lasso), kind, penalties.L1(lam))

    def fit(X, y):
        params = jaxml.fit(J, X, y, tol=tol, progress=False).params
        return params["weights"], params.get("bias", 0.0)

    return fit


def peer(path: str, options: dict[str, Any], as_sparse: bool, tol: float) -> Fitter:
    module, _, name = path.rpartition(".")
    tolerance = {"gradient_tol" if module == "glum" else "tol": tol}
    estimator = getattr(importlib.import_module(module), name)(**options, **tolerance)

    def fit(X, y):
        if path == "celer.LogisticRegression":  # it takes only float64
            X, y = np.asarray(X, float), np.asarray(y, float)
        estimator.fit(csc_matrix(X) if as_sparse else X, y)
        return np.ravel(estimator.coef_), np.squeeze(estimator.intercept_)

    return fit


def _estimators(loss: str, lam: float, X: np.ndarray) -> list[tuple[str, str, dict[str, Any]]]:
    mean, many = {"alpha": lam / len(X)}, {"max_iter": 10**5}
    glum = "glum", "glum.GeneralizedLinearRegressor"
    if loss == "squared":
        grams = [True, False] if len(X) > X.shape[1] else [False]
        return [
            *(
                ("scikit-learn", "sklearn.linear_model.Lasso", mean | many | {"precompute": g})
                for g in grams
            ),
            ("skglm", "skglm.Lasso", mean),
            ("celer", "celer.Lasso", mean),
            (*glum, mean | {"family": "normal", "l1_ratio": 1}),
        ]
    no_bias = {"fit_intercept": False}
    liblinear = {"C": 1 / lam, "l1_ratio": 1, "solver": "liblinear"}
    return [
        ("scikit-learn", "sklearn.linear_model.LogisticRegression", liblinear | no_bias | many),
        ("skglm", "skglm.SparseLogisticRegression", mean | no_bias),
        ("celer", "celer.LogisticRegression", {"C": 1 / lam}),
        (*glum, mean | no_bias | {"family": "binomial", "l1_ratio": 1}),
    ]


def race(loss: str, X: np.ndarray, y: np.ndarray, share: float) -> Race:
    """`lam` is a `share` of the least that sets all the weights to zero."""
    y, precise = y.astype(X.dtype), X.astype(np.float64)
    lam = float(share * np.abs(precise.T @ (y - (y.mean() if loss == "squared" else 0.5))).max())
    best, bound = objective(loss, lam, precise, y, ours(loss, lam, tol=1e-18)(precise, y))
    assert best - bound < 1e-8 * best, "the reference optimum is not certified"
    contenders = [Contender("jaxml", "built-in", partial(ours, loss, lam))]
    for library, path, options in _estimators(loss, lam, X):
        if library == "glum" and X.shape[1] > 10_000:  # it would form the whole Hessian
            continue
        for as_sparse in [False, True] if np.mean(X != 0) < 0.15 else [False]:
            method = path.rpartition(".")[2] + ", sparse" * as_sparse
            method += ", Gram" * options.get("precompute", False)
            prepare = partial(peer, path, options, as_sparse)
            contenders.append(Contender(library, method, prepare, tolerances, path.split(".")[0]))
    return Race(
        (X, y), contenders, lambda a: max(objective(loss, lam, precise, y, a)[0] / best - 1, 0)
    )


def lasso_mnist() -> Race:
    """Lasso, MNIST odd against even, float32, `lam` 1% of its largest"""
    X, y, _, _ = data.mnist()
    return race("squared", X, y % 2, 0.01)


def lasso_a9a() -> Race:
    """Lasso, a9a, 32,561 × 123, float64, `lam` 1% of its largest"""
    return race("squared", *data.a9a(), 0.01)


def lasso_wide() -> Race:
    """Lasso, 500 × 20,000, correlated columns, float64, `lam` 5% of its largest"""
    X, y = data.sparse_signal()
    return race("squared", X, y, 0.05)


def l1_logistic_mnist() -> Race:
    """L1 logistic, MNIST odd against even, float32, `lam` 1% of its largest"""
    X, y, _, _ = data.mnist()
    return race("logistic", X, y % 2, 0.01)


def l1_logistic_a9a() -> Race:
    """L1 logistic, a9a, float64, `lam` 1% of its largest"""
    return race("logistic", *data.a9a(), 0.01)


def l1_logistic_wide() -> Race:
    """L1 logistic, 500 × 20,000, correlated columns, float64, `lam` 5% of its largest"""
    X, y = data.sparse_signal()
    return race("logistic", X, y > 0, 0.05)


CASES = [lasso_mnist, lasso_a9a, lasso_wide, l1_logistic_mnist, l1_logistic_a9a, l1_logistic_wide]
