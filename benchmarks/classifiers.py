"""Classifiers through their estimators. The error is the share of the test rows that are wrong."""

import importlib
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import Attempts, Contender, Race
from benchmarks.linear import Fitter

_OURS = "jaxml.estimators."


def made(path: str, **options: Any) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)(**options)


def classify(path: str, options: dict[str, Any], setting: Any) -> Fitter:
    more = setting if isinstance(setting, dict) else {}
    estimator = made(path, **options, **more)
    return lambda X, y, X_test: estimator.fit(X, y).predict(X_test)


def _contender(library: str, path: str, **options: Any) -> Contender:
    method = " ".join([path.rpartition(".")[2], options.get("solver", "")]).strip()
    return Contender(library, method, partial(classify, path, options), requires=path.split(".")[0])


def _on_mnist(goal: float, *contenders: Contender) -> Race:
    X, y, X_test, y_test = data.mnist()
    return Race((X, y, X_test), contenders, lambda labels: np.mean(labels != y_test), goal)


def faiss(_: Any) -> Fitter:
    import faiss
    from scipy.stats import mode

    return lambda X, y, X_test: mode(y[faiss.knn(X_test, X, 3)[1]], axis=1).mode


def knn_mnist() -> Race:
    """Exact 3-NN, MNIST, float32: the fit and 10,000 queries"""
    return _on_mnist(
        0.03,
        _contender("jaxml", _OURS + "KNeighborsClassifier", n_neighbors=3),
        _contender("intelex", "sklearnex.neighbors.KNeighborsClassifier", n_neighbors=3),
        _contender("scikit-learn", "sklearn.neighbors.KNeighborsClassifier", n_neighbors=3),
        Contender("faiss", "knn", faiss, requires="faiss"),
    )


def our_choice(metric: str, _: Any) -> Fitter:
    search = made(_OURS + "KNeighborsClassifierCV", metric=metric)
    return lambda X, y: search.fit(X, y).best_score_


def grid_choice(metric: str, _: Any) -> Fitter:
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import OneHotEncoder

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 21)}, cv=folds)
    # One-hot columns rank rows as Hamming's distance does, by scikit-learn's quickest search.
    encode = OneHotEncoder(sparse_output=False, dtype="f4").fit_transform
    return lambda X, y: search.fit(encode(X) if metric == "hamming" else X, y).best_score_


def _choice_race(X: np.ndarray, y: np.ndarray, metric: str, goal: float) -> Race:
    contenders = [
        Contender("jaxml", "KNeighborsClassifierCV", partial(our_choice, metric)),
        Contender("scikit-learn", "GridSearchCV", partial(grid_choice, metric)),
    ]
    return Race((X, y), contenders, lambda accuracy: 1 - accuracy, goal)


def choose_k_mnist() -> Race:
    """5-fold choice of k from 1 to 20, MNIST; the error is the best held-out one"""
    return _choice_race(*data.mnist()[:2], "euclidean", 0.031)


def choose_k_nursery() -> Race:
    """5-fold choice of k from 1 to 20, nursery, from text; the error is the best held-out one"""
    return _choice_race(*data.nursery(), "hamming", 0.1)


def more_centres(first: int, tried: Attempts) -> dict[str, int] | None:
    return {"n_components": first + 500 * len(tried)} if len(tried) < 6 else None


def nystroem_logistic(setting: dict[str, int]) -> Fitter:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    steps = make_pipeline(Nystroem(gamma=0.02, random_state=0, **setting), LogisticRegression(C=30))
    return lambda X, y, X_test: steps.fit(X, y).predict(X_test)


def kernel_mnist() -> Race:
    """An RBF kernel to 98% test accuracy, MNIST, float32: the fit and the prediction"""
    settings = {"C": 30, "gamma": 0.02}
    ours = partial(classify, _OURS + "KernelLogisticRegression", settings | {"tol": 1e-2})
    return _on_mnist(
        0.02,
        Contender("jaxml", "KernelLogisticRegression", ours, partial(more_centres, 1500)),
        _contender("scikit-learn's SVC", "sklearn.svm.SVC", cache_size=4000, **settings),
        Contender(
            "scikit-learn's Nystroem",
            "with LogisticRegression",
            nystroem_logistic,
            partial(more_centres, 5000),
        ),
    )


def lda_mnist() -> Race:
    """Linear discriminant, MNIST, float32: the fit and the prediction"""
    name = "LinearDiscriminantAnalysis"
    peers = (
        _contender("scikit-learn", f"sklearn.discriminant_analysis.{name}", solver=s)
        for s in ("lsqr", "svd")
    )
    return _on_mnist(0.128, _contender("jaxml", _OURS + name), *peers)


def qda_mnist() -> Race:
    """Quadratic discriminant with shrinkage 0.5, MNIST, float32: the fit and the prediction"""
    name, settings = "QuadraticDiscriminantAnalysis", {"solver": "eigen", "shrinkage": 0.5}
    peer = _contender("scikit-learn", f"sklearn.discriminant_analysis.{name}", **settings)
    return _on_mnist(0.07, _contender("jaxml", _OURS + name, **settings), peer)


def shapes_mnist() -> Race:
    """Shape contexts, MNIST: the fit and all 10,000 test digits"""
    return _on_mnist(0.01, _contender("jaxml", _OURS + "ShapeContextClassifier"))


CASES = [
    knn_mnist,
    choose_k_mnist,
    choose_k_nursery,
    kernel_mnist,
    lda_mnist,
    qda_mnist,
    shapes_mnist,
]
