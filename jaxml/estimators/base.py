"""What estimators share: a fit by the engine, and predictions from scores."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin

from jaxml.estimators.inputs import new_rows
from jaxml.fitting.fit import fit
from jaxml.fitting.padding import padded
from jaxml.fitting.result import Fit
from jaxml.objective import Objective
from jaxml.solvers.state import takes_minibatches


def solve(
    J: Objective, X: np.ndarray, y: np.ndarray, weight: np.ndarray | None, **options: Any
) -> Fit:
    """`jaxml.fit`, in a program that folds of nearly one size share."""
    if isinstance(X, np.ndarray) and not takes_minibatches(options.get("solver")):
        X, y, weight = padded(X, y, weight)
    return fit(J, X, y, sample_weight=weight, progress=False, **options)


class TakesSparse:
    """Its X may be a SciPy sparse matrix, which it keeps sparse."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    coef_: np.ndarray
    intercept_: Any

    def predict(self, X: Any) -> np.ndarray:
        return new_rows(self, X) @ self.coef_.T + self.intercept_


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    """It predicts the class with the highest of `_scores`."""

    classes_: np.ndarray

    def _scores(self, X: Any) -> np.ndarray:
        """A column for each class; or of two, one column for the second."""
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return self.classes_[likeliest(scores, len(self.classes_))]


class WithDecisions(ScoringClassifier):
    def decision_function(self, X: Any) -> np.ndarray:
        return decisions(self._scores(X))


class WithProbabilities(ScoringClassifier):
    """Its scores are log probabilities, up to a constant."""

    def predict_log_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        if scores.shape[1] < len(self.classes_):
            return -np.logaddexp(0, np.hstack([scores, -scores]))
        scores = scores - scores.max(1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(1, keepdims=True))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))


class LinearClassifier(WithDecisions):
    coef_: np.ndarray
    intercept_: np.ndarray

    def _scores(self, X: Any) -> np.ndarray:
        return new_rows(self, X) @ self.coef_.T + self.intercept_


def likeliest(scores: np.ndarray, classes: int) -> np.ndarray:
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] < classes else scores.argmax(1)


def decisions(scores: np.ndarray) -> np.ndarray:
    """The score of each class; or of two, the second's lead over the first."""
    if scores.shape[1] > 2:
        return scores
    return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]


def keep(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store the `locals()` of a constructor, unchanged, as scikit-learn requires."""
    vars(estimator).update(
        {name: v for name, v in arguments.items() if name not in ("self", "__class__")}
    )
