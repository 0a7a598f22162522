from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import nist
from jaxml import Objective, fit, losses
from tests.helpers import linear


@pytest.mark.parametrize("name", nist.LINEAR)
def test_linear_least_squares_gets_the_certified_digits(data_dir, name):
    problem, has_bias = nist.linear(data_dir, name), not name.startswith("NoInt")
    params = fit(linear(losses.Squared(), bias=has_bias), problem.X, problem.y).params
    found = np.append(params.get("bias", []), params["weights"])
    assert problem.digits(found) >= {"Filip": 6.5, "Wampler5": 5}.get(name, 7)


@pytest.mark.parametrize("name", nist.NONLINEAR)
def test_nonlinear_least_squares_gets_six_digits_from_both_starts(data_dir, name):
    problem = nist.nonlinear(data_dir, name)
    J = Objective(partial(nist.NONLINEAR[name], xp=jnp), losses.Squared())
    for start in problem.starts:
        assert problem.digits(fit(J, problem.X, problem.y, init=start).params) >= 6
