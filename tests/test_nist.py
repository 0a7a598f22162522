from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import nist
from jaxml import Objective, fit, losses, posterior
from tests.helpers import linear


@pytest.mark.parametrize("name", nist.LINEAR)
def test_linear_least_squares_gets_the_certified_digits(data_dir, name):
    problem, has_bias = nist.linear(data_dir, name), not name.startswith("NoInt")
    result = fit(linear(losses.Squared(), bias=has_bias), problem.X, problem.y)
    found = np.append(result.params.get("bias", []), result.params["weights"])
    assert problem.digits(found) >= {"Filip": 6.5, "Wampler5": 5}.get(name, 7)
    stderr = posterior(result, problem.X, problem.y).stderr
    found = np.append(stderr.get("bias", []), stderr["weights"])
    exact_fit = 0 if problem.stderr.any() else 1e-8
    np.testing.assert_allclose(found, problem.stderr, rtol=1e-4, atol=exact_fit)


@pytest.mark.parametrize("name", nist.NONLINEAR)
@pytest.mark.slow
def test_nonlinear_least_squares_gets_the_certified_digits_from_both_starts(data_dir, name):
    problem = nist.nonlinear(data_dir, name)
    J = Objective(partial(nist.NONLINEAR[name], xp=jnp), losses.Squared())
    for start in problem.starts:
        result = fit(J, problem.X, problem.y, init=start)
        assert problem.digits(result.params) >= 6
    # Lanczos1's residuals are 1e-13, of which float64 holds only three digits.
    noise = 8.9156129349e-14**2 if name == "Lanczos1" else None
    stderr = posterior(result, problem.X, problem.y, noise_variance=noise).stderr
    np.testing.assert_allclose(stderr, problem.stderr, rtol=1e-4)
