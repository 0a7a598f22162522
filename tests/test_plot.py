"""What the pictures draw, read back from their axes; and what a notebook shows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.stats import multivariate_normal

import jaxml
from jaxml import estimators, features, losses, models, penalties, plot, solvers
from tests.helpers import linear, sample

X, y = sample(losses.Squared())
NAME = "<b>$_x^$"
FRAME = pd.DataFrame(X, columns=[NAME, "b", "c"])


def test_a_race_on_its_surface():
    race = jaxml.compare(
        linear(losses.Squared()),
        X[:, 0],
        y,
        solvers={NAME: solvers.GradientDescent(0.3)},
        track=True,
    )
    ax = pyplot.subplots()[1]
    assert plot.surface(race, X[:, 0], y, ax=ax) is ax
    track = ax.lines[0].get_xydata()
    values = np.square(track[:, :1] + track[:, 1:] * X[:, 0] - y).sum(1) / 2
    np.testing.assert_allclose(values, race[NAME].values)
    np.testing.assert_allclose(
        plot.convergence(race, "steps").lines[0].get_ydata()[:5], values[:5] - values.min()
    )
    ax.figure.canvas.draw()
    assert NAME not in race._repr_html_() and "&lt;b&gt;" in race._repr_html_()


def test_a_boundary_lies_where_the_classes_are_even():
    rows, labels = FRAME.iloc[:, :2], np.where(y > 1, "$", "_no")
    model = estimators.LinearDiscriminantAnalysis().fit(rows, labels)
    ax = plot.boundary(model, rows, labels)
    line = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(line @ model.coef_[0] + model.intercept_, 0, atol=1e-3)
    ax.figure.canvas.draw()
    with pytest.raises(ValueError, match="2 columns"):
        plot.boundary(model, X)


def test_a_belief_and_its_band():
    belief = jaxml.BayesianRegression(features.Polynomial(1, constant=True)).update(X[:5, 0], y[:5])
    ax = plot.curve(belief, X[:5, 0], y[:5], samples=3)
    across, mean = ax.lines[0].get_data()
    np.testing.assert_allclose(mean, belief.mean[0] + belief.mean[1] * across)
    assert len(ax.lines) == 4
    assert (
        ax.collections[0].get_paths()[0].vertices[:, 1].max()
        == belief.predict(across).interval()[1].max()
    )
    limits, side = [(-2, 2), (-2, 2)], np.linspace(-2, 2, 200)
    points = np.dstack(np.meshgrid(side, side))
    density = multivariate_normal(belief.mean, belief.covariance).pdf(points)
    np.testing.assert_allclose(
        plot.belief(belief, limits=limits).collections[0].get_array(), density / density.max()
    )
    shown = plot.likelihood(belief, X[:5, 0], y[:5], limits=limits).collections[0].get_array()
    product = shown * multivariate_normal([0, 0]).pdf(points)
    np.testing.assert_allclose(product / product.max(), density / density.max())
    assert plot.evidence({1: belief}).lines[0].get_ydata() == [belief.log_evidence]


def test_searches_and_paths():
    def make(lam):
        return jaxml.Objective(models.Linear(), losses.Squared(), penalties.L1(lam))

    search = jaxml.cross_validate(make, FRAME, y, {"lam": [100.0, 0.1, 10.0]})
    ax = plot.validation(search)
    assert (
        ax.get_xscale() == "log"
        and ax.lines[1].get_ydata().tolist() == search.scores[[1, 2, 0]].tolist()
    )
    curve = jaxml.learning_curve(make(1.0), FRAME, y, [20, 100])
    np.testing.assert_array_equal(plot.learning_curve(curve).lines[1].get_ydata(), curve.scores)
    fits = jaxml.path(make, FRAME, y, [1.0, 50.0])
    ax = plot.path(fits)
    assert sorted(line.get_ydata()[0] for line in ax.lines) == sorted(fits[0].params["weights"])
    ax.figure.canvas.draw()
    assert (
        "weights[&lt;b&gt;$_x^$]" in search.fit._repr_html_() and "held out" in search._repr_html_()
    )
    assert repr(search.summary()) == str(search.summary())


def test_a_grid_holds_each_image():
    pictures = np.arange(5 * 16.0).reshape(5, 16)
    sheet = plot.images(pictures, list("abcde"), columns=3).images[0].get_array()
    np.testing.assert_array_equal(sheet[-4:, 5:9], pictures[4].reshape(4, 4))
    assert sorted(sheet.compressed()) == list(range(80))
