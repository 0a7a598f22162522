"""An accelerator's float32 against NumPy's float64. TF32 would miss these by orders of magnitude.

`python -m benchmarks.gpu` runs them. JAXML_ACCELERATOR names the platform that they require.
"""

import os

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, mixture

import jaxml
from jaxml import estimators, losses, models, penalties
from tests.helpers import Reference, sample

PLATFORM = os.environ.get("JAXML_ACCELERATOR")
pytestmark = pytest.mark.skipif(not PLATFORM, reason="set JAXML_ACCELERATOR, as to gpu")


@pytest.fixture(autouse=True)
def on_the_platform():
    assert jax.default_backend() == PLATFORM


@pytest.mark.parametrize(
    "loss, l1", [(losses.Softmax(), 0), (losses.Squared(), 0), (losses.Logistic(), 5.0)]
)
def test_a_fit_and_its_outputs_have_float32s_digits(loss, l1):
    X, y = sample(loss, 5000, 128)
    X = X.astype(np.float32)
    penalty = penalties.L1(l1) if l1 else penalties.L2(1.0)
    fit = jaxml.fit(jaxml.Objective(models.Linear(), loss, penalty), jax.device_put(X), y)
    reference = Reference(loss, X, y, lam=0 if l1 else 1.0, l1=l1)
    assert reference.gap(fit) < 1e-6 and fit.value == pytest.approx(reference.value, rel=2e-6)
    exact = X.astype(float) @ fit.params["weights"] + fit.params["bias"]
    np.testing.assert_allclose(fit.output(X), exact, atol=2e-5)


def test_neighbours_clusters_and_mixtures():
    X = (sample(losses.Squared(), 5000, 32)[0] + 3 * (np.arange(5000) % 4)[:, None]).astype("f4")
    found = estimators.NearestNeighbors(3).fit(X).kneighbors(X[:200] + 0.5).indices
    np.testing.assert_array_equal(found, cdist(X[:200] + 0.5, X).argsort()[:, :3])
    mine, theirs = (
        m.KMeans(4, init=X[:4]).fit(X.astype(t)) for m, t in [(estimators, "f4"), (cluster, "f8")]
    )
    np.testing.assert_allclose(mine.cluster_centers_, theirs.cluster_centers_, atol=2e-5)
    mine, theirs = (
        m.GaussianMixture(4, random_state=0).fit(X.astype(t))
        for m, t in [(estimators, "f4"), (mixture, "f8")]
    )
    np.testing.assert_allclose(mine.score_samples(X), theirs.score_samples(X), rtol=1e-4)
