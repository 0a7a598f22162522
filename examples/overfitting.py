"""Ten noisy points of a sine. A polynomial's degree, or its penalty, decides how well it fits."""

import numpy as np
from matplotlib import pyplot

import jaxml
from jaxml import features, losses, models, penalties, plot

random = np.random.default_rng(0)
x = np.append(np.linspace(0, 1, 10), random.random(100))
y = np.sin(2 * np.pi * x) + 0.3 * random.normal(size=110)
train, test = np.arange(10), np.arange(10, 110)


def polynomial(degree=9, lam=0.0):
    model = models.Linear(basis=features.Polynomial(degree, constant=True), bias=False)
    return jaxml.Objective(model, losses.Squared(), penalties.L2(lam))


def rms(y_true, y_pred):
    return np.sqrt(np.mean((y_true - y_pred) ** 2))


_, panels = pyplot.subplot_mosaic("abcd;eeee", figsize=(11, 6), layout="constrained")
for panel, degree in zip("abcd", [0, 1, 3, 9], strict=True):
    fit = jaxml.fit(polynomial(degree), x[train], y[train])
    plot.curve(fit, x[train], y[train], span=(0, 1), ax=panels[panel])
    panels[panel].set(title=f"degree {degree}", ylim=(-1.6, 1.6))

search = jaxml.cross_validate(
    lambda ln_lam: polynomial(9, np.exp(ln_lam)),
    x,
    y,
    grid={"ln_lam": np.arange(-34.0, 1, 2)},
    cv=[(train, test)],
    metric=rms,
)
plot.validation(search, ax=panels["e"]).set(title="degree 9", xlabel="ln λ", ylabel="RMS error")
pyplot.show()
assert -34 < search.best["ln_lam"] < 0
