"""Linear models with `L2(1)`. Every contender returns its weights and its bias."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, softmax

from benchmarks import data
from benchmarks.harness import Contender, Race, tolerances

Answer = tuple[np.ndarray, np.ndarray]
Fitter = Callable[[np.ndarray, np.ndarray], Answer]
SMOOTHING = 0.1


def objective(loss: str, X: np.ndarray, y: np.ndarray, answer: Answer) -> tuple[float, float]:
    """J in NumPy's float64, and half its squared gradient: the gap's bound under `L2(1)`."""
    weights, bias = (np.asarray(part, np.float64) for part in answer)
    z = X @ weights + bias
    if loss == "squared":
        value, slope = 0.5 * np.sum((z - y) ** 2), z - y
    elif loss == "logistic":
        value, slope = np.sum(np.logaddexp(0, z) - y * z), expit(z) - y
    else:
        classes, smoothing = z.shape[1], SMOOTHING * (loss == "smoothed")
        target = (1 - smoothing) * np.eye(classes)[y] + smoothing / classes
        value, slope = logsumexp(z, axis=1).sum() - np.sum(target * z), softmax(z, axis=1) - target
    squares = np.sum((X.T @ slope + weights) ** 2) + np.sum(slope.sum(0) ** 2)
    return value + 0.5 * np.sum(weights**2), squares / 2


def relative_gap(loss: str, X: np.ndarray, y: np.ndarray) -> Callable[[Answer], float]:
    """The judge. Its optimum comes from jaxml, and counts only if NumPy's gradient confirms it."""
    X = X.astype(np.float64)
    best, bound = objective(loss, X, y, ours(loss, tol=1e-13)(X, y))
    assert bound < 1e-8 * best, "the reference optimum is not certified"
    return lambda answer: max(objective(loss, X, y, answer)[0] / best - 1, 0)


def ours(loss: str, _: Any = None, *, own_functions: bool = False, tol: Any = None) -> Fitter:
    import jax
    import jax.numpy as jnp

    import jaxml
    from jaxml import losses, models, penalties

    def model(params, x):
        return x @ params["weights"] + params["bias"]

    def softmax_loss(output, y):
        return jax.nn.logsumexp(output) - output[y]

    def smoothed_loss(output, y):
        return jax.nn.logsumexp(output) - (1 - SMOOTHING) * output[y] - SMOOTHING * output.mean()

    def penalty(params):
        return 0.5 * jnp.sum(params["weights"] ** 2)

    built_in = {"squared": losses.Squared, "logistic": losses.Logistic, "softmax": losses.Softmax}
    own_functions = own_functions or loss not in built_in
    if own_functions:
        J = jaxml.Objective(model, softmax_loss if loss == "softmax" else smoothed_loss, penalty)
    else:
        J = jaxml.Objective(models.Linear(), built_in[loss](), penalties.L2(1.0))

    def fit(X, y):
        init = _zeros(loss, X, y) if own_functions else None
        params = jaxml.fit(J, X, y, init=init, tol=tol, progress=False).params
        return params["weights"], params["bias"]

    return fit


def _zeros(loss: str, X: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    shape = () if loss in ("squared", "logistic") else (y.max() + 1,)
    return {"weights": np.zeros((X.shape[1], *shape), X.dtype), "bias": np.zeros(shape, X.dtype)}


def scikit_learn(package: str, loss: str, solver: str, dtype: Any, tol: Any) -> Fitter:
    linear_model = __import__(package + ".linear_model").linear_model
    if loss == "squared":
        estimator = linear_model.Ridge(1.0, solver=solver)
    else:
        estimator = linear_model.LogisticRegression(C=1.0, solver=solver, tol=tol, max_iter=10**5)
        if solver == "liblinear":  # which penalises the intercept, less if it is scaled
            estimator.intercept_scaling = 100

    def fit(X, y):
        estimator.fit(X.astype(dtype, copy=False), y)
        return estimator.coef_.T.squeeze(), np.squeeze(estimator.intercept_)

    return fit


def glum(loss: str, solver: str, tol: float) -> Fitter:
    from glum import GeneralizedLinearRegressor

    def fit(X, y):
        family = "normal" if loss == "squared" else "binomial"
        estimator = GeneralizedLinearRegressor(
            family=family,
            alpha=1 / len(X),
            l1_ratio=0,
            solver=solver,
            gradient_tol=tol,
            max_iter=10**4,
        ).fit(X, y)
        return estimator.coef_, estimator.intercept_

    return fit


def optax_lbfgs(loss: str, dtype: Any, tol: float) -> Fitter:
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", dtype == np.float64)
    row_loss = {
        "squared": optax.l2_loss,
        "logistic": optax.sigmoid_binary_cross_entropy,
        "softmax": optax.softmax_cross_entropy_with_integer_labels,
    }[loss]

    @jax.jit
    def solve(params, X, y):
        def mean_objective(params):
            penalty = 0.5 * jnp.sum(params["weights"] ** 2)
            return (row_loss(X @ params["weights"] + params["bias"], y).sum() + penalty) / len(X)

        def step(carry):
            params, state = carry
            value, grad = optax.value_and_grad_from_state(mean_objective)(params, state=state)
            updates, state = optax.lbfgs().update(
                grad, state, params, value=value, grad=grad, value_fn=mean_objective
            )
            return optax.apply_updates(params, updates), state

        def unfinished(carry):
            count, grad = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < 5000) & (optax.tree.norm(grad, ord=jnp.inf) > tol))

        return jax.lax.while_loop(unfinished, step, (params, optax.lbfgs().init(params)))[0]

    def fit(X, y):
        params = jax.device_get(solve(_zeros(loss, X, y), X, y))
        return params["weights"], params["bias"]

    return fit


