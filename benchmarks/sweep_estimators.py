"""The sweep's estimators. A job fits, and then scores or transforms 1,000 more rows."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import cluster, linear_model, mixture, model_selection, neighbors
from sklearn.base import is_classifier, is_regressor
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

import jaxml
from benchmarks import data
from jaxml import estimators, losses, models, penalties

Job = Callable[[], Any]
#: jaxml's job, and each peer's.
Jobs = tuple[Job, dict[str, Job]]
LARGE, MIDDLING = (120_000, 80), (25_000, 40)
_NETWORK = {"max_iter": 5, "random_state": 0}
_SEEDED = {"random_state": 0}
_NAMESAKES = dict(all_estimators())
_INTELEX = {}
if importlib.util.find_spec("sklearnex"):
    _PATCHES = importlib.import_module("sklearnex").get_patch_map().values()
    _INTELEX = {name: own for _, name, own, _ in _PATCHES}


def problem(rows: int, columns: int, has_classes: bool) -> tuple[np.ndarray, np.ndarray]:
    X, y = data.synthetic(rows, columns, classes=3, correlation=0.7)
    random = np.random.default_rng(1)
    numbers = X @ random.normal(size=columns) / columns**0.5 + random.normal(size=rows)
    return X, y if has_classes else numbers


def _jobs(ours: Any, peers: dict[str, Any], rows: int, columns: int) -> Jobs:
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

    return partial(job, ours), {name: partial(job, peer) for name, peer in peers.items()}


def _namesakes(name: str, **settings: Any) -> dict[str, Any]:
    libraries = {"scikit-learn": _NAMESAKES, "intelex": _INTELEX}
    return {peer: own[name](**settings) for peer, own in libraries.items() if name in own}


def _case(name: str, shape: tuple[int, int] = LARGE, *others: Any, **settings: Any) -> Any:
    peers = _namesakes(name, **settings) | {f"`{type(one).__name__}`": one for one in others}
    return name, (partial(_jobs, getattr(estimators, name)(**settings), peers), shape)


def _bumps(rows: int, columns: int) -> Jobs:
    X = problem(rows, columns, False)[0]
    peers = {"`rbf_kernel`": partial(rbf_kernel, X, X[:100])}
    return partial(estimators.RBFFeatures().fit_transform, X), peers


def _forecasts(rows: int, lags: int) -> Jobs:
    from statsmodels.tsa.ar_model import AutoReg

    y = np.convolve(np.random.default_rng(0).normal(size=rows), 0.8 ** np.arange(30))
    peers = {"`AutoReg`": lambda: AutoReg(y, lags).fit().forecast(50)[0]}
    return lambda: estimators.Forecaster(lags=lags).fit(y).predict(50)[0], peers


def _codes(pieces: int, rows: int, columns: int) -> Jobs:
    import faiss

    X = problem(rows, columns, False)[0].astype(np.float32)

    def by_faiss() -> Any:
        quantizer = faiss.ProductQuantizer(columns, pieces, 6)
        quantizer.cp.max_points_per_centroid, quantizer.cp.min_points_per_centroid = rows, 1
        quantizer.train(X)
        return np.square(quantizer.decode(quantizer.compute_codes(X)) - X).sum(1).mean()

    peers = {"faiss": by_faiss}
    if pieces == 1:
        ours = estimators.VectorQuantizer(64, max_iter=25, **_SEEDED)
        peers["`KMeans`"] = lambda: cluster.KMeans(64, max_iter=25).fit(X).inertia_ / rows
    else:
        ours = estimators.ProductQuantizer(pieces, 64, max_iter=25, **_SEEDED)
    return lambda: ours.fit(X).distortion(X), peers


def _rules(rows: int, columns: int) -> Jobs:
    from mlxtend.frequent_patterns import apriori, association_rules

    flags = pd.DataFrame(problem(rows, columns, False)[0] > 0.5).rename(columns=str)

    def theirs() -> Any:
        rules = association_rules(apriori(flags, 0.05), min_threshold=0.7)
        return float((rules["consequents"].map(len) == 1).sum())

    ours = estimators.AssociationRules(0.05, 0.7)
    return lambda: float(len(ours.fit(flags).rules_)), {"mlxtend": theirs}


def _shapes(rows: int, _: int) -> Jobs:
    X, y, X_test, y_test = data.mnist()
    ours = estimators.ShapeContextClassifier()
    return lambda: ours.fit(X[:rows], y[:rows]).score(X_test[:200], y_test[:200]), {}


_RIDGE = jaxml.Objective(models.Linear(), losses.Squared(), penalties.L2(1.0))
_SOFTMAX = jaxml.Objective(models.Linear(), losses.Softmax(), penalties.L2(1.0))
_KERNEL = make_pipeline(Nystroem(n_components=500), linear_model.LogisticRegression())
_K = model_selection.GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 6)})
CASES = dict(
    [
        *map(_case, ["LinearRegression", "Ridge", "RidgeCV", "LassoCV", "BayesianRidge"]),
        _case("Lasso", alpha=0.003),
        _case("ElasticNet", alpha=0.003),
        _case("LogisticRegression"),
        _case("LogisticRegressionCV", MIDDLING),
        _case("Regressor", LARGE, linear_model.Ridge(), J=_RIDGE),
        _case("Classifier", LARGE, linear_model.LogisticRegression(), J=_SOFTMAX),
        _case("MLPClassifier", **_NETWORK),
        _case("MLPRegressor", **_NETWORK),
        _case("Perceptron", max_iter=10, tol=None),
        _case("KernelRidge", (4500, 40), kernel="rbf"),
        _case("KernelLogisticRegression", MIDDLING, _KERNEL, n_components=500),
        *map(_case, ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]),
        *map(_case, ["GaussianNB", "BernoulliNB", "MultinomialNB", "CategoricalNB"]),
        *map(_case, ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]),
        _case("KNeighborsClassifierCV", (10_000, 40), _K, n_neighbors=5),
        ("ShapeContextClassifier", (_shapes, (10_000, 784))),
        _case("PolynomialFeatures", MIDDLING),
        _case("Nystroem"),
        ("RBFFeatures", (_bumps, LARGE)),
        ("Forecaster", (_forecasts, (120_000, 24))),
        _case("KMeans", max_iter=50, **_SEEDED),
        _case("MiniBatchKMeans", **_SEEDED),
        ("VectorQuantizer", (partial(_codes, 1), (120_000, 4))),
        ("ProductQuantizer", (partial(_codes, 4), MIDDLING)),
        _case("PCA"),
        _case("GaussianMixture", MIDDLING, n_components=6, **_SEEDED),
        _case("CategoricalMixture", (25_000, 12), n_components=4, n_init=1, **_SEEDED),
        _case("KernelDensity", MIDDLING),
        _case("GenerativeClassifier", LARGE, _NAMESAKES["QuadraticDiscriminantAnalysis"]()),
        _case("DensityOutlierDetector", LARGE, mixture.GaussianMixture()),
        _case("ReconstructionOutlierDetector"),
        _case("NeighborsOutlierDetector", MIDDLING, neighbors.LocalOutlierFactor(5, novelty=True)),
        _case("LocalOutlierFactor", MIDDLING, novelty=True),
        ("AssociationRules", (_rules, MIDDLING)),
    ]
)
