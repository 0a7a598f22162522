"""Forecasts of a series from its own past."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from jaxml import losses, models
from jaxml.core.settings import check_count
from jaxml.estimators.base import LinearRegressor, keep
from jaxml.estimators.inputs import counts
from jaxml.estimators.linear import LinearRegression
from jaxml.estimators.objective import Classifier, Regressor
from jaxml.fitting.inputs import as_finite, as_labels, as_numbers, column_names, read_inputs
from jaxml.inference.intervals import quantile
from jaxml.methods.time_series import forecast_variances, lagged, roll_forward
from jaxml.objective import Objective

_DOUBLE = np.dtype(float)


class Backtest(NamedTuple):
    #: The number of values before each forecast.
    origins: np.ndarray
    #: By origin and step ahead.
    forecasts: np.ndarray
    actual: np.ndarray
    #: For each step ahead: the mean squared error, or for classes, the error rate.
    scores: np.ndarray


class Forecaster(BaseEstimator):
    """Predicts each value of a series from those `lags` before it: a list, or all up to a number.

    `estimator` is an `Objective` or any scikit-learn estimator; by default, least squares. The
    series holds numbers, rows of numbers for several series, or labels for a classifier.
    X holds further columns that are known in advance, with a row for each time.
    """

    def __init__(self, estimator: Any = None, lags: Any = 1) -> None:
        keep(self, locals())

    def fit(self, y: Any, X: Any = None, sample_weight: Any = None) -> Self:
        self.lags_, estimator = counts(self, "lags"), self._fresh()
        self._columns, reach = column_names(X), max(self.lags_)
        series = _read(y, is_classifier(estimator))
        if len(series) <= reach:
            raise ValueError(f"a lag of {reach} needs a longer series than one of {len(series)}")
        self.classes_ = np.unique(series) if is_classifier(estimator) else None
        outside = self._outside(X, len(series))
        rows = np.hstack([lagged(self._numbers(series), self.lags_), outside[reach:]])
        weight = None if sample_weight is None else np.asarray(sample_weight)[reach:]
        self.estimator_ = estimator.fit(
            rows, series[reach:], **({} if weight is None else {"sample_weight": weight})
        )
        self._past, self._outside_width = self._numbers(series[-reach:]).copy(), outside.shape[1]
        if self.classes_ is None:
            residuals = series[reach:] - estimator.predict(rows).reshape(series[reach:].shape)
            residuals = residuals.reshape(len(rows), -1)
            shares = np.full(len(rows), 1 / len(rows)) if weight is None else weight / weight.sum()
            self.noise_covariance_ = residuals.T * shares @ residuals
        return self

    def predict(self, steps: int = 1, X: Any = None) -> np.ndarray:
        """The next `steps` values, each from the forecasts before it. X has a row for each."""
        check_is_fitted(self, "estimator_")
        outside = self._outside(X, check_count("steps", steps))
        if outside.shape[1] != self._outside_width:
            raise ValueError(
                f"the fit had {self._outside_width} columns of X: pass their future rows"
            )

        def step(number: int, features: np.ndarray) -> np.ndarray:
            row = np.append(features, outside[number])[None]
            return self._numbers(self.estimator_.predict(row))[0]

        values = roll_forward(step, self._past, self.lags_, steps)
        return values if self.classes_ is None else self.classes_[values.argmax(1)]

    def predict_interval(
        self, steps: int = 1, X: Any = None, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a linear model with normal shocks. It takes the fitted weights as the true ones."""
        forecast = self.predict(steps, X)
        variances = forecast_variances(
            self._lag_weights(), self.noise_covariance_, self.lags_, steps
        )
        reach = quantile(level) * np.sqrt(variances).reshape(forecast.shape)
        return forecast - reach, forecast + reach

    def backtest(self, y: Any, X: Any = None, steps: int = 1, origins: Any = 5) -> Backtest:
        """Rolling-origin validation: fit on all before each origin, and forecast `steps` values.

        `origins` is a list, or a number of them, evenly through the second half of the series.
        """
        has_labels = is_classifier(self._fresh())
        series = _read(y, has_labels)
        last = len(series) - check_count("steps", steps)
        if not np.iterable(origins):
            first, size = min(len(series) // 2, last), check_count("origins", origins)
            origins = np.unique(np.linspace(last, first, size, dtype=int))
        if not all(0 < check_count("an origin", origin) <= last for origin in origins):
            raise ValueError(f"origins must leave {steps} of the {len(series)} values to forecast")
        X = None if X is None else read_inputs(X, _DOUBLE)[0]
        forecasts = []
        for origin in origins:
            past, future = (None, None) if X is None else (X[:origin], X[origin : origin + steps])
            forecasts.append(clone(self).fit(series[:origin], past).predict(steps, future))
        found, actual = np.array(forecasts), series[np.add.outer(origins, range(steps))]
        errors = found != actual if has_labels else (found - actual) ** 2
        return Backtest(
            np.array(origins), found, actual, errors.reshape(len(found), steps, -1).mean((0, 2))
        )

    def _fresh(self) -> Any:
        if isinstance(self.estimator, Objective):
            loss = self.estimator.loss
            has_labels = loss.has_proba or loss.target not in ("real", "count", "any")
            return (Classifier if has_labels else Regressor)(self.estimator)
        return LinearRegression() if self.estimator is None else clone(self.estimator)

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        """Labels become a column for each class."""
        return values if self.classes_ is None else (values[:, None] == self.classes_).astype(float)

    def _outside(self, X: Any, count: int) -> np.ndarray:
        if X is None:
            return np.zeros((count, 0))
        X = read_inputs(X, _DOUBLE, self._columns)[0]
        if len(X) != count:
            raise ValueError(f"X needs a row for each of {count} times, but has {len(X)}")
        return X.reshape(count, -1)

    def _lag_weights(self) -> np.ndarray:
        estimator, count = self.estimator_, len(self.lags_) * self._past[0].size
        if isinstance(estimator, LinearRegressor):
            return np.atleast_2d(estimator.coef_).T[:count]
        J = estimator.fit_.objective if isinstance(estimator, Regressor) else None
        if (
            J
            and isinstance(J.model, models.Linear)
            and not J.model.basis
            and isinstance(J.loss, losses.Squared)
        ):
            return estimator.params_["weights"][:count].reshape(count, -1)
        raise ValueError(
            "intervals are for a linear model with the squared loss: use backtest's errors"
        )


def _read(y: Any, has_labels: bool) -> np.ndarray:
    series = as_labels("y", y) if has_labels else as_finite("y", as_numbers("y", y), _DOUBLE)
    if series.ndim not in ((1,) if has_labels else (1, 2)):
        raise ValueError(
            f"y needs a value or a row of numbers for each time, not shape {series.shape}"
        )
    return series
