"""Choosing a penalty: leave-one-out, k-fold, paths and the evidence."""

import importlib
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks import data
from benchmarks.harness import Contender, Race, tolerances
from benchmarks.linear import Fitter


def _make(loss: str, penalty: str) -> Any:
    import jaxml

    parts = jaxml.models.Linear(), getattr(jaxml.losses, loss)()
    return lambda lam: jaxml.Objective(*parts, getattr(jaxml.penalties, penalty)(lam))


def _splits(y: np.ndarray) -> list[Any]:
    from sklearn.model_selection import StratifiedKFold

    return list(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))


def our_search(loss: str, lams: np.ndarray, cv: Any, _: Any) -> Fitter:
    import jaxml

    make = _make(loss, "L2")
    return lambda X, y: (
        jaxml.cross_validate(make, X, y, {"lam": lams}, cv=cv, progress=False).scores
    )


def ridge_cv(lams: np.ndarray, mode: str, _: Any) -> Fitter:
    from sklearn.linear_model import RidgeCV

    def fit(X, y):
        found = RidgeCV(lams, gcv_mode=mode, store_cv_results=True).fit(X, y)
        return found.cv_results_.mean(0, dtype=float).sum(0) / 2

    return fit


def _scores_race(arrays: Any, truth: np.ndarray, *contenders: Contender) -> Race:
    """Every held-out score must be right to 1e-4."""
    return Race(arrays, contenders, lambda scores: np.abs(scores / truth - 1).max(), goal=1e-4)


def ridge_loo() -> Race:
    """Ridge leave-one-out, MNIST, float32, 10 targets, 30 values, and the refit"""
    X, y, _, _ = data.mnist()
    Y, lams = np.eye(10, dtype=X.dtype)[y], np.logspace(-1, 5, 30)
    centred, targets = X - X.mean(0, dtype=float), Y - Y.mean(0, dtype=float)
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    along = centred @ axes
    squares, pulls, truth = along**2, along.T @ targets, []
    for inverse in 1 / (sizes + lams[:, None]):
        residuals = targets - along @ (inverse[:, None] * pulls)
        truth.append(
            np.mean(np.sum(residuals**2, 1) / (1 - 1 / len(X) - squares @ inverse) ** 2) / 2
        )
    return _scores_race(
        (X, Y),
        np.array(truth),
        Contender("jaxml", "cross_validate", partial(our_search, "Squared", lams, "loo")),
        *(
            Contender("scikit-learn", f"RidgeCV, {m}", partial(ridge_cv, lams, m))
            for m in ("auto", "svd")
        ),
    )


def logistic_cv(lams: np.ndarray, solver: str, jobs: int, tol: float) -> Fitter:
    from sklearn.linear_model import LogisticRegressionCV

    def fit(X, y):
        splits = _splits(y)
        found = LogisticRegressionCV(
            Cs=1 / lams,
            cv=splits,
            solver=solver,
            tol=tol,
            max_iter=10**4,
            n_jobs=jobs,
            scoring="neg_log_loss",
            l1_ratios=(0,),
            use_legacy_attributes=False,
        ).fit(X, y)
        return -np.average(found.scores_[:, 0], 0, [len(test) for _, test in splits])

    return fit


def logistic_folds() -> Race:
    """Logistic, a9a dense, float64, 5 folds × 20 values, and the refit"""
    (X, y), lams = data.a9a(), np.logspace(4, -2, 20)
    return _scores_race(
        (X, y),
        logistic_cv(lams, "newton-cholesky", 1, 1e-11)(X, y),
        Contender("jaxml", "cross_validate", partial(our_search, "Logistic", lams, 5)),
        *(
            Contender(
                "scikit-learn",
                f"LogisticRegressionCV, {solver}",
                partial(logistic_cv, lams, solver, 1),
                tolerances,
            )
            for solver in ("newton-cholesky", "lbfgs")
        ),
    )


def our_path(loss: str, lams: np.ndarray, _: Any = None, *, tol: Any = None) -> Fitter:
    import jaxml

    make = _make(loss, "L1")

    def fit(X, y):
        params = jaxml.path(make, X, y, lams, tol=tol, progress=False).params
        return params["weights"], params["bias"]

    return fit