def peers(loss: str, X: np.ndarray, y: np.ndarray) -> list[Contender]:
    """All that can solve the problem. Those that form a Hessian stay out where it is huge."""
    size = math.prod(_zeros(loss, X, y)["weights"].shape)
    found = []
    for library, package in ("scikit-learn", "sklearn"), ("intelex", "sklearnex"):
        if loss == "squared":
            prepare = partial(scikit_learn, package, loss, "auto", X.dtype)
            found.append(Contender(library, "Ridge", prepare, requires=package))
            continue
        solvers = ["newton-cholesky"] * (size < 2000 and package == "sklearn") + [
            "newton-cg",
            "lbfgs",
        ]
        for dtype in dict.fromkeys([X.dtype, np.dtype(np.float64)]):
            for solver in solvers:
                prepare = partial(scikit_learn, package, loss, solver, dtype)
                found.append(Contender(library, f"{solver}, {dtype}", prepare, tolerances, package))
    if loss != "softmax":
        for solver in ["irls-ls"] * (size < 2000) + ["lbfgs"]:
            found.append(Contender("glum", solver, partial(glum, loss, solver), tolerances, "glum"))
    return [*found, Contender("optax", "lbfgs", partial(optax_lbfgs, loss, X.dtype), tolerances)]


def race(loss: str, X: np.ndarray, y: np.ndarray, *also: Contender) -> Race:
    contenders = [Contender("jaxml", "built-in", partial(ours, loss)), *also, *peers(loss, X, y)]
    return Race((X, y), contenders, relative_gap(loss, X, y))


def mnist_softmax() -> Race:
    """MNIST, softmax, 60,000 × 784, float32"""
    own = Contender("jaxml, own", "three functions", partial(ours, "softmax", own_functions=True))
    return race("softmax", *data.mnist()[:2], own)


def mnist_own_loss() -> Race:
    """MNIST with a loss that jaxml does not ship: label smoothing"""
    X, y, _, _ = data.mnist()
    own = Contender("jaxml", "three functions", partial(ours, "smoothed"))
    return Race((X, y), [own], relative_gap("smoothed", X, y))


def mnist_odd_even() -> Race:
    """MNIST, odd against even, logistic, float32"""
    X, y, _, _ = data.mnist()
    return race("logistic", X, y % 2)


def tall() -> Race:
    """Logistic, 1,000,000 × 50, correlated columns, float64"""
    return race("logistic", *data.synthetic(1_000_000, 50, correlation=0.95))


def small() -> Race:
    """Logistic, 1000 × 20, float64"""
    return race("logistic", *data.synthetic(1000, 20))


def wide() -> Race:
    """Logistic, 500 × 20,000, correlated columns, float64"""
    return race("logistic", *data.synthetic(500, 20_000, correlation=0.9))


def many_classes() -> Race:
    """Softmax, 30,000 × 128, 100 classes, correlated columns, float32"""
    return race("softmax", *data.synthetic(30_000, 128, 100, 0.8, np.float32))


def patches() -> Race:
    """Colour patches of photographs, softmax, 40,000 × 432, 6 classes, float32"""
    return race("softmax", *data.patches())


def digits() -> Race:
    """scikit-learn's digits, softmax, 1797 × 64, float64"""
    return race("softmax", *data.digits())


def california() -> Race:
    """California housing in raw units, ridge, 20,640 × 8, float64"""
    return race("squared", *data.california())


def spambase() -> Race:
    """Spambase in raw units, logistic, 4601 × 57, float64"""
    return race("logistic", *data.spambase())


def sparse_logistic() -> Race:
    """Logistic, sparse, 200,000 × 100,000 with 50 entries a row, float64"""
    return _sparse_race(*data.sparse_rows(200_000))


def sparse_words() -> Race:
    """The same, with columns by Zipf's law and rows of uneven length, as words have"""
    return _sparse_race(*data.sparse_rows(200_000, like_words=True))


def _sparse_race(X: Any, y: np.ndarray) -> Race:
    contenders = [Contender("jaxml", "built-in", partial(ours, "logistic"))] + [
        Contender(
            "scikit-learn",
            solver,
            partial(scikit_learn, "sklearn", "logistic", solver, X.dtype),
            tolerances,
        )
        for solver in ("newton-cg", "liblinear", "lbfgs", "saga")
    ]
    return Race((X, y), contenders, relative_gap("logistic", X, y))


CASES = [
    *(sparse_logistic, sparse_words),
    *(mnist_softmax, mnist_own_loss, mnist_odd_even, tall, small),
    *(wide, many_classes, patches, digits, california, spambase),
]
