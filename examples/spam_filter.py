"""A spam filter from the frequencies of 57 words and signs, and what more e-mails would gain."""

import os

import numpy as np
from matplotlib import pyplot
from sklearn.model_selection import train_test_split

import jaxml
from jaxml import estimators, losses, models, penalties, plot

table = np.loadtxt(f"{os.environ['JAXML_DATA']}/esl/spambase.data", delimiter=",")
labels = np.where(table[:, -1], "spam", "mail")
X, X_test, y, y_test = train_test_split(np.log1p(table[:, :-1]), labels, random_state=0)

J = jaxml.Objective(models.Linear(), losses.Logistic(), penalties.L2(1.0))
fit, bayes = jaxml.fit(J, X, y), estimators.BernoulliNB().fit(X, y)
print(f"naive Bayes errs on {1 - bayes.score(X_test, y_test):.1%}")
print(f"logistic regression errs on {np.mean(fit.predict(X_test) != y_test):.1%}")

# Losing mail is worse than seeing spam, so the filter acts only when it is sure.
is_blocked = fit.predict_proba(X_test)[:, 1] > 0.95
lost, caught = (is_blocked[y_test == label].mean() for label in fit.classes)
print(f"at 95% it blocks {caught:.0%} of the spam, and {lost:.1%} of the mail")

plot.learning_curve(jaxml.learning_curve(J, X, y, [30, 100, 300, 1000, 2700], metric="error"))
pyplot.show()
assert lost < 0.01 and caught > 0.4
