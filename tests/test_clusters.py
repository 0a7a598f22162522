"""k-means and the quantisers, against scikit-learn and plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs

import jaxml
from jaxml import estimators as ours
from jaxml.methods import kmeans


def blobs(rows=300, columns=6, centers=4, **options):
    return make_blobs(rows, columns, centers=centers, random_state=0, **options)


def low_rank(rows, columns):
    random = np.random.default_rng(0)
    signal = random.normal(size=(rows, 8)) @ random.normal(size=(8, columns))
    return signal + 0.3 * random.normal(size=signal.shape)


@pytest.mark.parametrize(
    "X, k",
    [
        (blobs()[0], 6),
        (blobs(30_000, 12, cluster_std=4)[0], 20),
        (low_rank(8000, 130), 12),
        (blobs(20_000, 8, cluster_std=4)[0], 50),
    ],
    ids=["plain", "margins", "projected", "rough"],
)
def test_the_steps_are_lloyds_whichever_rows_are_skipped(X, k):
    weight = np.random.default_rng(0).integers(0, 3, len(X))
    for steps in (12, 500):
        options = {"init": X[:k], "n_init": 1, "max_iter": steps, "tol": 0}
        mine = ours.KMeans(k, **options).fit(X, sample_weight=weight)
        theirs = cluster.KMeans(k, **options).fit(X, sample_weight=weight)
        np.testing.assert_allclose(mine.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
        np.testing.assert_array_equal(mine.labels_, theirs.labels_)
        assert mine.inertia_ == pytest.approx(theirs.inertia_) == -mine.score(X, None, weight)
    assert mine.converged_
    np.testing.assert_allclose(mine.transform(X[:200]), cdist(X[:200], mine.cluster_centers_))


def test_a_seed_repeats_and_restarts_help():
    X = blobs(centers=12)[0]
    one, again, many = (
        ours.KMeans(6, init="random", n_init=n, random_state=1).fit(X) for n in (1, 1, 20)
    )
    np.testing.assert_array_equal(one.cluster_centers_, again.cluster_centers_)
    assert many.inertia_ < one.inertia_


def test_seeding_finds_three_far_rows_among_thirty_thousand():
    X = blobs(30_000, 12)[0]
    X[:3] += 1000
    labels = ours.KMeans(20, max_iter=1, random_state=0).fit_predict(X)
    assert not np.isin(labels[3:], labels[:3]).any()


def test_five_centres_on_three_points_stop_and_agree_with_predict():
    X = np.repeat([[0.1, 0.7], [5.3, 1.1], [9.7, 3.3]], 7, axis=0)
    with pytest.warns(jaxml.ConvergenceWarning, match="Only 3 of the 5"):
        model = ours.KMeans(5, random_state=0).fit(X)
    assert np.isfinite(model.cluster_centers_).all() and model.n_iter_ < 5 and model.inertia_ == 0
    np.testing.assert_array_equal(model.labels_, model.predict(X))


def test_an_empty_cluster_is_seeded_again():
    X, y = blobs()
    init = np.vstack([X[y == 0][:1], np.full((3, 6), 1e3) * [[1], [2], [3]]])
    model = ours.KMeans(4, init=init, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(sum(X[y == k].var(0).sum() * 75 for k in range(4)))


def test_tight_clusters_far_apart_stay_apart_in_float32():
    y = np.arange(300) % 4
    X = (
        np.random.default_rng(0).normal(size=(300, 6)) * 0.05
        + np.array([0, 1, 1e4, 1e4 + 1])[y, None]
    )
    model = ours.KMeans(4, init=X[:4]).fit(X.astype(np.float32))
    assert (model.labels_ == y).all() and (model.predict(X.astype(np.float32)) == y).all()


def test_minibatches_come_close_and_a_stream_gives_the_means():
    X, y = blobs(3000)
    exact = np.array([X[y == k].mean(0) for k in range(4)])
    model = ours.MiniBatchKMeans(4, batch_size=64, random_state=0).fit(X)
    assert model.inertia_ < 1.02 * np.square(X - exact[y]).sum()
    stream = ours.MiniBatchKMeans(4, init=exact + 0.3)
    for part in np.split(X, 10):
        stream.partial_fit(part)
    np.testing.assert_allclose(stream.cluster_centers_, exact)


def test_gradient_solvers_race_lloyd_on_the_same_objective():
    X, y = blobs()
    start = np.array([X[y == k][0] for k in range(4)])
    solvers = [kmeans.Lloyd(), jaxml.solvers.LBFGS()]
    race = jaxml.compare(kmeans.objective, X, init={"centres": start}, solvers=solvers)
    for entry in race.values():
        assert entry.fit.converged
        assert entry.fit.value == pytest.approx(cluster.KMeans(4, init=start).fit(X).inertia_)


@pytest.mark.parametrize("codes, kind", [(256, np.uint8), (257, np.uint16)])
def test_codes_take_the_smallest_type_and_decode_to_the_nearest_centre(codes, kind):
    X = blobs(600, 3)[0]
    quantizer = ours.VectorQuantizer(codes, random_state=0).fit(X)
    encoded = quantizer.encode(X)
    assert encoded.dtype == kind and quantizer.rate_ == np.log2(codes)
    np.testing.assert_array_equal(encoded, cdist(X, quantizer.codebook_).argmin(1))
    error = np.square(X - quantizer.decode(encoded)).sum(1).mean()
    assert quantizer.distortion_ == pytest.approx(error) == quantizer.distortion(X)
    with pytest.raises(ValueError, match=r"codes\[0, 0\] is -1"):
        quantizer.decode([-1])


def test_one_bit_a_gaussian_column_has_the_known_distortion():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    quantizer = ours.ProductQuantizer(3, 2, random_state=0).fit(X)
    assert quantizer.rate_ == 3 and quantizer.encode(X).shape == (4000, 3)
    assert quantizer.distortion(X) == pytest.approx(3 * (1 - 2 / np.pi), rel=0.04)
