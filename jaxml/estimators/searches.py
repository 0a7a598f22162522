"""Linear models that choose their own penalty. Their folds are scikit-learn's, unshuffled."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from jaxml import penalties
from jaxml.estimators.base import keep
from jaxml.estimators.inputs import labelled_rows, number, regression_rows
from jaxml.estimators.linear import LeastSquares
from jaxml.estimators.logistic import Logistic
from jaxml.selection.cross_validation import cross_validate
from jaxml.selection.folds import Fold
from jaxml.selection.path import path


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer see predictions that are already made: they are its X."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class _Classified(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: np.ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X if X.ndim == 2 else np.column_stack([1 - X, X])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(1)]


def _metric(scoring: Any, classes: np.ndarray | None = None) -> Any:
    """A scorer, of which higher is better, as a metric."""
    if not isinstance(scoring, str) and not type(scoring).__module__.startswith("sklearn."):
        raise TypeError("scoring must be a scorer's name, or come from sklearn.metrics.make_scorer")
    scorer = get_scorer(scoring)

    def of_values(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        return -scorer(_Predicted(), y_pred, y_true, sample_weight=sample_weight)

    def of_chances(y_true: Any, y_proba: Any, sample_weight: Any = None) -> float:
        assert classes is not None
        return -scorer(_Classified(classes), y_proba, classes[y_true], sample_weight=sample_weight)

    return of_values if classes is None else of_chances


class RidgeCV(LeastSquares):
    """`Ridge` with the best of `alphas`: by exact leave-one-out, unless there is a `cv`."""

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weight = self._rows(X, y, sample_weight)
        if len(X) < 2:
            raise ValueError("cross-validation needs two rows, but there is only 1 sample")
        alphas = np.atleast_1d(number(self, "alphas")).tolist()
        scoring = "r2" if self.scoring is None and self.cv is not None else self.scoring
        search = cross_validate(
            lambda lam: self._objective(penalties.L2(lam)),
            X,
            y,
            {"lam": alphas},
            cv="loo" if self.cv is None else check_cv(self.cv),
            metric=scoring and _metric(scoring),
            sample_weight=weight,
            progress=False,
        )
        scores = -search.held_out.mean(1) if scoring else -2 * search.scores / y[0].size
        self.alpha_, self.best_score_ = alphas[scores.argmax()], float(scores.max())
        if self.alpha_ == search.best["lam"]:
            return self._keep(search.fit)
        return self._ridge(X, y, weight, self.alpha_)


class LassoCV(LeastSquares):
    """`Lasso` with the best of `alphas`: a list, or that many down to `eps` times the most."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        cv: Any = None,
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weight = regression_rows(self, X, y, sample_weight, multi_output=False)
        weight = np.ones_like(y) if weight is None else weight
        self.alphas_, errors = self._grid(X, y, weight), []
        for split in check_cv(self.cv).split(X, y):
            train, test = Fold(*split).weights(weight)
            weights, biases = self._path(X, y, train)
            rows = np.flatnonzero(test)
            errors.append(
                test[rows] @ np.square(X[rows] @ weights.T + biases - y[rows, None]) / test.sum()
            )
        self.mse_path_ = np.transpose(errors)
        self.alpha_ = float(self.alphas_[self.mse_path_.mean(1).argmin()])
        return self._with_l1(X, y, weight, penalties.L1(self.alpha_ * weight.sum()))

    def _path(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Any]:
        lams, (X, y, weight, centre) = self.alphas_ * weight.sum(), self._shortened(X, y, weight)
        params = path(
            lambda lam: self._objective(penalties.L1(lam), centre is None),
            X,
            y,
            lams,
            sample_weight=weight,
            tol=self.tol,
            max_steps=self.max_iter,
            progress=False,
        ).params
        weights = params["weights"]
        if centre is None:
            return weights, params.get("bias", 0)
        return weights, centre[-1] - weights @ centre[:-1]

    def _grid(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if not isinstance(self.alphas, numbers.Integral):
            return np.sort(np.atleast_1d(number(self, "alphas")))[::-1]
        pulls = weight * (y - self.fit_intercept * np.average(y, weights=weight)) @ X / weight.sum()
        largest = max(float((pulls if self.positive else np.abs(pulls)).max()), 1e-15)
        return np.geomspace(largest, largest * number(self, "eps", positive=True), int(self.alphas))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


class LogisticRegressionCV(Logistic):
    """`LogisticRegression` with the best `l1_ratios` and `Cs`: a list, or a count from 1e-4 on."""

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        scoring: Any = "accuracy",
        class_weight: Any = None,
        solver: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weight, _ = labelled_rows(self, X, y, sample_weight, least=2)
        is_count = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = (
            np.logspace(-4, 4, self.Cs)
            if is_count
            else np.atleast_1d(number(self, "Cs", positive=True))
        )
        self.l1_ratios_ = np.atleast_1d(number(self, "l1_ratios", at_most=1))
        own = {"accuracy": "error", "neg_log_loss": "loss"}.get(self.scoring)
        search = cross_validate(
            lambda l1_ratio, lam: self._objective(1 / lam, l1_ratio),
            X,
            labels,
            {"l1_ratio": self.l1_ratios_, "lam": 1 / self.Cs_},
            cv=check_cv(self.cv, labels, classifier=True),
            metric=own or _metric(self.scoring, self.classes_),
            sample_weight=weight,
            progress=False,
            **self._options,
        )
        self.scores_ = (own == "error") - np.moveaxis(search.held_out, -1, 0)
        self.C_ = float(self.Cs_[search.grid["lam"].index(search.best["lam"])])
        self.l1_ratio_ = search.best["l1_ratio"]
        return self._keep(search.fit)
