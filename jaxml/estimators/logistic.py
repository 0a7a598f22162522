"""Logistic regression, binary and multinomial."""

from typing import Any, Self

import numpy as np

from jaxml import losses, models, solvers
from jaxml.estimators.base import LinearClassifier, TakesSparse, WithProbabilities, keep, solve
from jaxml.estimators.inputs import choice, labelled_rows, number
from jaxml.estimators.linear import elastic_net, warm_params
from jaxml.fitting.result import Fit
from jaxml.objective import Objective

_SOLVERS = {
    None: None,
    "lbfgs": solvers.LBFGS(),
    "newton-cholesky": solvers.Newton(dense=True),
    "newton-cg": solvers.Newton(dense=False),
}


class Logistic(WithProbabilities, LinearClassifier):
    def _objective(self, C: float, l1_ratio: float) -> Objective:
        if not C > 0:
            raise ValueError(f"C must be positive, not {C!r}")
        loss = losses.Logistic() if len(self.classes_) == 2 else losses.Softmax()
        return Objective(
            models.Linear(bias=bool(self.fit_intercept)), loss, elastic_net(1 / C, l1_ratio)
        )

    @property
    def _options(self) -> dict[str, Any]:
        solver = self.solver if hasattr(self.solver, "step") else choice(self, "solver", _SOLVERS)
        return {"solver": solver, "tol": self.tol, "max_steps": self.max_iter}

    def _keep(self, fit: Fit) -> Self:
        self.coef_ = np.atleast_2d(fit.params["weights"].T)
        bias = np.atleast_1d(fit.params.get("bias", np.zeros_like(self.coef_[:, 0])))
        self.intercept_ = bias - bias.mean() if len(bias) > 1 else bias
        self.n_iter_, self.status_ = np.array([max(fit.steps, 1)]), fit.status
        return self


class LogisticRegression(TakesSparse, Logistic):
    """Minimises C·Σ log loss + l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖².

    `penalty` may be "l2" or "l1". With None or an infinite `C` there is none.
    """

    def __init__(
        self,
        penalty: str | None = "elasticnet",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weight, classes = labelled_rows(self, X, y, sample_weight, least=2)
        given = number(self, "l1_ratio", at_most=1)
        l1_ratio = choice(self, "penalty", {"elasticnet": given, "l2": 0, "l1": 1, None: 0})
        if given not in (0, l1_ratio):
            raise ValueError(f"l1_ratio={given} conflicts with penalty={self.penalty!r}")
        if (
            weight is not None
            and not (is_weighed := np.bincount(labels, weight, classes) > 0).all()
        ):
            raise ValueError(
                f"class_weight leaves no weight to the class {self.classes_[~is_weighed][0]}"
            )
        J = self._objective(np.inf if self.penalty is None else self.C, l1_ratio)
        init = warm_params(self, (classes,) if classes > 2 else ())
        return self._keep(solve(J, X, labels, weight, init=init, **self._options))
