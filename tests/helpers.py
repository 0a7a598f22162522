"""Data, and float64 references that share no code with jaxml."""

import contextlib
import warnings

import jax
import numpy as np
import pandas as pd
from scipy.optimize import Bounds, linprog, minimize
from scipy.special import expit, logsumexp, softmax

from jaxml import ConvergenceWarning, Objective, fit, losses, models, penalties


def linear(loss, lam=None, **model):
    return Objective(models.Linear(**model), loss, None if lam is None else penalties.L2(lam))


def quietly(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return fit(*args, **options)


def sample(loss, rows=200, columns=3, classes=3, seed=0):
    """Gaussian columns, and targets that suit the loss."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    scores = X @ random.normal(size=(columns, classes)) / columns**0.5
    match loss:
        case losses.Softmax():
            return X, np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
        case losses.Logistic() | losses.SquaredHinge() | losses.Hinge():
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
    """J of a linear model with L2(lam), L1(l1) and |w| ≤ limit, and its minimum by SciPy."""

    def __init__(self, loss, X, y, lam=0.0, l1=0.0, limit=np.inf):
        self.loss, self.y = loss, y
        self.design = np.column_stack([np.ones(len(X)), X]).astype(float)
        self.lam = np.diag([0] + [lam or 0] * X.shape[1])
        outputs = (y.max() + 1,) if isinstance(loss, losses.Softmax) else ()
        self.shape, self.l1 = (len(self.lam), *outputs), l1
        self.params = self._split_signs(limit) if l1 or limit < np.inf else self._whiten()
        self.value = self.objective(self.params)
        self.scale = min(abs(self.value), self.objective(np.zeros(self.shape)) - self.value)

    def _whiten(self):
        basis = np.linalg.inv(np.linalg.qr(np.vstack([self.design, self.lam**0.5]), mode="r"))

        def whitened(vector):
            value, grad = self.evaluate(basis @ vector.reshape(self.shape))
            return value, (basis.T @ grad).ravel()

        return basis @ _lbfgsb(whitened, np.prod(self.shape)).reshape(self.shape)

    def _split_signs(self, limit):
        """On standard columns, with each parameter as a difference of two positive ones."""
        mean, scale = self.design.mean(0), np.append(1, self.design.std(0)[1:])
        basis = np.diag(1 / scale)
        basis[0, 1:] = -mean[1:] / scale[1:]
        width = np.prod(self.shape[1:], dtype=int)
        cost = np.tile(np.repeat(np.append(0, self.l1 / scale[1:]), width), 2)
        upper = np.tile(np.repeat(np.append(np.inf, limit * scale[1:]), width), 2)

        def join(vector):
            return basis @ np.subtract(*vector.reshape(2, *self.shape))

        def split(vector):
            value, grad = self.evaluate(join(vector))
            return value + cost @ vector, cost + np.append(basis.T @ grad, -basis.T @ grad)

        return join(_lbfgsb(split, len(cost), Bounds(0, upper)))

    def evaluate(self, params):
        """The smooth part, and its gradient."""
        values, slopes = row_losses(self.loss, self.design @ params, self.y)
        ridge = self.lam @ params
        return values.sum() + np.sum(params * ridge) / 2, self.design.T @ slopes + ridge

    def objective(self, params):
        return self.evaluate(params)[0] + self.l1 * np.abs(params[1:]).sum()

    def gap(self, fit):
        """Relative to what CONVERGED promises."""
        params = np.concatenate([fit.params["bias"][None], fit.params["weights"]]).astype(float)
        return (self.objective(params) - self.value) / self.scale


def _lbfgsb(function, size, bounds=None):
    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 5000, "maxcor": 30}
    return minimize(
        function, np.zeros(size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x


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


def quantile_program(X, y, quantile, lam=0.0):
    """The least J of quantile regression with L1(lam), and its weights, by a linear program."""
    rows, columns = X.shape
    design = np.column_stack([np.ones(rows), X])
    strength = np.append(0, np.full(columns, lam))
    costs = np.concatenate([strength, strength, [quantile] * rows, [1 - quantile] * rows])
    found = linprog(costs, A_eq=np.hstack([design, -design, np.eye(rows), -np.eye(rows)]), b_eq=y)
    return found.fun, found.x[1 : columns + 1] - found.x[columns + 2 : 2 * columns + 2]


def prostate(folder):
    """ESL's table: the columns standardised on all 97 rows, lpsa, and the training flag."""
    table = pd.read_csv(folder / "esl/prostate.data", sep=r"\s+", index_col=0)
    X = table.iloc[:, :8]
    return (X - X.mean()) / X.std(), table["lpsa"], table["train"] == "T"


def heart(folder):
    table = pd.read_csv(folder / "esl/SAheart.data")
    table["famhist"] = (table["famhist"] == "Present").astype(float)
    return table[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]], table["chd"]


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def flat(params):
    """A linear model's parameters, in the order of `with_ones`."""
    return np.concatenate([params["bias"][None], params["weights"]])


def nursery(folder):
    table = pd.read_csv(folder / "nursery/nursery.data", header=None, dtype=str).add_prefix("x")
    return table.iloc[:, :-1], table.iloc[:, -1]
