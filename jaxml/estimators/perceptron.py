"""The perceptron."""

import warnings
from typing import Any, Self

import jax
import numpy as np
from sklearn.utils import check_random_state

from jaxml.core.precision import precision
from jaxml.estimators.base import LinearClassifier, keep
from jaxml.estimators.inputs import count, labelled_rows, more_labelled_rows, number
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.padding import repeated
from jaxml.methods.class_moments import Labelled
from jaxml.methods.perceptron import Progress, epoch
from jaxml.solvers.status import Status

_LEAST_VISITS = 50_000


class Perceptron(LinearClassifier):
    """The mistake-driven rule, for each class against the rest. `average` gives the mean of all its
    planes, which does better where none separates the classes.

    `status_` is `CONVERGED` only after an epoch without a mistake. It is `STOPPED_EARLY` once the
    loss has not fallen by `tol` for `n_iter_no_change` epochs, after at least 50,000 rows.
    """

    def __init__(
        self,
        *,
        average: bool = False,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        n_iter_no_change: int = 5,
        shuffle: bool = True,
        eta0: float = 1.0,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = labelled_rows(self, X, y, sample_weight, least=2)
        self._begin(data)
        self._train(data, count(self, "max_iter"))
        if not self.converged_:
            message = (
                f"{self.status_} after {self.n_iter_} epochs, with {self.mistakes_} mistakes in "
                "the last. Perhaps no plane separates the classes: try average=True"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows. The first call needs all the `classes`."""
        data = more_labelled_rows(self, X, y, classes, sample_weight)
        if not hasattr(self, "coef_"):
            self._begin(data)
        self._train(data, 1)
        return self

    def _begin(self, data: Labelled) -> None:
        shape = data.classes if data.classes > 2 else 1, data.X.shape[1] + 1
        weights = np.zeros(shape, data.X.dtype)
        self._progress = Progress(weights, weights if self.average else None, weights[0, 0])
        self._random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _train(self, data: Labelled, epochs: int) -> None:
        progress, least, idle, self.status_ = self._progress, np.inf, 0, Status.MAX_STEPS
        rows = np.arange(len(data.X)) if data.weight is None else np.flatnonzero(data.weight)
        with precision(progress.weights.dtype):
            arrays = self._on_device(data)
            order = np.zeros(len(arrays[0]), np.int32)
            for self.n_iter_ in range(1, epochs + 1):
                order[: len(rows)] = self._random.permutation(rows) if self.shuffle else rows
                progress, mistakes, loss = epoch(progress, *arrays, order, len(rows))
                self.mistakes_, loss = int(mistakes), float(loss) / len(rows)
                idle = 0 if self.tol is None or loss < least - self.tol else idle + 1
                least, has_seen_enough = min(least, loss), self.n_iter_ * len(rows) >= _LEAST_VISITS
                if not self.mistakes_ or (idle >= self.n_iter_no_change and has_seen_enough):
                    self.status_ = Status.STOPPED_EARLY if self.mistakes_ else Status.CONVERGED
                    break
        self._progress = progress = jax.tree.map(np.array, progress)
        weights = progress.weights if progress.delayed is None else progress.average
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
        self.converged_ = self.status_ == Status.CONVERGED

    def _on_device(self, data: Labelled) -> list[jax.Array]:
        """X with the bias's column, the signs, and the rates."""
        weights, ones = self._progress.weights, np.ones(len(data.X), data.X.dtype)
        X = np.column_stack([data.X, bool(self.fit_intercept) * ones])
        signs = 2 * (data.labels[:, None] == np.arange(data.classes)[-len(weights) :]) - 1
        rates = number(self, "eta0", positive=True) * (ones if data.weight is None else data.weight)
        # Rows that are never visited let small data of any size share a program.
        size = max(1 << (len(X) - 1).bit_length(), 256) if X.size < 2**17 else len(X)
        arrays = (array.astype(weights.dtype, copy=False) for array in (X, signs, rates))
        return [jax.device_put(repeated(array, size)) for array in arrays]
