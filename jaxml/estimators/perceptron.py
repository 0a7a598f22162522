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
from jaxml.methods.perceptron import Plane, Progress, epoch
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
        weights = np.zeros((data.classes if data.classes > 2 else 1, data.X.shape[1]), data.X.dtype)
        plane = Plane(weights, weights[:, 0])
        self._progress = Progress(
            plane, plane if self.average else None, np.zeros((), weights.dtype)
        )
        self._random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _train(self, data: Labelled, epochs: int) -> None:
        progress, dtype = self._progress, self._progress.plane.bias.dtype
        rows = np.arange(len(data.X)) if data.weight is None else np.flatnonzero(data.weight)
        signs = (
            2 * (data.labels[:, None] == np.arange(data.classes)[-len(progress.plane.bias) :]) - 1
        )
        rates = number(self, "eta0", positive=True) * (
            np.ones(len(data.X)) if data.weight is None else data.weight
        )
        # Rows that are never visited let small data of any size share a program.
        size = max(1 << (len(data.X) - 1).bit_length(), 256) if data.X.size < 2**17 else len(data.X)
        order, least, idle, self.status_ = np.zeros(size, np.int32), np.inf, 0, Status.MAX_STEPS
        with precision(dtype):
            arrays = [
                jax.device_put(repeated(a.astype(dtype, copy=False), size))
                for a in (data.X, signs, rates)
            ]
            for self.n_iter_ in range(1, epochs + 1):
                order[: len(rows)] = self._random.permutation(rows) if self.shuffle else rows
                progress, mistakes, loss = epoch(
                    progress, *arrays, order, len(rows), float(self.fit_intercept)
                )
                self.mistakes_, loss = int(mistakes), float(loss) / len(rows)
                idle = 0 if self.tol is None or loss < least - self.tol else idle + 1
                least = min(least, loss)
                if not self.mistakes_ or (
                    idle >= self.n_iter_no_change and self.n_iter_ * len(rows) >= _LEAST_VISITS
                ):
                    self.status_ = Status.STOPPED_EARLY if self.mistakes_ else Status.CONVERGED
                    break
        self._progress = progress = jax.tree.map(np.array, progress)
        self.coef_, self.intercept_ = (
            progress.plane if progress.delayed is None else progress.average
        )
        self.converged_ = self.status_ == Status.CONVERGED
