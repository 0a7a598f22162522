"""Any objective as an estimator."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from jaxml.estimators.base import TakesSparse, decisions, keep, likeliest, solve
from jaxml.estimators.inputs import labelled_rows, new_rows, regression_rows
from jaxml.losses import Custom
from jaxml.objective import Objective
from jaxml.selection.family import made

_NESTED = "J", "hyper", "solver"


def _settings(part: Any) -> dict[str, Any]:
    """The arguments from which a built-in part can be made again."""
    if isinstance(part, dict):
        return part
    if not dataclasses.is_dataclass(part) or not type(part).__module__.startswith("jaxml."):
        return {}
    names = inspect.signature(type(part)).parameters
    return {name: vars(part)[name] for name in names} if names.keys() <= vars(part).keys() else {}


def _walk(path: str, part: Any) -> Iterator[tuple[str, Any]]:
    for name, value in _settings(part).items():
        yield f"{path}__{name}", value
        yield from _walk(f"{path}__{name}", value)


def _replaced(part: Any, names: list[str], value: Any) -> Any:
    if not names:
        return value
    settings = _settings(part)
    return type(part)(**settings | {names[0]: _replaced(settings[names[0]], names[1:], value)})


class _FromObjective(TakesSparse, BaseEstimator):
    def __init__(
        self,
        J: Any,
        hyper: dict[str, Any] | None = None,
        *,
        init: Any = None,
        solver: Any = None,
        tol: float | None = None,
        max_steps: int | None = None,
        fixed: Any = None,
    ) -> None:
        keep(self, locals())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        inner = {key: v for name in _NESTED if deep for key, v in _walk(name, params[name])}
        return params | inner

    def set_params(self, **params: Any) -> Self:
        for key in sorted(params, key=lambda key: key.count("__")):
            if key not in (known := self.get_params()):
                raise ValueError(f"Invalid parameter {key!r}. Valid parameters are {list(known)}")
            first, *rest = key.split("__")
            setattr(self, first, _replaced(getattr(self, first), rest, params[key]))
        return self

    @property
    def _objective(self) -> Objective:
        if isinstance(self.J, Objective) and not self.hyper:
            return self.J
        return made(self.J, self.hyper or {})

    def _solve(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> Self:
        options = {
            name: getattr(self, name) for name in ("init", "solver", "tol", "max_steps", "fixed")
        }
        self.fit_ = solve(self._objective, X, y, weight, **options)
        self.params_, self.n_iter_ = self.fit_.params, self.fit_.steps
        return self


class Regressor(RegressorMixin, _FromObjective):
    """`J` is an `Objective`, or a function that makes one from the dict `hyper`. The other
    arguments are those of `jaxml.fit`, whose result is `fit_`.

    Numbers within them are parameters too, as in `set_params(J__penalty__lam=0.1, hyper__width=2)`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self._objective.loss.target not in ("real", "count", "any"):
            raise ValueError("this loss is for labels: use Classifier")
        return self._solve(*regression_rows(self, X, y, sample_weight))

    def predict(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        return self.fit_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, _FromObjective):
    """As `Regressor`. A loss of your own gets the index of each label in `classes_`. Unless it says
    how to `predict`, the class is the largest output, or the sign of a single one."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self._objective.loss.target in ("real", "count"):
            raise ValueError("this loss is for numbers: use Regressor")
        X, labels, weight, _ = labelled_rows(self, X, y, sample_weight, least=2)
        return self._solve(X, labels, weight)

    def predict(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        loss = self.fit_.objective.loss
        if not isinstance(loss, Custom) or loss.functions.predict:
            return self.classes_[self.fit_.predict(X).astype(int).ravel()]
        scores = self.fit_.predict_proba(X) if loss.has_proba else self.fit_.output(X)
        scores = scores.reshape(X.shape[0], -1)
        return self.classes_[likeliest(scores, len(self.classes_))]

    @available_if(lambda self: self._objective.loss.has_proba)
    def predict_proba(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        return self.fit_.predict_proba(X)

    def decision_function(self, X: Any) -> np.ndarray:
        X = new_rows(self, X)
        return decisions(self.fit_.output(X).reshape(X.shape[0], -1))
