"""Two years ahead, for a monthly series with a season, from its last 13 values."""

import numpy as np
from matplotlib import pyplot

from jaxml import estimators

random, months = np.random.default_rng(0), np.arange(204)
series = 10 + 0.02 * months + 2 * np.sin(months * np.pi / 6) + 0.3 * random.normal(size=204)
past, future = series[:180], series[180:]

model = estimators.Forecaster(lags=13).fit(past)
lower, upper = model.predict_interval(24)
print("mean squared errors 1 to 3 months ahead:", model.backtest(past, steps=3, origins=24).scores)

_, ax = pyplot.subplots(figsize=(9, 3.5), layout="constrained")
ax.plot(months[120:], series[120:], "k.", months[180:], model.predict(24))
ax.fill_between(months[180:], lower, upper, alpha=0.2)
ax.set(xlabel="month")
pyplot.show()
assert np.mean((lower < future) & (future < upper)) > 0.8
