"""Kernel ridge and kernel logistic regression."""

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state

from jaxml.core.memory import TooLarge, gigabytes, require_room
from jaxml.estimators.base import WithDecisions, WithProbabilities, keep
from jaxml.estimators.inputs import choice, count, labelled_rows, new_rows, number, regression_rows
from jaxml.estimators.logistic import LogisticRegression
from jaxml.inference.gram_root import MOST_COLUMNS
from jaxml.methods import kernels
from jaxml.methods.class_moments import Labelled
from jaxml.methods.least_squares import least_squares


class WithKernel(BaseEstimator):
    """`kernel` is "rbf", "poly", "linear", or a JAX function of two rows and `kernel_params`."""

    def _kernel_for(self, X: np.ndarray, weight: np.ndarray | None) -> kernels.Kernel:
        if callable(self.kernel):
            return (
                functools.partial(self.kernel, **self.kernel_params)
                if self.kernel_params
                else self.kernel
            )
        if self.kernel_params:
            raise ValueError("kernel_params is for a kernel that is a function")
        gamma = 1 / X.shape[1] if self.gamma is None else self.gamma
        if isinstance(gamma, str):
            choice(self, "gamma", {"scale": None})
            centred = X - X.dtype.type(np.average(X.mean(1, dtype=float), weights=weight))
            spread = np.average(np.einsum("ij,ij->i", centred, centred), weights=weight)
            gamma = 1 / float(spread or 1)
        polynomial = functools.partial(kernels.Polynomial, self.degree, gamma, self.coef0)
        known = {
            "rbf": lambda: kernels.RBF(gamma),
            "poly": polynomial,
            "polynomial": polynomial,
            "linear": kernels.Polynomial,
        }
        return choice(self, "kernel", known)()

    def _centre_count(self, exact_up_to: int, otherwise: int, X: np.ndarray) -> int:
        rows = len(X)
        centres = rows if rows <= exact_up_to else otherwise
        if self.n_components is not None:
            centres = min(count(self, "n_components"), rows)
        if centres > 2 * MOST_COLUMNS:
            raise TooLarge(
                f"the limit is {2 * MOST_COLUMNS:,} centres, and the kernel between {centres:,} "
                f"would need {gigabytes(8 * centres**2)}: lower n_components, for Nyström's method"
            )
        what = f"a kernel between {rows:,} rows and {centres:,} centres"
        require_room(centres * (16 * centres + rows * X.itemsize), what, "lower n_components")
        return centres

    def _expansion(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        return kernels.expansion(self.kernel_, X, self.X_fit_, self.dual_coef_)


class KernelRidge(MultiOutputMixin, RegressorMixin, WithKernel):
    """Minimises ‖y − f‖² + alpha·‖f‖² in the kernel's norm, with no intercept.

    By default it is exact up to 10,000 rows, and beyond that uses 2,000 of them as centres.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        kernel: Any = "linear",
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        random_state: Any = 0,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weight = regression_rows(self, X, y, sample_weight)
        Y, self.kernel_ = y.reshape(len(y), -1), self._kernel_for(X, weight)
        alphas = np.broadcast_to(number(self, "alpha"), Y.shape[1])
        self._weights: Any = None
        dual: Any
        if self.kernel == "linear" and alphas.all() and X.shape[1] <= MOST_COLUMNS:
            # The weights themselves are quicker to find, and offsets cost them no digits.
            weights = least_squares(X, Y, weight, alphas, False)[0]
            dual = ((Y - X @ weights).T * (1 if weight is None else weight)).T / alphas
            self._weights, self.dual_coef_ = (a.reshape(-1, *y.shape[1:]) for a in (weights, dual))
            self.X_fit_ = X.copy()
            return self
        centres = self._centre_count(10_000, 2000, X)
        rows = kernels.draw_rows(X, centres, weight, check_random_state(self.random_state))
        dual = None
        if centres == len(X) and np.ptp(alphas) == 0 and alphas[0] > 0:
            self.X_fit_ = X[rows].astype(float)
            dual = kernels.ridge_dual(
                self.kernel_,
                self.X_fit_,
                Y[rows],
                alphas[0] / (1 if weight is None else weight[rows]),
            )
        if dual is None:
            basis = kernels.Nystroem.of(self.kernel_, X[rows])
            self.X_fit_ = basis.centres
            dual = basis.whitening @ least_squares(basis(X), Y, weight, alphas, False)[0]
        self.dual_coef_ = dual.reshape(-1, *y.shape[1:]).astype(self.X_fit_.dtype)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if getattr(self, "_weights", None) is None:
            return self._expansion(X)
        return new_rows(self, X) @ self._weights


class KernelLogisticRegression(WithProbabilities, WithDecisions, WithKernel):
    """Minimises C·Σ log loss + ½·‖f‖² in the kernel's norm, with a free intercept.

    By default it is exact up to 3,000 rows, and beyond that uses 2,000 of them as centres. A
    quarter of those are drawn at random, and the rest where a fit on that quarter errs.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        gamma: Any = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        class_weight: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = labelled_rows(self, X, y, sample_weight, least=2)
        (X, labels, weight, _), random = data, check_random_state(self.random_state)
        self.kernel_, centres = self._kernel_for(X, weight), self._centre_count(3000, 2000, X)
        rows = kernels.draw_rows(
            X, centres if centres == len(X) else -(-centres // 4), weight, random
        )
        if len(rows) < centres < len(X):
            linear, features = self._fit_on(data, rows, tol=1e-2)
            doubt = 1.001 - linear.predict_proba(features)[np.arange(len(X)), labels]
            doubt[rows] = 0
            del features  # before the next are formed
            chance = doubt if weight is None else doubt * weight
            rows = np.append(rows, kernels.draw_rows(X, centres - len(rows), chance, random))
        self._fit_on(data, rows, self.tol)
        return self

    def _fit_on(
        self, data: Labelled, rows: np.ndarray, tol: float | None
    ) -> tuple[LogisticRegression, np.ndarray]:
        basis = kernels.Nystroem.of(self.kernel_, data.X[rows])
        features = basis(data.X)
        # Columns of zeros let small fits, whose ranks differ, share a program.
        spare = -len(basis.centres) % 64 if features.size < 2**20 else 0
        features = np.pad(features, ((0, 0), (0, spare))) if spare else features
        linear = LogisticRegression(C=self.C, tol=tol, max_iter=self.max_iter)
        linear.fit(features, data.labels, data.weight)
        self.X_fit_, self.intercept_ = basis.centres, linear.intercept_
        self.dual_coef_ = basis.whitening @ linear.coef_.T[: len(basis.centres)]
        self.n_iter_, self.status_ = linear.n_iter_, linear.status_
        return linear, features

    def _scores(self, X: Any) -> np.ndarray:
        return self._expansion(X) + self.intercept_
