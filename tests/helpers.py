"""Data, and float64 references that share no code with jaxml."""

import contextlib

import jax
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from jaxml import Objective, losses, models, penalties


def linear(loss, lam=None, **model):
    return Objective(models.Linear(**model), loss, None if lam is None else penalties.L2(lam))


def sample(loss, rows=200, columns=3, classes=3, seed=0):
    """Gaussian columns, and targets that suit the loss."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    scores = X @ random.normal(size=(columns, classes)) / columns**0.5
    match loss:
        case losses.Softmax():
            return X, np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
        case losses.Logistic() | losses.SquaredHinge():
            return X, (random.random(rows) < expit(scores[:, 0])).astype(int)
        case losses.Poisson():
            return X, random.poisson(np.exp(scores[:, 0] / 2)).astype(float)
    return X, scores[:, 0] + 1 + random.standard_t(4, size=rows)


def row_losses(loss, z, y):
    """Each row's loss and its slope."""
    match loss:
        case losses.Squared():
            return (z - y) ** 2 / 2, z - y
        case losses.Huber():
            slope = np.clip(z - y, -loss.delta, loss.delta)
            return slope * (z - y - slope / 2), slope
        case losses.Poisson():
            return np.exp(z) - y * z, np.exp(z) - y
        case losses.Logistic():
            return np.logaddexp(0, (1 - 2 * y) * z), expit(z) - y
        case losses.SquaredHinge():
            shortfall = np.maximum(1 - (2 * y - 1) * z, 0)
            return shortfall**2, -2 * (2 * y - 1) * shortfall
    one_hot = np.eye(z.shape[1])[y]
    return logsumexp(z, axis=1) - (one_hot * z).sum(1), softmax(z, axis=1) - one_hot


class Reference:
    """J of a linear model, and its minimum by SciPy in whitened coordinates."""

    def __init__(self, loss, X, y, lam=0.0):
        self.loss, self.y = loss, y
        self.design = np.column_stack([np.ones(len(X)), X]).astype(float)
        self.lam = np.diag([0] + [lam or 0] * X.shape[1])
        outputs = (y.max() + 1,) if isinstance(loss, losses.Softmax) else ()
        shape = (len(self.lam), *outputs)
        basis = np.linalg.inv(np.linalg.qr(np.vstack([self.design, self.lam**0.5]), mode="r"))

        def whitened(vector):
            value, grad = self.evaluate(basis @ vector.reshape(shape))
            return value, (basis.T @ grad).ravel()

        options = {"ftol": 0, "gtol": 1e-12, "maxiter": 5000}
        start = np.zeros(shape).ravel()
        found = minimize(whitened, start, jac=True, method="L-BFGS-B", options=options)
        self.value, self.params = found.fun, basis @ found.x.reshape(shape)
        self.scale = min(abs(self.value), self.evaluate(np.zeros(shape))[0] - self.value)

    def evaluate(self, params):
        values, slopes = row_losses(self.loss, self.design @ params, self.y)
        ridge = self.lam @ params
        return values.sum() + np.sum(params * ridge) / 2, self.design.T @ slopes + ridge

    def gap(self, fit):
        """Relative to what CONVERGED promises."""
        params = np.concatenate([fit.params["bias"][None], fit.params["weights"]]).astype(float)
        return (self.evaluate(params)[0] - self.value) / self.scale


@contextlib.contextmanager
def compilations():
    """Yields a list that gains an entry for each program compiled."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
