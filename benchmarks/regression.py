"""Poisson, Huber and quantile regression, 100,000 × 50, with no penalty."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import Contender, Race, tolerances
from benchmarks.linear import Answer, Fitter
from benchmarks.sparse import peer

_MANY = {"alpha": 0, "max_iter": 10**4}


def row_losses(loss: str, setting: float, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's loss and its slope. The setting is Huber's delta, or the quantile."""
    if loss == "Poisson":
        return np.exp(z) - y * z, np.exp(z) - y
    if loss == "Huber":
        slope = np.clip(z - y, -setting, setting)
        return slope * (z - y - slope / 2), slope
    slope = (z > y) - setting
    return slope * (z - y), slope


def ours(loss: str, setting: Any, _: Any = None, *, tol: Any = None) -> Fitter:
    import jaxml

    kind = getattr(jaxml.losses, loss)
    J = jaxml.Objective(jaxml.models.Linear(), kind() if setting is None else kind(setting))

    def fit(X, y):
        params = jaxml.fit(J, X, y, tol=tol, progress=False).params
        return params["weights"], params["bias"]

    return fit


def statsmodels(loss: str, setting: float, tol: float) -> Fitter:
    import statsmodels.api as sm

    def fit(X, y):
        design = np.column_stack([X, np.ones(len(X))])
        if loss == "Poisson":
            found = sm.Poisson(y, design).fit(tol=tol, disp=False, skip_hessian=True)
        elif loss == "Huber":
            model = sm.RLM(y, design, sm.robust.norms.HuberT(setting))
            found = model.fit(tol=tol, conv="coefs", update_scale=False, start_scale=1.0)
        else:
            found = sm.QuantReg(y, design).fit(setting, p_tol=tol, max_iter=10**4)
        return found.params[:-1], found.params[-1]

    return fit


def _quantile_program(quantile: float, _: Any) -> Fitter:
    from sklearn.linear_model import QuantileRegressor

    def fit(X, y):
        found = QuantileRegressor(quantile=quantile, alpha=0, solver="highs-ipm").fit(X, y)
        return found.coef_, found.intercept_

    return fit


def race(loss: str, setting: Any, X: np.ndarray, y: np.ndarray, *peers: Contender) -> Race:
    """The judge's optimum comes from jaxml, and counts only if NumPy finds its gradient zero."""
    design = np.column_stack([X, np.ones(len(X))])

    def value(answer: Answer) -> float:
        return row_losses(loss, setting, design @ np.append(*answer), y)[0].sum()

    best = ours(loss, setting, tol=1e-13)(X, y)
    z = design @ np.append(*best)
    slope = row_losses(loss, setting, z, y)[1]
    if loss == "Quantile":  # the rows that the plane passes through may take any slope in range
        touched = np.argsort(np.abs(z - y))[: design.shape[1]]
        needed = slope[touched] - np.linalg.solve(design[touched].T, design.T @ slope)
        slope[touched] = np.clip(needed, -setting, 1 - setting)
    assert np.abs(design.T @ slope).max() < 1e-2, "the reference optimum is not certified"
    least = value(best)
    contenders = [
        Contender("jaxml", "built-in", partial(ours, loss, setting)),
        Contender(
            "statsmodels", loss, partial(statsmodels, loss, setting), tolerances, "statsmodels"
        ),
        *peers,
    ]
    return Race((X, y), contenders, lambda answer: max(value(answer) - least, 0) / abs(least))


def _peer(library: str, method: str, path: str, **options: Any) -> Contender:
    prepare = partial(peer, path, _MANY | options, False)
    return Contender(library, method, prepare, tolerances, path.split(".")[0])


def poisson() -> Race:
    """Poisson regression, 100,000 × 50, correlated columns, float64"""
    X, signal, random = data.regression()
    peers = [
        _peer("scikit-learn", s, "sklearn.linear_model.PoissonRegressor", solver=s)
        for s in ("newton-cholesky", "lbfgs")
    ] + [
        _peer("glum", s, "glum.GeneralizedLinearRegressor", family="poisson", solver=s)
        for s in ("irls-ls", "lbfgs")
    ]
    return race("Poisson", None, X, random.poisson(np.exp(signal / 2)).astype(float), *peers)


def huber() -> Race:
    """Huber regression, 100,000 × 50, with the threshold that `HuberRegressor` settles on"""
    from sklearn.linear_model import HuberRegressor

    X, signal, random = data.regression()
    y = signal + random.standard_t(3, len(X))
    delta = 1.35 * HuberRegressor(tol=1e-9, **_MANY).fit(X, y).scale_
    rival = _peer("scikit-learn", "HuberRegressor", "sklearn.linear_model.HuberRegressor")
    return race("Huber", float(delta), X, y, rival)


def quantile() -> Race:
    """Regression of the 0.8 quantile, 100,000 × 50, correlated columns, float64"""
    X, signal, random = data.regression()
    rival = Contender("scikit-learn", "highs-ipm", partial(_quantile_program, 0.8))
    return race("Quantile", 0.8, X, signal + random.standard_t(3, len(X)), rival)


CASES = [poisson, huber, quantile]