def lasso_path(lams: np.ndarray, tol: float) -> Fitter:
    from sklearn import linear_model

    def fit(X, y):
        mean, alphas = X.mean(0), lams / len(X)
        found = linear_model.lasso_path(
            X - mean, y - y.mean(), alphas=alphas, tol=tol, max_iter=10**5
        )
        return found[1].T, y.mean() - mean @ found[1]

    return fit


def adelie(loss: str, lams: np.ndarray, threads: int, tol: float) -> Fitter:
    import adelie as ad

    def fit(X, y):
        family = ad.glm.gaussian(y) if loss == "Squared" else ad.glm.binomial(y)
        settings = {"tol": tol**2, "irls_tol": tol**2, "n_threads": threads, "progress_bar": False}
        mean_lams = (lams / len(X)).astype(X.dtype)
        found = ad.grpnet(
            np.asfortranarray(X),
            family,
            lmda_path=mean_lams,
            early_exit=False,
            adev_tol=1,
            ddev_tol=0,
            **settings,
        )
        return found.betas.toarray(), found.intercepts

    return fit


def _path_race(loss: str, X: np.ndarray, y: np.ndarray, has_lasso_path: bool = False) -> Race:
    """From the least `lam` that zeroes the weights to a thousandth of it. The worst gap counts."""
    y, precise = y.astype(X.dtype), X.astype(float)
    lams = np.abs((y - y.mean(dtype=float)) @ precise).max() * np.logspace(0, -3, 100)

    def judged(answer: Any) -> tuple[np.ndarray, np.ndarray]:
        weights, bias = (np.asarray(part, float) for part in answer)
        z = weights @ precise.T + bias[:, None]
        losses = (z - y) ** 2 / 2 if loss == "Squared" else np.logaddexp(0, z) - y * z
        slopes = z - y if loss == "Squared" else expit(z) - y
        return losses.sum(1) + lams * np.abs(weights).sum(1), slopes

    reference = our_path(loss, lams, tol=1e-13)(precise, y)
    best, slopes = judged(reference)
    pulls = np.abs(slopes @ precise + lams[:, None] * np.sign(reference[0])) / lams[:, None]
    is_optimal = np.all(pulls <= (reference[0] == 0) + 1e-3) and np.abs(slopes.sum(1)).max() < 1e-2
    assert is_optimal, "the reference optima fail the conditions of Karush, Kuhn and Tucker"
    contenders = [Contender("jaxml", "path", partial(our_path, loss, lams))]
    if has_lasso_path:
        contenders.append(
            Contender("scikit-learn", "lasso_path", partial(lasso_path, lams), tolerances)
        )
    for threads in (1, 2):
        prepare = partial(adelie, loss, lams, threads)
        contenders.append(
            Contender("adelie", f"grpnet, {threads} threads", prepare, tolerances, "adelie")
        )
    return Race(
        (X, y),
        contenders,
        lambda answer: (
            max((judged(answer)[0] / best).max() - 1, 0) if len(answer[1]) == len(lams) else 1
        ),
    )


def lasso_path_mnist() -> Race:
    """Lasso path, MNIST odd against even, float32, 100 values"""
    X, y, _, _ = data.mnist()
    return _path_race("Squared", X, y % 2, has_lasso_path=True)


def l1_logistic_path_a9a() -> Race:
    """L1 logistic path, a9a, float64, 100 values"""
    return _path_race("Logistic", *data.a9a())


def bayesian(module: str, options: dict[str, Any], _: Any) -> Fitter:
    estimator = importlib.import_module(module).BayesianRidge(**options)

    def fit(X, y):
        estimator.fit(X, y)
        return np.array([estimator.alpha_, estimator.lambda_, estimator.sigma_.trace()])

    return fit


def bayesian_ridge() -> Race:
    """Bayesian ridge, MNIST odd against even, float32; precisions and covariance to 1e-3"""
    X, y, _, _ = data.mnist()
    y = (y % 2).astype(X.dtype)
    truth = bayesian("sklearn.linear_model", {"tol": 1e-9}, None)(X.astype(float), y)
    contenders = [
        Contender(library, "BayesianRidge", partial(bayesian, module, {}))
        for library, module in [
            ("jaxml", "jaxml.estimators"),
            ("scikit-learn", "sklearn.linear_model"),
        ]
    ]
    return Race((X, y), contenders, lambda found: np.abs(found / truth - 1).max(), goal=1e-3)


CASES = [ridge_loo, logistic_folds, lasso_path_mnist, l1_logistic_path_a9a, bayesian_ridge]
