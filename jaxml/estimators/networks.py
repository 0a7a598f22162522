"""Multilayer perceptrons."""

import functools
import warnings
from typing import Any, Self

import jax
import numpy as np
import optax
from scipy.special import expit
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from jaxml import losses, models, penalties, solvers
from jaxml.estimators.base import WithProbabilities, keep, likeliest, solve
from jaxml.estimators.inputs import (
    choice,
    count,
    labelled_rows,
    more_labelled_rows,
    new_rows,
    number,
    regression_rows,
)
from jaxml.fitting.data import Data
from jaxml.fitting.epochs import Epochs
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.task import Task
from jaxml.objective import Objective

# NumPy's twin of each predicts, which needs no compiling and is quicker on one row.
_ACTIVATIONS = {
    "relu": (jax.nn.relu, functools.partial(np.maximum, 0)),
    "tanh": (jax.numpy.tanh, np.tanh),
    "logistic": (jax.nn.sigmoid, expit),
    "identity": (jax.nn.identity, np.asarray),
}
_sgd = functools.lru_cache(maxsize=64)(optax.sgd)  # an equal one shares its program


class _Network(BaseEstimator):
    loss_curve_: list[float]

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: Any = "auto",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        random_state: Any = None,
        tol: float = 1e-4,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
    ) -> None:
        keep(self, locals())

    def _fit(
        self, X: np.ndarray, y: np.ndarray, weight: Any, loss: losses.Loss, outputs: tuple[int, ...]
    ) -> Self:
        if not (self.warm_start and hasattr(self, "coefs_")):
            self._begin(X, outputs)
        if choice(self, "solver", {"adam": False, "sgd": False, "lbfgs": True}):
            if self.early_stopping:
                raise ValueError('early_stopping is for the solvers "adam" and "sgd"')
            J = self._objective(loss, number(self, "alpha"))
            options = {"solver": solvers.LBFGS(), "tol": self.tol, "max_steps": self.max_iter}
            fit = solve(J, X, y, weight, init=self._params, **options)
            self._keep(fit.params)
            self.status_ = fit.status
            self.n_iter_, self.loss_ = max(fit.steps, 1), fit.value / fit.total_weight
            return self
        held_out = None
        if self.early_stopping:
            strata = None if isinstance(loss, losses.Squared) else y
            rows, rest = train_test_split(
                np.arange(len(X)),
                test_size=self.validation_fraction,
                random_state=self._seed,
                stratify=strata,
            )
            held_out = X[rest], y[rest], None if weight is None else weight[rest]
            X, y, weight = X[rows], y[rows], None if weight is None else weight[rows]
        self._train(self._epochs(X, y, weight, loss), held_out)
        return self

    def _train(self, epochs: Epochs, held_out: Any) -> None:
        """Until the training loss, or the held-out score, has stopped improving by `tol`."""
        best, idle, kept, self.validation_scores_ = -np.inf, 0, None, []
        for _ in range(count(self, "max_iter")):
            score = -self._take(epochs)
            if held_out is not None:
                self._keep(epochs.params)
                self.validation_scores_.append(score := self._held_out_score(*held_out))
                kept = epochs.params if score > best else kept
            idle, best = idle + 1 if score < best + self.tol else 0, max(best, score)
            if idle > self.n_iter_no_change:
                break
        else:
            message = f"the loss was still falling after max_iter={self.max_iter} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self._keep(kept or epochs.params)
        self._memory = epochs.memory

    def _partial_fit(
        self, X: np.ndarray, y: np.ndarray, weight: Any, loss: losses.Loss, outputs: tuple[int, ...]
    ) -> Self:
        if not hasattr(self, "coefs_"):
            self._begin(X, outputs)
        self._take(epochs := self._epochs(X, y, weight, loss))
        self._keep(epochs.params)
        self._memory = epochs.memory
        return self

    def _can_resume(self) -> bool:
        return self.solver != "lbfgs" and not self.early_stopping

    def _begin(self, X: np.ndarray, outputs: tuple[int, ...]) -> None:
        self._seed = int(check_random_state(self.random_state).randint(2**30))
        network = models.MLP(self.hidden_layer_sizes, seed=self._seed)
        self._keep(
            jax.tree.map(lambda leaf: leaf.astype(X.dtype), network.init(X.shape[1], outputs))
        )
        self._memory, self.loss_curve_, self.n_iter_ = None, [], 0

    def _objective(self, loss: losses.Loss, lam: float) -> Objective:
        activation = choice(self, "activation", _ACTIVATIONS)[0]
        return Objective(
            models.MLP(self.hidden_layer_sizes, activation=activation), loss, penalties.L2(lam)
        )

    def _epochs(self, X: np.ndarray, y: np.ndarray, weight: Any, loss: losses.Loss) -> Epochs:
        size = min(200 if self.batch_size == "auto" else count(self, "batch_size"), len(X))
        rate, seed = number(self, "learning_rate_init", positive=True), self._seed + self.n_iter_
        solver: Any = solvers.Adam(rate, size, seed, self.beta_1, self.beta_2, self.epsilon)
        if choice(self, "solver", {"adam": False, "sgd": True}):
            solver = solvers.Optax(_sgd(rate, self.momentum, self.nesterovs_momentum), size, seed)
        # `alpha` is the penalty on each minibatch's summed loss.
        J = self._objective(loss, number(self, "alpha") * len(X) / size)
        # The labels are indices already, and a batch may lack some.
        data = Data.read(Objective(J.model, losses.Squared()), X, y, weight)
        return Epochs(Task.of(J, data, self._params), solver, self._memory)

    def _take(self, epochs: Epochs) -> float:
        self.loss_ = epochs.take()
        self.loss_curve_.append(self.loss_)
        self.n_iter_ += 1
        return self.loss_

    @property
    def _params(self) -> list[dict[str, np.ndarray]]:
        return [
            {"weights": w, "bias": b} for w, b in zip(self.coefs_, self.intercepts_, strict=True)
        ]

    def _keep(self, params: list[dict[str, np.ndarray]]) -> None:
        self.coefs_, self.intercepts_ = (
            [layer[name] for layer in params] for name in ("weights", "bias")
        )
        self.n_layers_, self.n_outputs_ = len(params) + 1, params[-1]["bias"].size

    def _outputs(self, X: np.ndarray) -> np.ndarray:
        for weights, bias in zip(self.coefs_[:-1], self.intercepts_, strict=False):
            X = _ACTIVATIONS[self.activation][1](X @ weights + bias)
        return X @ self.coefs_[-1] + self.intercepts_[-1]


