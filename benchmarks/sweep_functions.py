"""The sweep's functions. Unless a row says otherwise, they fit logistic regression."""

import pickle
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn import linear_model, model_selection

import jaxml
from benchmarks.sweep_estimators import LARGE, MIDDLING, Jobs, problem
from jaxml import losses, models, penalties

LAMS = np.geomspace(0.1, 1000, 8)
_FOLDS = model_selection.StratifiedKFold(5)
_UNPENALISED = jaxml.Objective(models.Linear(), losses.Logistic())


def make(lam: Any = 1.0) -> jaxml.Objective:
    return jaxml.Objective(models.Linear(), losses.Logistic(), penalties.L2(lam))


def _peer(**settings: Any) -> Any:
    """The quickest of scikit-learn's solvers that reaches the optimum on these data."""
    return linear_model.LogisticRegression(solver="newton-cholesky", **settings)


def fit(X: Any, y: Any) -> Jobs:
    peers = {"`LogisticRegression`": lambda: _peer().fit(X, y).coef_[0, 0]}
    return lambda: jaxml.fit(make(), X, y).params["weights"][0], peers


def predictions(method: str, rows: slice, X: Any, y: Any) -> Jobs:
    ours, theirs = (getattr(one, method) for one in (jaxml.fit(make(), X, y), _peer().fit(X, y)))
    return partial(ours, X[rows]), {"`LogisticRegression`": partial(theirs, X[rows])}


def summary(X: Any, y: Any) -> Jobs:
    return jaxml.fit(make(), X, y).summary, {}


def argmin(X: Any, y: Any) -> Jobs:
    X, init = X.astype(np.float32), models.Linear().init(X.shape[1], ())
    return lambda: float(jaxml.argmin(make(), init, X, y).params["weights"][0]), fit(X, y)[1]


def cross_validate(X: Any, y: Any) -> Jobs:
    search = linear_model.LogisticRegressionCV(
        Cs=1 / LAMS, cv=_FOLDS, scoring="neg_log_loss", solver="newton-cholesky"
    )

    def theirs() -> Any:
        return -next(iter(search.fit(X, y).scores_.values())).mean(0).max()

    peers = {"`LogisticRegressionCV`, 8 values": theirs}
    return lambda: jaxml.cross_validate(make, X, y, {"lam": LAMS}, cv=_FOLDS).best_score, peers


def tune(X: Any, y: Any) -> Jobs:
    return lambda: jaxml.tune(make, X, y, {"lam": 1.0}, cv=_FOLDS).score, cross_validate(X, y)[1]


def path(X: Any, y: Any) -> Jobs:
    def theirs() -> Any:
        model = _peer(warm_start=True)
        return [model.set_params(C=1 / lam).fit(X, y).coef_[0, 0] for lam in LAMS[::-1]][-1]

    return lambda: jaxml.path(make, X, y, LAMS)[0].params["weights"][0], {"8 warm starts": theirs}


def learning_curve(X: Any, y: Any) -> Jobs:
    sizes, options = [0.2, 0.5, 1.0], {"scoring": "neg_log_loss", "shuffle": True}

    def theirs() -> Any:
        found = model_selection.learning_curve(_peer(), X, y, train_sizes=sizes, **options)
        return -found[2][-1].mean()

    return lambda: jaxml.learning_curve(make(), X, y, sizes).scores[-1], {"scikit-learn": theirs}


def posterior(X: Any, y: Any) -> Jobs:
    """With the fit."""
    import statsmodels.api as sm

    peers = {"statsmodels": lambda: sm.Logit(y, sm.add_constant(X)).fit(disp=0).bse[1]}
    return lambda: jaxml.posterior(jaxml.fit(_UNPENALISED, X, y), X, y).stderr["weights"][0], peers


