"""A series as rows of lagged features, and forecasts that feed on themselves."""

from collections.abc import Callable, Sequence

import numpy as np


def lagged(series: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    """For each time from max(lags) on, the values that many steps before. Their targets are
    `series[max(lags):]`.

    >>> lagged(np.arange(4), [1, 2])
    array([[1, 0],
           [2, 1]])
    """
    times = np.arange(max(lags), len(series))
    return series[times[:, None] - np.asarray(lags)].reshape(len(times), -1)


def roll_forward(
    step: Callable[[int, np.ndarray], np.ndarray], past: np.ndarray, lags: Sequence[int], steps: int
) -> np.ndarray:
    """`steps` further values. `step(number, features)` gives each from its lagged features."""
    reach = max(lags)
    values = np.concatenate([past[-reach:], np.zeros((steps, *past.shape[1:]), past.dtype)])
    for number in range(steps):
        values[reach + number] = step(number, values[reach + number - np.asarray(lags)].ravel())
    return values[reach:]


def forecast_variances(
    weights: np.ndarray, noise: np.ndarray, lags: Sequence[int], steps: int
) -> np.ndarray:
    """For each step and series of a linear autoregression whose shocks have the covariance `noise`.

    The error of a forecast is the sum of the responses to the shocks that came in between.
    """
    responses = np.zeros((len(noise), steps, len(noise)))
    for response, shock in zip(responses, np.eye(len(noise)), strict=True):
        past = np.vstack([np.zeros((max(lags), len(noise))), shock])
        response[0] = shock
        response[1:] = roll_forward(lambda _, features: features @ weights, past, lags, steps - 1)
    return np.einsum("ati,ab,bti->ti", responses, noise, responses).cumsum(0)
