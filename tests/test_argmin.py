import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import Status, argmin, losses
from jaxml.solvers import LBFGS, Newton
from tests.helpers import compilations, linear, sample

X, y = (array.astype(np.float32) for array in sample(losses.Squared()))


def ridge(lam):
    return argmin(linear(losses.Squared(), lam, bias=False), {"weights": jnp.zeros(3)}, X, y)


def closed_form(lam):
    return jnp.linalg.solve(X.T @ X + lam * jnp.eye(3), X.T @ y)


def rosenbrock(p):
    return jnp.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


@pytest.mark.parametrize("solver", [Newton(), LBFGS()], ids=repr)
def test_rosenbrock(solver):
    solution = argmin(rosenbrock, jnp.array([-1.2, 1.0]), solver=solver)
    assert solution.converged
    assert_allclose(solution.params, 1, atol=1e-4)


def test_under_jit_and_vmap():
    lams = jnp.array([0.0, 10.0, 1000.0])
    solutions = jax.jit(jax.vmap(ridge))(lams)
    assert solutions.converged.all()
    assert_allclose(solutions.params["weights"], jax.vmap(closed_form)(lams), rtol=1e-4)


def test_the_gradient_is_implicit():
    found = jax.grad(lambda lam: ridge(lam).params["weights"].sum())(50.0)
    assert_allclose(found, jax.grad(lambda lam: closed_form(lam).sum())(50.0), rtol=1e-4)


def test_a_function_may_close_over_traced_values():
    def root(a):
        return argmin(lambda p: p["x"] ** 4 / 4 - a * p["x"], {"x": 1}).params["x"]

    assert_allclose(jax.value_and_grad(root)(8.0), (2, 1 / 12), rtol=1e-5)


def test_a_second_call_compiles_nothing():
    ridge(1.0)
    with compilations() as compiled:
        ridge(2.0)
    assert not compiled


def test_bad_numbers_give_a_status_and_bad_shapes_an_error():
    assert argmin(jnp.log, -1.0).status == Status.NON_FINITE
    with pytest.raises(ValueError, match="scalar"):
        argmin(jnp.sin, jnp.zeros(2))
    with pytest.raises(ValueError, match="same number of rows"):
        argmin(linear(losses.Squared()), {"weights": jnp.zeros(3), "bias": 0.0}, X, y[1:])


def test_products_ask_for_full_precision():
    text = jax.jit(ridge).lower(1.0).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
