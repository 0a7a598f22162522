"""California's house prices: the order in which the lasso takes the columns, and their errors."""

import os

import numpy as np
import pandas as pd
from matplotlib import pyplot

import jaxml
from jaxml import losses, models, penalties, plot

names = ["longitude", "latitude", "age", "rooms", "bedrooms", "people", "households", "income"]
file = f"{os.environ['JAXML_DATA']}/california/cal_housing.data"
table = pd.read_csv(file, names=[*names, "price"])
X, y = (table[names] - table[names].mean()) / table[names].std(), np.log(table["price"])


def lasso(lam):
    return jaxml.Objective(models.Linear(), losses.Squared(), penalties.L1(lam))


fits = jaxml.path(lasso, X, y, count=40)
plot.path(fits)
pyplot.show()

# Districts near each other err together, so the errors are clustered by degree square.
squares = table["longitude"] // 1 * 100 + table["latitude"] // 1
fit = jaxml.fit(jaxml.Objective(models.Linear(), losses.Squared()), X, y)
print(jaxml.posterior(fit, X, y, groups=squares).summary())
assert X.columns[fits[1].params["weights"] != 0].tolist() == ["income"]
