"""k-means."""

import operator
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_array

from jaxml.core.precision import precision
from jaxml.estimators.base import keep
from jaxml.estimators.inputs import choice, count, generator, new_rows, number, unlabelled_rows
from jaxml.fitting.devices import dealt, own_rows, read_devices
from jaxml.fitting.fit import ConvergenceWarning
from jaxml.fitting.inputs import read_weights
from jaxml.methods import kmeans


class _Centres(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, devices: Any = None) -> Self:
        """`devices` is as in `jaxml.fit`. Each process gets the `labels_` of its own rows."""
        weight = sample_weight

        def read() -> tuple[Any, None, Any]:
            nonlocal X, weight
            X, weight = unlabelled_rows(self, own_rows(X), own_rows(weight))
            return X, None, weight

        devices, random = read_devices(devices, X), generator(self.random_state)
        table, _, every_weight, shards = (
            (*read(), None) if devices is None else dealt(devices, read)
        )
        random = random if shards is None else shards.from_all(random)[0]
        points = self._points(table, every_weight, shards)
        with precision(X.dtype):
            runs = (
                self._run(points, self._start(points, random), random) for _ in range(self._starts)
            )
            best = min(runs, key=operator.attrgetter("inertia"))
        if (used := np.count_nonzero(best.totals)) < self.n_clusters:
            message = f"Only {used} of the {self.n_clusters} clusters have rows: too few differ."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        first = getattr(table, "first", 0)
        return self._keep(best._replace(labels=best.labels[first : first + len(X)]), X, weight)

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre of each row."""
        return kmeans.nearest_centres(new_rows(self, X), self.cluster_centers_)

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre."""
        return np.sqrt(kmeans.squared_distances(new_rows(self, X), self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        X, centres = new_rows(self, X), self.cluster_centers_
        squares = np.square(X - centres[kmeans.nearest_centres(X, centres)]).sum(1, dtype=float)
        weight = read_weights(sample_weight, squares.dtype)
        return -float(squares.sum() if weight is None else weight @ squares)

    def _points(
        self, X: np.ndarray, weight: Any, shards: Any, is_first: bool = True
    ) -> kmeans.Points:
        if len(X) < count(self, "n_clusters") and is_first:
            raise ValueError(f"n_samples={len(X)} should be >= n_clusters={self.n_clusters}")
        return kmeans.Points(X, weight, self.n_clusters, shards)

    @property
    def _starts(self) -> int:
        if not isinstance(self.init, str):
            return 1
        return (
            (10 if self.init == "random" else 1) if self.n_init == "auto" else count(self, "n_init")
        )

    def _start(self, points: kmeans.Points, random: Any) -> np.ndarray:
        if isinstance(self.init, str):
            is_spread = choice(self, "init", {"k-means++": True, "random": False})
            return points.seeded(random) if is_spread else points.drawn(points.clusters, random)
        centres = check_array(self.init, dtype=points.dtype, input_name="init")
        if centres.shape != (shape := (points.clusters, points.width)):
            raise ValueError(f"init needs a row a cluster, in shape {shape}, not {centres.shape}")
        return centres

    def _keep(self, found: kmeans.Clustering, X: np.ndarray, weight: Any) -> Self:
        self.cluster_centers_, self.labels_, self._totals, self.inertia_ = found[:4]
        self.n_iter_, self.converged_ = found.steps, found.converged
        self._n_features_out = len(found.centres)
        if weight is not None and not weight.all():  # a pass does not look at these rows
            self.labels_[weight == 0] = kmeans.nearest_centres(X[weight == 0], found.centres)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeans(_Centres):
    """Minimises Σ ‖x − its nearest centre‖² by Lloyd's steps, and keeps the best of `n_init` runs.

    `init` is "k-means++", "random" or the first centres.

    >>> KMeans(2, random_state=0).fit([[0], [2], [10]]).inertia_
    2.0
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def _run(self, points: kmeans.Points, start: np.ndarray, random: Any) -> kmeans.Clustering:
        return kmeans.lloyd(points, start, number(self, "tol"), count(self, "max_iter"), random)


class MiniBatchKMeans(_Centres):
    """`KMeans` by steps on `batch_size` random rows, for up to `max_iter` epochs. It stops once
    `max_no_improvement` batches have not lowered the inertia."""

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 100,
        batch_size: int = 1024,
        max_no_improvement: int | None = 10,
        random_state: Any = None,
    ) -> None:
        keep(self, locals())

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One step, on these rows."""
        is_first = not hasattr(self, "cluster_centers_")
        options = {} if is_first else {"reset": False, "dtype": self.cluster_centers_.dtype}
        X, weight = unlabelled_rows(self, X, sample_weight, **options)
        points = self._points(X, weight, None, is_first)
        with precision(X.dtype):
            if is_first:
                self.cluster_centers_ = self._start(points, generator(self.random_state))
                self._totals = np.zeros(self.n_clusters, X.dtype)
            return self._keep(
                kmeans.settled(points, self.cluster_centers_, self._totals), X, weight
            )

    def _run(self, points: kmeans.Points, start: np.ndarray, random: Any) -> kmeans.Clustering:
        patience = np.inf if self.max_no_improvement is None else count(self, "max_no_improvement")
        size, epochs = count(self, "batch_size"), count(self, "max_iter")
        return kmeans.minibatches(points, start, size, epochs, patience, random)
