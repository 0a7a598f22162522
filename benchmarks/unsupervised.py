"""Clusters, densities, principal axes and rules, through their estimators."""

import csv
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.classifiers import made
from benchmarks.harness import Contender, Race, tolerances
from benchmarks.linear import Fitter

_OURS = "jaxml.estimators."


def fitted(path: str, attribute: str, options: dict[str, Any], _: Any) -> Fitter:
    estimator = made(path, **options)
    return lambda X: getattr(estimator.fit(X), attribute)


def _contender(library: str, path: str, attribute: str, **options: Any) -> Contender:
    variant = options.get("algorithm", options.get("svd_solver", ""))
    method = f"{path.rpartition('.')[2]} {variant}".strip()
    prepare = partial(fitted, path, attribute, options)
    return Contender(library, method, prepare, requires=path.split(".")[0])


def faiss_kmeans(start: np.ndarray, steps: int, _: Any) -> Fitter:
    import faiss

    def fit(X: np.ndarray) -> np.ndarray:
        model = faiss.Kmeans(X.shape[1], len(start), niter=steps, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.centroids

    return fit


def _kmeans_race(clusters: int, steps: int) -> Race:
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances_argmin_min

    X = data.mnist()[0]
    start = X[np.random.default_rng(0).choice(len(X), clusters, replace=False)]
    options = {"n_clusters": clusters, "init": start, "n_init": 1, "max_iter": steps, "tol": 0}
    least = KMeans(**options).fit(X.astype(float)).inertia_

    def judge(centres: np.ndarray) -> float:
        distances = pairwise_distances_argmin_min(X.astype(float), centres.astype(float))[1]
        return abs(distances @ distances / least - 1)

    each = partial(_contender, attribute="cluster_centers_", **options)
    contenders = [
        each("jaxml", _OURS + "KMeans"),
        each("intelex", "sklearnex.cluster.KMeans"),
        *(each("scikit-learn", "sklearn.cluster.KMeans", algorithm=a) for a in ("lloyd", "elkan")),
        Contender("faiss", "Kmeans", partial(faiss_kmeans, start, steps), requires="faiss"),
    ]
    return Race((X,), contenders, judge, 1e-4)


def kmeans_10() -> Race:
    """k-means, MNIST, float32: 10 centres, 30 steps from one start"""
    return _kmeans_race(10, 30)


def kmeans_256() -> Race:
    """k-means, MNIST, float32: 256 centres, 20 steps from one start"""
    return _kmeans_race(256, 20)


def gaussian_mixture() -> Race:
    """20 full components, 60,000 × 50: 20 steps of EM from one start"""
    from sklearn.mixture import GaussianMixture

    random = np.random.default_rng(0)
    shapes, means = random.normal(size=(20, 50, 100)) / 10, random.normal(size=(20, 50)) / 2
    X = random.permutation(
        np.vstack(random.normal(size=(20, 3000, 100)) @ shapes.mT + means[:, None])
    )
    start = {
        "weights_init": np.full(20, 0.05),
        "means_init": X[:20],
        "precisions_init": np.tile(np.eye(50), (20, 1, 1)),
    }
    options = {
        "n_components": 20,
        "max_iter": 20,
        "tol": 0,
        "init_params": "random_from_data",
    } | start
    expected = GaussianMixture(**options).fit(X).lower_bound_
    contenders = [
        _contender(library, module + "GaussianMixture", "lower_bound_", **options)
        for library, module in {"jaxml": _OURS, "scikit-learn": "sklearn.mixture."}.items()
    ]
    return Race((X,), contenders, lambda found: abs(found / expected - 1))


def densities(path: str, options: dict[str, Any], setting: Any) -> Fitter:
    estimator = made(path, **options, **({} if setting == "defaults" else {"rtol": setting}))
    return lambda X, queries: estimator.fit(X).score_samples(queries)


def kernel_density() -> Race:
    """Gaussian kernel density, 50,000 × 20: the fit and 5,000 new rows, to 1e-6 in the log"""
    from scipy.spatial.distance import cdist
    from scipy.special import logsumexp

    queries, X = np.split(data.synthetic(55_000, 20, correlation=0.5)[0], [5000])
    expected = logsumexp(-cdist(queries[:500], X, "sqeuclidean") / 2, axis=1)
    expected -= np.log(len(X)) + 10 * np.log(2 * np.pi)
    contenders = [
        Contender("jaxml", "KernelDensity", partial(densities, _OURS + "KernelDensity", {}))
    ] + [
        Contender(
            "scikit-learn",
            tree,
            partial(
                densities, "sklearn.neighbors.KernelDensity", {"algorithm": tree, "leaf_size": 400}
            ),
            tolerances,
        )
        for tree in ("ball_tree", "kd_tree")
    ]
    return Race((X, queries), contenders, lambda found: np.abs(found[:500] - expected).max())


def local_outliers() -> Race:
    """Local outlier factor, 50,000 × 20, 20 neighbours"""
    from sklearn.neighbors import LocalOutlierFactor

    X = data.synthetic(50_000, 20, correlation=0.5)[0]
    expected = LocalOutlierFactor().fit(X).negative_outlier_factor_
    modules = {
        "jaxml": _OURS,
        "scikit-learn": "sklearn.neighbors.",
        "intelex": "sklearnex.neighbors.",
    }
    contenders = [
        _contender(library, module + "LocalOutlierFactor", "negative_outlier_factor_")
        for library, module in modules.items()
    ]
    return Race((X,), contenders, lambda found: np.abs(found - expected).max())


def pca_mnist() -> Race:
    """50 principal components, MNIST, float32; the error is the share of their variance missed"""
    X = data.mnist()[0]
    covariance = np.cov(X.T)
    most = np.linalg.eigvalsh(covariance)[-50:].sum()
    each = partial(_contender, attribute="components_", n_components=50)
    contenders = [
        each("jaxml", _OURS + "PCA"),
        *(
            each("scikit-learn", "sklearn.decomposition.PCA", svd_solver=s)
            for s in ("covariance_eigh", "randomized")
        ),
    ]
    return Race(
        (X,), contenders, lambda axes: abs(1 - np.sum(axes @ covariance * axes) / most), 1e-4
    )


def our_rules(support: float, confidence: float, _: Any) -> Fitter:
    estimator = made(_OURS + "AssociationRules", min_support=support, min_confidence=confidence)
    return lambda X: len(estimator.fit(X).rules_)


def mlxtend_rules(method: str, support: float, confidence: float, _: Any) -> Fitter:
    import pandas as pd
    from mlxtend import frequent_patterns, preprocessing

    def fit(X: Any) -> int:
        if isinstance(X, list):
            flags = pd.DataFrame(preprocessing.TransactionEncoder().fit_transform(X))
        else:
            flags = pd.get_dummies(pd.DataFrame(X))
        options = {"low_memory": True} if method == "apriori" else {}
        sets = getattr(frequent_patterns, method)(flags, support, **options)
        measures = ["support", "confidence", "lift"]
        # Its rounding drops rules that lie on the threshold.
        rules = frequent_patterns.association_rules(
            sets, min_threshold=confidence - 1e-12, return_metrics=measures
        )
        return int((rules["consequents"].map(len) == 1).sum())

    return fit


def _rules_race(X: Any, *settings: float) -> Race:
    expected = mlxtend_rules("fpgrowth", *settings, None)(X)
    contenders = [Contender("jaxml", "AssociationRules", partial(our_rules, *settings))] + [
        Contender("mlxtend", method, partial(mlxtend_rules, method, *settings), requires="mlxtend")
        for method in ("fpgrowth", "apriori")
    ]
    return Race((X,), contenders, lambda count: abs(count - expected), 0.5)


def rules_groceries() -> Race:
    """Rules, groceries, support 0.001 and confidence 0.5; the error is in their number"""
    with open(data.folder() / "baskets/groceries.csv", newline="") as file:
        return _rules_race(list(csv.reader(file)), 0.001, 0.5)


def rules_nursery() -> Race:
    """Rules, nursery, support 0.005 and confidence 0.8; the error is in their number"""
    return _rules_race(np.column_stack(data.nursery()), 0.005, 0.8)


CASES = [
    kmeans_10,
    kmeans_256,
    gaussian_mixture,
    kernel_density,
    local_outliers,
    pca_mnist,
    rules_groceries,
    rules_nursery,
]
