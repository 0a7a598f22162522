"""Linear regression: plain, ridge, lasso and elastic net."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from jaxml import losses, models, penalties
from jaxml.estimators.base import LinearRegressor, TakesSparse, keep, solve
from jaxml.estimators.inputs import number, regression_rows
from jaxml.fitting.fit import fit
from jaxml.fitting.result import Fit
from jaxml.inference.gram_root import MOST_COLUMNS
from jaxml.methods.least_squares import compressed, least_squares
from jaxml.objective import Objective
from jaxml.solvers.problem import MOST_DENSE


def elastic_net(lam: Any, l1_ratio: float) -> penalties.Penalty:
    """With only the parts that it needs, since those choose the solver."""
    if l1_ratio in (0, 1):
        return (penalties.L1 if l1_ratio else penalties.L2)(lam)
    return penalties.ElasticNet(lam, l1_ratio)


class LeastSquares(LinearRegressor):
    def _objective(self, penalty: Any, bias: bool = True) -> Objective:
        if getattr(self, "positive", False):
            penalty = penalty + penalties.Bounds(0.0)
        return Objective(
            models.Linear(bias=bias and bool(self.fit_intercept)), losses.Squared(), penalty
        )

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """scikit-learn's penalised models take a single column of y as a vector."""
        X, y, weight = regression_rows(self, X, y, sample_weight)
        return X, y[:, 0] if y.shape[1:] == (1,) else y, weight

    def _keep(self, fit: Fit) -> Self:
        self.coef_ = fit.params["weights"].T
        self.intercept_ = fit.params.get("bias", np.zeros(()))[()]
        self.n_iter_, self.status_ = max(fit.steps, 1), fit.status
        return self

    def _shortened(self, X: np.ndarray, y: np.ndarray, weight: Any) -> tuple[Any, Any, Any, Any]:
        """X, y and the weights; and the means, if tall data were centred and made a few rows."""
        width = X.shape[1]
        if len(y) < 2 * width or width > MOST_DENSE:
            return X, y, weight, None
        root, centre, _ = compressed(X, y.reshape(len(y), -1), weight, bool(self.fit_intercept))
        rows = np.zeros((root.shape[1] + 1, root.shape[1]))  # one shape, whatever the rank
        rows[: len(root)] = root
        return rows[:, :width], rows[:, width:].reshape(-1, *y.shape[1:]), None, centre

    def _with_l1(
        self, X: np.ndarray, y: np.ndarray, weight: Any, penalty: Any, init: Any = None
    ) -> Self:
        dtype, (X, y, weight, centre) = X.dtype, self._shortened(X, y, weight)
        J = self._objective(penalty, centre is None)
        options = {"tol": self.tol, "max_steps": self.max_iter}
        if centre is None:
            return self._keep(solve(J, X, y, weight, init=init, **options))
        self._keep(
            fit(J, X, y, init=init and {"weights": init["weights"]}, progress=False, **options)
        )
        intercept = centre[X.shape[1] :].reshape(y.shape[1:]) - self.coef_ @ centre[: X.shape[1]]
        self.coef_, self.intercept_ = self.coef_.astype(dtype), intercept.astype(dtype)
        return self

    def _ridge(self, X: np.ndarray, y: np.ndarray, weight: Any, alpha: Any) -> Self:
        Y = y.reshape(len(y), -1)
        if np.ndim(alpha) and np.shape(alpha) != Y.shape[1:]:
            raise ValueError(f"alpha must be a number, or one for each of {Y.shape[1]} targets")
        lams = np.broadcast_to(alpha, Y.shape[1])
        is_large = X.shape[1] > MOST_DENSE if issparse(X) else min(X.shape) > MOST_COLUMNS
        if getattr(self, "positive", False) or is_large:
            each = np.broadcast_to(lams, (X.shape[1], len(lams))) if y.ndim > 1 else float(lams[0])
            return self._keep(solve(self._objective(penalties.L2(each)), X, y, weight))
        weights, bias = least_squares(X, Y, weight, lams, bool(self.fit_intercept))
        self.coef_ = weights.T.reshape(*y.shape[1:], -1).astype(X.dtype)
        self.intercept_ = bias.reshape(y.shape[1:]).astype(X.dtype)[()]
        return self


class LinearRegression(TakesSparse, LeastSquares):
    """Minimises ‖y − Xw − b‖². Where many w do, it gives the shortest."""

    def __init__(self, *, fit_intercept: bool = True, positive: bool = False) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._ridge(*regression_rows(self, X, y, sample_weight), 0.0)


class Ridge(TakesSparse, LeastSquares):
    """Minimises ‖y − Xw − b‖² + alpha·‖w‖², with one `alpha` or one for each target."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._ridge(*self._rows(X, y, sample_weight), number(self, "alpha"))


class ElasticNet(TakesSparse, LeastSquares):
    """Minimises ‖y − Xw − b‖² / 2n + alpha·(l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖²)."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weight = self._rows(X, y, sample_weight)
        lam = number(self, "alpha") * (len(y) if weight is None else float(weight.sum()))
        penalty = elastic_net(lam, number(self, "l1_ratio", at_most=1))
        return self._with_l1(X, y, weight, penalty, warm_params(self, y.shape[1:]))


class Lasso(ElasticNet):
    """Minimises ‖y − Xw − b‖² / 2n + alpha·‖w‖₁."""

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())


def warm_params(estimator: Any, outputs: tuple[int, ...]) -> dict[str, Any] | None:
    """The last fit's parameters, if `warm_start` asks for them and they have the right shape."""
    shape = estimator.n_features_in_, *outputs
    if not estimator.warm_start or np.size(getattr(estimator, "coef_", ())) != np.prod(shape):
        return None
    params = {"weights": estimator.coef_.T.reshape(shape)}
    if estimator.fit_intercept:
        params["bias"] = np.resize(estimator.intercept_, outputs)
    return params