def posterior_predict(X: Any, y: Any) -> Jobs:
    """Of least squares."""
    import statsmodels.api as sm

    line = jaxml.fit(jaxml.Objective(models.Linear(), losses.Squared()), X, y)
    ours, rows = jaxml.posterior(line, X, y), sm.add_constant(X)
    theirs = sm.OLS(y, rows).fit()
    peers = {"statsmodels": lambda: theirs.get_prediction(rows).se_mean[0]}
    return lambda: ours.predict(X).stderr[0], peers


def bootstrap(X: Any, y: Any) -> Jobs:
    fitted = jaxml.fit(make(), X, y)

    def theirs() -> Any:
        model = _peer(warm_start=True)
        draws = np.random.default_rng(0).integers(len(y), size=(30, len(y)))
        return np.std([model.fit(X[rows], y[rows]).coef_[0, 0] for rows in draws], ddof=1)

    peers = {"30 warm starts": theirs}
    return lambda: jaxml.bootstrap(fitted, X, y, replicates=30).stderr["weights"][0], peers


def bayesian_regression(X: Any, y: Any) -> Jobs:
    peers = {"`BayesianRidge`": lambda: linear_model.BayesianRidge().fit(X, y).alpha_}
    return lambda: jaxml.BayesianRegression(bias=True).update(X, y).maximise_evidence().beta, peers


def error_interval(_: Any, y: Any) -> Jobs:
    peers = {"SciPy": lambda: binomtest(y.sum(), len(y)).proportion_ci().low}
    return lambda: jaxml.error_interval(y.mean(), len(y))[0], peers


def bound(function: Any, X: Any, _: Any) -> Jobs:
    return partial(function, 0.1, *X.shape), {}


def compare(X: Any, y: Any) -> Jobs:
    return partial(jaxml.compare, make(), X, y, solvers=[jaxml.solvers.LBFGS()]), {}


def check(X: Any, y: Any) -> Jobs:
    return partial(jaxml.check, make(), models.Linear().init(X.shape[1], ()), X, y), {}


def save_and_load(X: Any, y: Any) -> Jobs:
    fitted, theirs = jaxml.fit(make(), X, y), _peer().fit(X, y)
    folder = tempfile.TemporaryDirectory()

    def ours() -> Any:
        jaxml.save(fitted, file := Path(folder.name, "fit"))
        return jaxml.load(file)

    def pickled() -> Any:
        (file := Path(folder.name, "pickle")).write_bytes(pickle.dumps(theirs))
        return pickle.loads(file.read_bytes())

    return ours, {"`pickle`": pickled}


def on_labels(case: Any, rows: int, columns: int) -> Jobs:
    X, y = problem(rows, columns, False)
    return case(X, (y > 0).astype(int))


CASES = {
    name: (partial(on_labels, case), shape)
    for name, case, shape in [
        ("fit", fit, LARGE),
        ("Fit.predict", partial(predictions, "predict", slice(None)), LARGE),
        ("Fit.predict_proba", partial(predictions, "predict_proba", slice(None)), LARGE),
        ("Fit.predict(X[:1])", partial(predictions, "predict", slice(1)), LARGE),
        ("Fit.summary", summary, LARGE),
        ("argmin", argmin, LARGE),
        ("cross_validate", cross_validate, MIDDLING),
        ("tune", tune, MIDDLING),
        ("path", path, LARGE),
        ("learning_curve", learning_curve, MIDDLING),
        ("posterior", posterior, LARGE),
        ("Posterior.predict", posterior_predict, LARGE),
        ("bootstrap", bootstrap, MIDDLING),
        ("BayesianRegression", bayesian_regression, LARGE),
        ("error_interval", error_interval, LARGE),
        ("finite_class_bound", partial(bound, jaxml.finite_class_bound), LARGE),
        ("vc_bound", partial(bound, jaxml.vc_bound), LARGE),
        ("compare", compare, LARGE),
        ("check", check, LARGE),
        ("save, load", save_and_load, LARGE),
    ]
}