class MLPRegressor(MultiOutputMixin, RegressorMixin, _Network):
    """A network trained on the squared error by "adam", "sgd" or "lbfgs"."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weight = regression_rows(self, X, y, sample_weight)
        return self._fit(X, y, weight, losses.Squared(), (y[0].size,))

    @available_if(_Network._can_resume)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows."""
        X, y, weight = regression_rows(self, X, y, sample_weight, reset=not hasattr(self, "coefs_"))
        return self._partial_fit(X, y, weight, losses.Squared(), (y[0].size,))

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(new_rows(self, X))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _held_out_score(self, X: np.ndarray, y: np.ndarray, weight: Any) -> float:
        return r2_score(y, self._outputs(X), sample_weight=weight)


class MLPClassifier(WithProbabilities, _Network):
    """A network trained on the log loss by "adam", "sgd" or "lbfgs"."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weight, _ = labelled_rows(self, X, y, sample_weight, least=2)
        return self._fit(X, labels, weight, *self._loss_and_outputs)

    @available_if(_Network._can_resume)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One more epoch, on these rows. The first call needs all the `classes`."""
        X, labels, weight, _ = more_labelled_rows(self, X, y, classes, sample_weight)
        return self._partial_fit(X, labels, weight, *self._loss_and_outputs)

    @property
    def _loss_and_outputs(self) -> tuple[losses.Loss, tuple[int, ...]]:
        classes = len(self.classes_)
        return (losses.Logistic(), (1,)) if classes <= 2 else (losses.Softmax(), (classes,))

    def _scores(self, X: Any) -> np.ndarray:
        return self._outputs(new_rows(self, X))

    def _held_out_score(self, X: np.ndarray, labels: np.ndarray, weight: Any) -> float:
        return float(
            np.average(likeliest(self._outputs(X), len(self.classes_)) == labels, weights=weight)
        )
