import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import compare, fit, losses
from jaxml.solvers import Adam, GradientDescent, Newton
from tests.helpers import Reference, linear, sample

J = linear(losses.Logistic(), 1.0)
X, y = sample(losses.Logistic())


def test_solvers_race_from_one_start_and_keep_their_curves():
    solvers = [Newton(), GradientDescent(0.5), GradientDescent(0.5), Adam(0.01, batch_size=50)]
    race = compare(J, X, y, solvers=solvers, max_steps=300)
    assert list(race) == [
        "Newton",
        "GradientDescent(learning_rate=0.5)",
        "GradientDescent(learning_rate=0.5) #3",
        "Adam(learning_rate=0.01, batch_size=50)",
    ]
    reference = Reference(losses.Logistic(), X, y, 1.0)
    for label, entry in race.items():
        assert label in str(race)
        assert_allclose(entry.values[0], len(X) * np.log(2))
        assert_allclose(entry.gaps[-1], reference.gap(entry.fit) * reference.scale, atol=1e-7)
        for axis in entry.seconds, entry.steps, entry.passes:
            assert len(axis) == len(entry.gaps) and (np.diff(axis) > 0).all()
        assert entry.seconds[-1] <= entry.run_seconds
    assert race["Newton"].compile_seconds > 0
    assert_allclose(race["Newton"].values, fit(J, X, y, tol=1e-6).history)


def test_a_time_budget_ends_a_hopeless_run():
    race = compare(J, X, y, solvers={"crawl": GradientDescent(1e-9)}, time_budget=0.05)
    assert race["crawl"].out_of_time and not race["crawl"].fit.converged
    assert "out of time" in str(race)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="empty"):
        compare(J, X, y, solvers=[])
    with pytest.raises(ValueError, match="time_budget"):
        compare(J, X, y, time_budget=0)
