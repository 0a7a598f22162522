"""The sweep's estimators. A job fits, and then scores or transforms 1,000 more rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, linear_model, mixture, neighbors
from sklearn.base import is_classifier, is_regressor
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

import jaxml
from benchmarks import data
from jaxml import estimators, losses, models, penalties

Job = Callable[[], Any]
LARGE, MIDDLING = (120_000, 80), (25_000, 40)
_NETWORK = {"max_iter": 5, "random_state": 0}
_SEEDED = {"random_state": 0}


def problem(rows: int, columns: int, has_classes: bool) -> tuple[np.ndarray, np.ndarray]:
    X, y = data.synthetic(rows, columns, classes=3, correlation=0.7)
    random = np.random.default_rng(1)
    numbers = X @ random.normal(size=columns) / columns**0.5 + random.normal(size=rows)
    return X, y if has_classes else numbers


def _jobs(ours: Any, theirs: Any, rows: int, columns: int) -> tuple[Job, Job | None]:
    X, y = problem(rows + 1000, columns, is_classifier(ours))
    if type(ours).__name__.startswith(("Multinomial", "Categorical")):
        X = np.clip(X + 2, 0, 4).round()
    y = y if is_classifier(ours) or is_regressor(ours) else None

    def job(model: Any) -> Any:
        if y is not None:
            return model.fit(X[1000:], y[1000:]).score(X[:1000], y[:1000])
        if not hasattr(ours, "score") and hasattr(ours, "transform"):
            return model.fit_transform(X)
        model.fit(X[1000:])
        if hasattr(ours, "score"):
            return float(model.score(X[:1000]))
        return getattr(model, "score_samples", getattr(model, "kneighbors", None))(X[:1000])

    return partial(job, ours), None if theirs is None else partial(job, theirs)


def _case(
    name: str, shape: tuple[int, int] = LARGE, peer: Any = "namesake", **settings: Any
) -> Any:
    theirs = _NAMESAKES[name](**settings) if peer == "namesake" else peer
    label = "namesake" if peer == "namesake" else "" if peer is None else f"`{type(peer).__name__}`"
    return name, (partial(_jobs, getattr(estimators, name)(**settings), theirs), label, shape)


def _bumps(rows: int, columns: int) -> tuple[Job, Job]:
    X = problem(rows, columns, False)[0]
    return lambda: estimators.RBFFeatures().fit_transform(X), lambda: rbf_kernel(X, X[:100])


def _forecasts(rows: int, lags: int) -> tuple[Job, Job]:
    from statsmodels.tsa.ar_model import AutoReg

    y = np.convolve(np.random.default_rng(0).normal(size=rows), 0.8 ** np.arange(30))
    return (
        lambda: estimators.Forecaster(lags=lags).fit(y).predict(50)[0],
        lambda: AutoReg(y, lags).fit().forecast(50)[0],
    )


def _products(rows: int, columns: int) -> tuple[Job, Job]:
    import faiss

    X = problem(rows, columns, False)[0].astype(np.float32)

    def theirs() -> Any:
        quantizer = faiss.ProductQuantizer(columns, 4, 6)
        quantizer.cp.max_points_per_centroid, quantizer.cp.min_points_per_centroid = rows, 1
        quantizer.train(X)
        return np.square(quantizer.decode(quantizer.compute_codes(X)) - X).sum(1).mean()

    ours = estimators.ProductQuantizer(4, 64, max_iter=25, random_state=0)
    return lambda: ours.fit(X).distortion(X), theirs


_NAMESAKES = dict(all_estimators())
_RIDGE, _SOFTMAX = (
    jaxml.Objective(models.Linear(), loss, penalties.L2(1.0))
    for loss in (losses.Squared(), losses.Softmax())
)
CASES = dict(
    [
        *map(_case, ["LinearRegression", "Ridge", "RidgeCV", "LassoCV", "BayesianRidge"]),
        _case("Lasso", alpha=0.003),
        _case("ElasticNet", alpha=0.003),
        _case("LogisticRegression"),
        _case("LogisticRegressionCV", MIDDLING),
        _case("Regressor", peer=linear_model.Ridge(), J=_RIDGE),
        _case("Classifier", peer=linear_model.LogisticRegression(), J=_SOFTMAX),
        _case("MLPClassifier", **_NETWORK),
        _case("MLPRegressor", **_NETWORK),
        _case("Perceptron", max_iter=10, tol=None),
        _case("KernelRidge", (4500, 40), kernel="rbf"),
        _case(
            "KernelLogisticRegression",
            MIDDLING,
            make_pipeline(Nystroem(n_components=500), linear_model.LogisticRegression()),
            n_components=500,
        ),
        *map(_case, ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]),
        *map(_case, ["GaussianNB", "BernoulliNB", "MultinomialNB", "CategoricalNB"]),
        *map(_case, ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]),
        _case("PolynomialFeatures", MIDDLING),
        _case("Nystroem"),
        ("RBFFeatures", (_bumps, "`rbf_kernel`", LARGE)),
        ("Forecaster", (_forecasts, "`AutoReg`", (120_000, 24))),
        _case("KMeans", max_iter=50, **_SEEDED),
        _case("MiniBatchKMeans", **_SEEDED),
        _case("VectorQuantizer", (120_000, 4), cluster.KMeans(64, max_iter=50), n_codes=64),
        ("ProductQuantizer", (_products, "faiss", MIDDLING)),
        _case("PCA", n_components=5),
        _case("GaussianMixture", MIDDLING, n_components=6, **_SEEDED),
        _case("CategoricalMixture", (25_000, 12), None, n_components=4, n_init=1, **_SEEDED),
        _case("KernelDensity", MIDDLING),
        _case("GenerativeClassifier", peer=_NAMESAKES["QuadraticDiscriminantAnalysis"]()),
        _case("DensityOutlierDetector", peer=mixture.GaussianMixture()),
        _case("ReconstructionOutlierDetector", peer=None),
        _case("NeighborsOutlierDetector", MIDDLING, neighbors.LocalOutlierFactor(5, novelty=True)),
        _case("LocalOutlierFactor", MIDDLING, novelty=True),
    ]
)
