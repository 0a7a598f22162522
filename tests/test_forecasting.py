import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR, AutoReg

from jaxml import losses
from jaxml.estimators import Forecaster
from tests.helpers import linear

RANDOM = np.random.default_rng(0)
OUTSIDE = RANDOM.normal(size=(210, 1))
SERIES = lfilter([1], [1, -0.6, 0, 0.3], 2 + OUTSIDE[:200, 0] + RANDOM.normal(size=200))


@pytest.mark.parametrize(
    "estimator", [None, linear(losses.Squared())], ids=["default", "objective"]
)
def test_an_autoregression_matches_statsmodels(estimator):
    found = Forecaster(estimator, lags=[1, 3]).fit(SERIES, OUTSIDE[:200])
    expected = (
        AutoReg(SERIES, [1, 3], exog=OUTSIDE[:200])
        .fit()
        .get_prediction(200, 209, exog_oos=OUTSIDE[200:])
    )
    np.testing.assert_allclose(found.predict(10, OUTSIDE[200:]), expected.predicted_mean)
    np.testing.assert_allclose(
        found.predict_interval(10, OUTSIDE[200:], 0.9), expected.conf_int(0.1).T
    )
    with pytest.raises(ValueError, match="future rows"):
        found.predict(10)


def test_several_series_match_statsmodels():
    both = np.column_stack([SERIES, np.roll(SERIES, 1) + OUTSIDE[:200, 0]])
    mean, lower, _ = VAR(both).fit(2).forecast_interval(both, 6)
    found = Forecaster(lags=2).fit(both)
    np.testing.assert_allclose(found.predict(6), mean)
    np.testing.assert_allclose(
        mean - found.predict_interval(6)[0], (mean - lower) * np.sqrt(193 / 198)
    )


def test_a_backtest_sees_only_the_past():
    found = Forecaster(lags=3).backtest(SERIES, steps=4, origins=3)
    expected = [AutoReg(SERIES[:origin], 3).fit().forecast(4) for origin in (100, 148, 196)]
    np.testing.assert_allclose(found.forecasts, expected)
    np.testing.assert_allclose(
        found.scores[3], np.mean((SERIES[[103, 151, 199]] - found.forecasts[:, 3]) ** 2)
    )


def test_a_series_of_labels():
    days = ["sun", "sun", "rain", "fog"] * 20
    found = Forecaster(linear(losses.Softmax(), 0.1), lags=2).fit(days)
    assert found.predict(8).tolist() == days[:8]
    with pytest.raises(ValueError, match="intervals are for a linear model"):
        found.predict_interval(3)
