"""A multilayer perceptron by Adam, to 98% test accuracy. Every contender returns its layers."""

from collections.abc import Callable

import numpy as np

from benchmarks import data
from benchmarks.harness import Contender, Race, epochs

HIDDEN, BATCH, RATE = (1024, 256), 128, 1e-3
Layers = list[dict[str, np.ndarray]]
Fitter = Callable[[np.ndarray, np.ndarray], Layers]


def forward(layers: Layers, X: np.ndarray) -> np.ndarray:
    for layer in layers[:-1]:
        X = X @ layer["weights"] + layer["bias"]
        X = X * (X > 0)
    return X @ layers[-1]["weights"] + layers[-1]["bias"]


def ours(count: int) -> Fitter:
    import jaxml

    J = jaxml.Objective(jaxml.models.MLP(HIDDEN), jaxml.losses.Softmax())
    solver = jaxml.solvers.Adam(RATE, batch_size=BATCH)
    return lambda X, y: jaxml.fit(J, X, y, solver=solver, max_steps=count, progress=False).params


def optax_loop(count: int) -> Fitter:
    """From jaxml's start and through its batches, so that luck does not decide the epochs."""
    import jax
    import optax

    from jaxml.models import MLP

    adam = optax.adam(RATE)

    def loss(layers, X, y):
        return optax.softmax_cross_entropy_with_integer_labels(forward(layers, X), y).mean()

    def step(layers, state, X, y):
        updates, state = adam.update(jax.grad(loss)(layers, X, y), state)
        return optax.apply_updates(layers, updates), state

    step = jax.jit(step, donate_argnums=(0, 1))

    def fit(X, y):
        layers = jax.device_put(MLP(HIDDEN).init(X.shape[1], (10,)))
        state, (key, _) = adam.init(layers), jax.random.split(jax.random.key(0))
        for _ in range(count):
            key, shuffle = jax.random.split(key)
            order = np.asarray(jax.random.permutation(shuffle, len(X)))
            for rows in np.split(order, range(BATCH, len(X), BATCH)):
                layers, state = step(layers, state, X[rows], y[rows])
        return jax.device_get(layers)

    return fit


def mlp_classifier(count: int) -> Fitter:
    from sklearn.neural_network import MLPClassifier

    def fit(X, y):
        net = MLPClassifier(
            HIDDEN,
            alpha=0,
            batch_size=BATCH,
            learning_rate_init=RATE,
            max_iter=count,
            random_state=0,
        ).fit(X, y)
        return [{"weights": w, "bias": b} for w, b in zip(net.coefs_, net.intercepts_, strict=True)]

    return fit


def mnist_mlp() -> Race:
    """MNIST, MLP 784-1024-256-10, Adam; the setting is the epochs, the error is on the test set"""
    X, y, X_test, y_test = data.mnist()
    contenders = [
        Contender("jaxml", "Adam", ours, epochs),
        Contender("optax", "hand-written loop", optax_loop, epochs),
        Contender("scikit-learn", "MLPClassifier", mlp_classifier, epochs),
    ]
    return Race(
        (X, y), contenders, lambda net: np.mean(forward(net, X_test).argmax(1) != y_test), goal=0.02
    )


CASES = [mnist_mlp]
