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


def test_the_band_of_a_mean_is_the_posteriors_own_interval():
    J = jaxml.Objective(lambda p, x: p[0] + p[1] * x, lambda output, y: (output - y) ** 2)
    x, heights = np.arange(5.0), [0.1, 1.3, 1.7, 3.2, 3.9]
    post = jaxml.posterior(jaxml.fit(J, x, heights, init=np.zeros(2)), x, heights)
    band = plot.curve(post, x, heights).collections[0].get_paths()[0].vertices
    at_zero, expected = band[band[:, 0] == 0, 1], post.interval(lambda p: p[0])
    np.testing.assert_allclose([at_zero.min(), at_zero.max()], expected[2:])
    assert band[:, 0].min() == 0 and band[:, 0].max() == 4


@pytest.mark.parametrize("names", [["no", "yes"], [1, 2, 5]])
def test_a_classifiers_curves_are_probabilities(names):
    labels = np.array(names)[np.argsort(np.argsort(y)) * len(names) // len(y)]
    model = estimators.LinearDiscriminantAnalysis().fit(FRAME[["b"]], labels)
    ax = plot.curve(model, FRAME["b"], labels)
    expected = model.predict_proba(pd.DataFrame({"b": ax.lines[0].get_xdata()}))
    shown = np.transpose([line.get_ydata() for line in ax.lines])
    np.testing.assert_allclose(shown, expected[:, len(names) == 2 :])
    heights = ax.collections[-1].get_offsets()[:, 1].filled(0)
    np.testing.assert_array_equal(heights, labels == names[-1])


def test_a_boundary_draws_every_row():
    rows, labels = X[:, :2], np.where(y > 1, "high", "low")
    ax = plot.boundary(estimators.KMeans(3, random_state=0).fit(rows), rows, labels)
    assert sum(len(marks.get_offsets()) for marks in ax.collections[-2:]) == len(X)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(dict.fromkeys(labels))


def test_odd_values_do_not_spoil_the_view():
    J, rates = linear(losses.Squared()), {"calm": 0.3, "wild": 50.0}
    steps = {name: solvers.GradientDescent(rate) for name, rate in rates.items()}
    race = jaxml.compare(J, X[:, 0], y, solvers=steps)
    low, high = plot.convergence(race).get_ylim()
    assert low < race["calm"].gaps[5] and race["wild"].gaps[0] < high < 1e9
    colours = np.full((2, 4, 5, 3), 1.02)
    assert plot.images(colours).images[0].get_array().min() == 1
    greys = np.array([[[np.nan, 1], [2, 3]]])
    assert plot.images(greys).images[0].get_clim() == (0, 3)
    assert plot.images(colours[0]).images[0].get_array().shape == (5, 5, 3)
    with pytest.raises(ValueError, match="may be one image"):
        plot.images(np.eye(16))
    belief = jaxml.BayesianRegression().update(X, y)
    assert plot.evidence(dict.fromkeys([0, 0.01, 1, 100], belief)).get_xscale() == "symlog"
    assert len(plot.evidence(dict.fromkeys([1, np.inf], belief)).get_xticks()) == 2
