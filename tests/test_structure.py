import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml import Objective, fit, losses, models, penalties
from jaxml.solvers.structure import Structure
from tests.helpers import linear, sample

X = np.ones((5, 4), np.float32)


@jax.custom_vjp
def custom_dot(w, x):
    return w @ x


custom_dot.defvjp(lambda w, x: (w @ x, x), lambda x, g: (g * x, None))


def structure(model, *shapes):
    params = [np.zeros(shape, np.float32) for shape in shapes]
    J = Objective(
        lambda p, x: model(*p, x), lambda output, y: sum(map(jnp.sum, jax.tree.leaves(output)))
    )
    return Structure.of(J, None, params, X, X)


@pytest.mark.parametrize(
    ("model", "is_linear"),
    [
        (lambda w, x: w @ x + jnp.log(x[0]), True),
        (jax.jit(lambda w, x: w @ jnp.sin(x)), True),
        (lambda w, x: jnp.where(x[0] > 0, w[0], w[1]), True),
        (lambda w, x: jax.lax.scan(lambda s, wx: (s + wx[0] * wx[1], None), 0.0, (w, x))[0], True),
        (custom_dot, True),
        (lambda w, x: jax.nn.relu(w @ x), False),
        (lambda w, x: jnp.abs(w) @ x, False),
        (lambda w, x: w[0] * w[1] * x[0], False),
        (jax.jit(lambda w, x: jnp.exp(w) @ x), False),
    ],
)
def test_linearity_is_found_from_the_function(model, is_linear):
    assert structure(model, 4).linear == is_linear


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (lambda W, b, x: x @ W + b, [(4, 4), 4]),
        (lambda W, b, x: W @ x + b, [(4, 4), 4]),
        (lambda W, x: jnp.sum(x[:, None] * W, 0), [(4, 3)]),
        (lambda w, x: w.reshape(3, 4) @ jax.nn.relu(x), [12]),
        (lambda w, x: x @ w[:12].reshape(4, 3) + w[12:], [15]),
        (lambda W, x: jnp.einsum("akb,ab->k", W, x.reshape(2, 2)), [(2, 3, 2)]),
    ],
)
def test_the_layout_makes_the_model_a_matrix_product(model, shapes):
    found = structure(model, *shapes)
    random = np.random.default_rng(0)
    vector, x = (random.normal(size=size).astype(np.float32) for size in (found.size, 4))
    params = found.packing.unpack(vector)
    features = found.layout.features_in(jax.grad(lambda p: model(*p, x)[0])(params))
    matrix = found.layout.to_matrix(vector)
    assert_allclose(matrix @ features, model(*params, x), atol=1e-5)
    assert_allclose(found.layout.to_vector(matrix), vector)


def test_outputs_with_features_of_their_own_have_no_layout():
    assert structure(lambda W, x: (W * x.reshape(2, 2)).sum(1), (2, 2)).layout is None


def test_a_users_functions_take_the_same_steps_as_the_built_in_ones():
    X, y = sample(losses.Softmax(), rows=3000, columns=40, classes=5)
    X = X @ np.triu(np.ones((40, 40)))
    own = Objective(
        lambda p, x: p["W"] @ x + p["b"],
        lambda output, y: jax.nn.logsumexp(output) - output[y],
        lambda p: 0.5 * jnp.sum(p["W"] ** 2),
    )
    ours = fit(linear(losses.Softmax(), 1.0), X, y)
    theirs = fit(own, X, y, init={"W": np.zeros((5, 40)), "b": np.zeros(5)})
    assert_allclose(theirs.history, ours.history, rtol=1e-9)
    assert ours.steps < 25


def test_convexity_is_claimed_for_built_in_parts_only():
    def convex(model, loss, penalty):
        params = jax.tree.map(np.float32, model.init(4, ()))
        return Structure.of(Objective(model, loss, penalty), None, params, X, X[:, 0]).convex

    assert convex(models.Linear(), losses.Huber(), penalties.L2() + penalties.L2())
    assert not convex(models.MLP(), losses.Squared(), None)
    assert not convex(models.Linear(), lambda f, y: jnp.log1p((f - y) ** 2), None)
    assert not convex(
        models.Linear(), losses.Squared(), penalties.L2() + (lambda p: -(p["bias"] ** 2))
    )
