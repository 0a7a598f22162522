"""The sweep's functions. Unless a row says otherwise, they fit logistic regression."""

import pickle
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import linear_model, model_selection

import jaxml
from benchmarks.sweep_estimators import LARGE, MIDDLING, Job, problem
from jaxml import losses, models, penalties

_LAMS = np.geomspace(0.1, 1000, 8)


def _make(lam: Any = 1.0) -> jaxml.Objective:
    return jaxml.Objective(models.Linear(), losses.Logistic(), penalties.L2(lam))


def _peer(**settings: Any) -> Any:
    """The quickest of scikit-learn's solvers that reaches the optimum on these data."""
    return linear_model.LogisticRegression(solver="newton-cholesky", **settings)


def fit(X: Any, y: Any) -> tuple[Job, Job]:
    return lambda: jaxml.fit(_make(), X, y).params["weights"][
        0
    ], lambda: _peer().fit(X, y).coef_[0, 0]


def predict(X: Any, y: Any) -> tuple[Job, Job]:
    ours, theirs = jaxml.fit(_make(), X, y), _peer().fit(X, y)
    return lambda: ours.predict_proba(X)[0, 1], lambda: theirs.predict_proba(X)[0, 1]


def argmin(X: Any, y: Any) -> tuple[Job, Job]:
    X, init = X.astype(np.float32), models.Linear().init(X.shape[1], ())
    return (
        lambda: float(jaxml.argmin(_make(), init, X, y).params["weights"][0]),
        lambda: _peer().fit(X, y).coef_[0, 0],
    )


def cross_validate(X: Any, y: Any) -> tuple[Job, Job]:
    folds = model_selection.StratifiedKFold(5)
    search = linear_model.LogisticRegressionCV(
        Cs=1 / _LAMS, cv=folds, scoring="neg_log_loss", solver="newton-cholesky"
    )
    return (
        lambda: jaxml.cross_validate(_make, X, y, {"lam": _LAMS}, cv=folds).best_score,
        lambda: -next(iter(search.fit(X, y).scores_.values())).mean(0).max(),
    )


def tune(X: Any, y: Any) -> tuple[Job, Job]:
    folds = model_selection.StratifiedKFold(5)
    return lambda: jaxml.tune(_make, X, y, start={"lam": 1.0}, cv=folds).score, cross_validate(
        X, y
    )[1]


def path(X: Any, y: Any) -> tuple[Job, Job]:
    def theirs() -> Any:
        model = _peer(warm_start=True)
        return [model.set_params(C=1 / lam).fit(X, y).coef_[0, 0] for lam in _LAMS[::-1]][-1]

    return lambda: jaxml.path(_make, X, y, _LAMS)[0].params["weights"][0], theirs


def learning_curve(X: Any, y: Any) -> tuple[Job, Job]:
    sizes, options = (
        [0.2, 0.5, 1.0],
        {"scoring": "neg_log_loss", "shuffle": True, "random_state": 0},
    )
    return (
        lambda: jaxml.learning_curve(_make(), X, y, sizes).scores[-1],
        lambda: (
            -model_selection.learning_curve(_peer(), X, y, train_sizes=sizes, **options)[2][
                -1
            ].mean()
        ),
    )


def posterior(X: Any, y: Any) -> tuple[Job, Job]:
    """With the fit."""
    import statsmodels.api as sm

    J = jaxml.Objective(models.Linear(), losses.Logistic())
    return (
        lambda: jaxml.posterior(jaxml.fit(J, X, y), X, y).stderr["weights"][0],
        lambda: sm.Logit(y, sm.add_constant(X)).fit(disp=0).bse[1],
    )


def bootstrap(X: Any, y: Any) -> tuple[Job, Job]:
    fitted = jaxml.fit(_make(), X, y)

    def theirs() -> Any:
        model, draws = (
            _peer(warm_start=True),
            np.random.default_rng(0).integers(len(y), size=(30, len(y))),
        )
        return np.std([model.fit(X[rows], y[rows]).coef_[0, 0] for rows in draws], ddof=1)

    return lambda: jaxml.bootstrap(fitted, X, y, replicates=30).stderr["weights"][0], theirs


def bayesian_regression(X: Any, y: Any) -> tuple[Job, Job]:
    return (
        lambda: jaxml.BayesianRegression(bias=True).update(X, y).maximise_evidence().beta,
        lambda: linear_model.BayesianRidge().fit(X, y).alpha_,
    )


def compare(X: Any, y: Any) -> tuple[Job, None]:
    return lambda: jaxml.compare(_make(), X, y, solvers=[jaxml.solvers.LBFGS()]), None


def check(X: Any, y: Any) -> tuple[Job, None]:
    return partial(jaxml.check, _make(), models.Linear().init(X.shape[1], ()), X, y), None


def save_and_load(X: Any, y: Any) -> tuple[Job, Job]:
    fitted, theirs, folder = (
        jaxml.fit(_make(), X, y),
        _peer().fit(X, y),
        tempfile.TemporaryDirectory(),
    )

    def ours() -> Any:
        jaxml.save(fitted, file := Path(folder.name, "fit"))
        return jaxml.load(file)

    def pickled() -> Any:
        (file := Path(folder.name, "pickle")).write_bytes(pickle.dumps(theirs))
        return pickle.loads(file.read_bytes())

    return ours, pickled


def _on_data(case: Any, rows: int, columns: int) -> tuple[Job, Job | None]:
    X, y = problem(rows, columns, False)
    return case(X, (y > 0).astype(int))


CASES = {
    name: (partial(_on_data, case), peer, shape)
    for name, case, peer, shape in [
        ("fit", fit, "`LogisticRegression`", LARGE),
        ("Fit.predict_proba", predict, "the same", LARGE),
        ("argmin", argmin, "the same, in float32", LARGE),
        ("cross_validate", cross_validate, "`LogisticRegressionCV`, 8 values", MIDDLING),
        ("tune", tune, "the same", MIDDLING),
        ("path", path, "8 warm starts", LARGE),
        ("learning_curve", learning_curve, "namesake", MIDDLING),
        ("posterior", posterior, "statsmodels' `Logit`", LARGE),
        ("bootstrap", bootstrap, "30 warm starts", MIDDLING),
        ("BayesianRegression", bayesian_regression, "`BayesianRidge`", LARGE),
        ("compare", compare, "", LARGE),
        ("check", check, "", LARGE),
        ("save, load", save_and_load, "`pickle`", LARGE),
    ]
}
