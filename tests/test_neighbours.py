import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from jaxml import datasets, losses
from jaxml.estimators import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    ShapeContextClassifier,
)
from jaxml.methods import shape_contexts
from tests.helpers import compilations, nursery, sample


@pytest.mark.parametrize("columns", [3, 20])
@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        ({}, {"metric": "euclidean"}),
        ({"p": 1}, {"metric": "cityblock"}),
        ({"p": np.inf}, {"metric": "chebyshev"}),
        ({"p": 3.5}, {"metric": "minkowski", "p": 3.5}),
        ({"metric": "cosine"}, {"metric": "cosine"}),
        ({"metric": lambda a, b: jnp.sum((a - b) ** 2)}, {"metric": "sqeuclidean"}),
    ],
)
def test_the_search_is_exact(columns, settings, theirs):
    X, y = sample(losses.Squared(), 1003, columns)
    found = pickle.loads(pickle.dumps(KNeighborsRegressor().fit(X[:5], y[:5]))).set_params(
        **settings
    )
    distances, indices = found.fit(X[50:], y[50:]).kneighbors(X[:50])
    every = cdist(X[:50], X[50:], **theirs)
    np.testing.assert_array_equal(indices, every.argsort(1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(every)[:, :5])


def test_bounds_from_the_main_directions_miss_nothing():
    random = np.random.default_rng(0)
    X = np.hstack(
        [random.integers(2, size=(3000, 4)) * 30, random.normal(size=(3000, 140))]
    ).astype(np.float32)
    found = KNeighborsRegressor(3).fit(X[40:], X[40:, 0])
    np.testing.assert_array_equal(
        found.kneighbors(X[:40])[1], cdist(X[:40], X[40:]).argsort(1)[:, :3]
    )
    with compilations() as seen:
        for size in (17, 23, 39):
            found.predict(X[:size])
    assert not seen


@pytest.mark.parametrize("columns", [1, 20])
@pytest.mark.parametrize(("offset", "dtype"), [(1e4, np.float32), (1e9, np.float64)])
def test_offsets_cost_no_digits(offset, dtype, columns):
    X = (
        np.full((10, columns), offset, dtype)
        + np.eye(1, columns, dtype=dtype) * np.arange(10, dtype=dtype)[:, None]
    )
    distances, indices = (
        KNeighborsRegressor(1).fit(X, range(10)).kneighbors(X + np.eye(1, columns, dtype=dtype) / 4)
    )
    assert indices.ravel().tolist() == list(range(10)) and (distances == 0.25).all()


@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"]])
def test_the_nearer_wins_a_tied_vote(labels):
    assert KNeighborsClassifier(2).fit([[1], [5]], labels).predict([[0]]) == labels[0]


def test_votes_match_scikit_learns_and_weights_are_repeats():
    X, y = sample(losses.Softmax())
    weight, queries = np.arange(200) % 3, np.vstack([X[:9], X[:30] + 0.3])
    found = KNeighborsClassifier(weights="distance").fit(X, y, weight)
    expected = neighbors.KNeighborsClassifier(weights="distance").fit(
        X.repeat(weight, 0), y.repeat(weight)
    )
    np.testing.assert_allclose(found.predict_proba(queries), expected.predict_proba(queries))
    found, expected = (
        kind().fit(X, y).kneighbors()
        for kind in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    np.testing.assert_allclose(found, expected)


def test_hamming_takes_text_and_one_search_scores_every_k(data_dir):
    table, y = nursery(data_dir)
    table, y, cv = table[5::13], y[5::13], StratifiedKFold(3, shuffle=True, random_state=0)
    found = KNeighborsClassifierCV([1, 4, 9], metric="hamming", cv=cv).fit(table, y)
    search = GridSearchCV(KNeighborsClassifier(metric="hamming"), {"n_neighbors": [1, 4, 9]}, cv=cv)
    np.testing.assert_allclose(
        found.scores_.mean(0), search.fit(table, y).cv_results_["mean_test_score"]
    )
    assert found.n_neighbors_ == search.best_params_["n_neighbors"]
    queries = table[:20].assign(x0="new")
    every = np.mean(queries.to_numpy()[:, None] != table.to_numpy(), axis=2)
    np.testing.assert_array_equal(
        found.kneighbors(queries, 9)[1], every.argsort(1, kind="stable")[:, :9]
    )


def test_contours_contexts_and_splines():
    grid = np.indices((40, 40), np.float32) - 19.5
    points, normals = map(np.asarray, shape_contexts.contour(jnp.tanh(12 - np.hypot(*grid)), 30))
    np.testing.assert_allclose(np.linalg.norm(points - 19.5, axis=1), 12, atol=0.1)
    np.testing.assert_allclose(normals, (19.5 - points) / 12, atol=0.1)

    moves = points - points[:, None]
    lengths, angles = (
        np.linalg.norm(moves, axis=2),
        (np.arctan2(moves[..., 0], moves[..., 1]) - 0.01) % (2 * np.pi),
    )
    edges = [1e-9, *np.geomspace(1 / 8, 2, 5)], np.linspace(0, 2 * np.pi, 13)
    expected = np.array(
        [
            np.histogram2d(r / lengths.mean(), a, edges)[0]
            for r, a in zip(lengths, angles, strict=True)
        ]
    )
    found = np.asarray(shape_contexts.histograms(3 * points + 7)).reshape(30, 5, 12)
    np.testing.assert_allclose(np.sort(found), np.sort(expected) / 29, atol=1e-6)

    sheared = points @ np.float32([[1, 0.3], [0, 1.2]]) + 2
    flat = shape_contexts.Spline.through(points, sheared, jnp.ones(30))
    np.testing.assert_allclose(flat(jnp.full((1, 2), 20.0)), [[22, 32]], atol=0.01)
    bent = shape_contexts.Spline.through(points, sheared + np.sin(points / 4), jnp.zeros(30))
    np.testing.assert_allclose(bent(points), sheared + np.sin(points / 4), atol=0.01)
    assert bent.bending > 1000 * abs(flat.bending)


def test_shape_contexts_read_digits_from_a_few_examples(data_dir):
    X, y, X_test, y_test = datasets.mnist(data_dir / "mnist")
    images = np.vstack([X[:300], np.zeros((1, 784))]).reshape(-1, 28, 28)
    found = ShapeContextClassifier(shortlist=6).fit(255 - 255 * images, [*y[:300], -1])
    assert found.score(X_test[:100], y_test[:100]) >= 0.95
    assert (
        neighbors.KNeighborsClassifier(3).fit(X[:300], y[:300]).score(X_test[:100], y_test[:100])
        < 0.8
    )
