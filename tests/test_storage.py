"""Sparse matrices, files and sources of batches give the fit of the same rows in memory."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import linear_model, naive_bayes

import jaxml
from jaxml import estimators, losses, models, penalties, solvers
from jaxml.core.storage import placement
from jaxml.core.storage.sparse import SparseTable
from jaxml.fitting import batches
from tests.helpers import Reference, linear, quietly, sample


def ragged(rows, columns):
    """Most rows have a few entries, some have none, and two have all."""
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((rows, columns), density=6 / columns, rng=random).tolil()
    X[[1, rows - 2]] = random.normal(size=(2, columns)) / columns**0.5
    return X.tocsr(), X @ random.normal(size=(columns, 3)) + 0.3 * random.gumbel(size=(rows, 3))


def test_padding_stays_in_proportion_to_the_entries():
    X = ragged(20_000, 5000)[0]
    tables = SparseTable(X).buckets().tables
    assert len(tables) <= 4 and sum(table.values.size for table in tables) < 2 * X.nnz


def test_wide_sparse_softmax_matches_scikit_learn_with_weights():
    X, scores = ragged(1500, 2500)
    y, weight = scores.argmax(1), np.arange(1500) % 3
    fit = jaxml.fit(linear(losses.Softmax(), 1.0), X.tocoo(), y, sample_weight=weight, tol=1e-12)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y, weight)
    np.testing.assert_allclose(fit.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(fit.predict_proba(X[:3].toarray()), fit.predict_proba(X)[:3])


def test_a_wide_sparse_lasso_with_a_model_of_ones_own_matches_scikit_learn():
    X, scores = ragged(1500, 2500)
    J = jaxml.Objective(lambda w, x: w @ x, losses.Squared(), penalties.L1(1.5))
    fit = jaxml.fit(J, X, scores[:, 0], init=np.zeros(2500))
    peer = linear_model.Lasso(1e-3, fit_intercept=False, tol=1e-10).fit(X, scores[:, 0])
    assert fit.value == pytest.approx(float(J(peer.coef_, X.toarray(), scores[:, 0])), rel=1e-5)


def test_sparse_rows_with_a_kinked_loss_and_repeated_entries():
    X, scores = ragged(200, 10)
    halves = scipy.sparse.csr_array(
        (X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape
    )
    J = linear(losses.Quantile(0.3), 0.1)
    dense = jaxml.fit(J, X.toarray(), scores[:, 0])
    assert jaxml.fit(J, halves, scores[:, 0]).value == pytest.approx(dense.value)
    assert halves.nnz == 2 * X.nnz


@pytest.mark.parametrize("name", ["Ridge", "LinearRegression", "MultinomialNB"])
def test_estimators_take_sparse_rows(name):
    X, scores = ragged(200, 10)
    X, y = abs(X), scores.argmax(1)
    peer = getattr(naive_bayes if "NB" in name else linear_model, name)().fit(X.toarray(), y)
    np.testing.assert_allclose(getattr(estimators, name)().fit(X, y).predict(X), peer.predict(X))


def test_what_cannot_take_sparse_rows_says_so():
    X, scores = ragged(200, 10)
    y, make = scores[:, 0], lambda lam: linear(losses.Squared(), lam)
    with pytest.raises(TypeError, match="only x @ weights"):
        jaxml.fit(
            jaxml.Objective(lambda w, x: (w * x).sum(), losses.Squared()), X, y, init=np.zeros(10)
        )
    with pytest.raises(TypeError, match="needs X dense"):
        jaxml.cross_validate(make, X, y, {"lam": [1.0]}, cv="loo")
    with pytest.raises(TypeError, match="dense data is required"):
        estimators.KMeans().fit(X)
    X.data[X.indptr[5]] = np.nan
    with pytest.raises(ValueError, match=rf"X\[5, {X.indices[X.indptr[5]]}\] is nan"):
        jaxml.fit(make(1.0), X, y)


@pytest.fixture
def streaming(monkeypatch):
    """Small data take the path of large."""
    monkeypatch.setattr(placement, "_ALWAYS_COPIED", 0)
    monkeypatch.setattr(batches, "_KEPT_BYTES", 2**19)


def source_of(X, y):
    edges = [0, 7, 7, *range(1000, len(X), 3001), len(X)]
    return lambda: ((X[a:b], y[a:b]) for a, b in itertools.pairwise(edges))


def test_a_source_and_a_file_reach_the_optimum(streaming, tmp_path):
    X, y = sample(losses.Logistic(), 30_000, 40)
    X, J = (X * 100).astype(np.int16), linear(losses.Logistic(), 1.0)
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    file, reference = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        Reference(losses.Logistic(), X, y, 1.0),
    )
    for data in [(source_of(X, np.array(["no", "yes"])[y]),), (file, y)]:
        fit = jaxml.fit(J, *data)
        assert reference.gap(fit) < 1e-6
        np.testing.assert_array_equal(fit.output(data[0]), fit.output(X))


def test_minibatches_from_a_source_read_it_once_an_epoch(streaming):
    X, y = sample(losses.Squared(), 20_000, 10)
    reads, source = [], source_of(X, y)
    J, solver = linear(losses.Squared()), solvers.Adam(0.01, batch_size=200)
    fit = jaxml.fit(J, lambda: reads.append(1) or source(), solver=solver, max_steps=5)
    assert fit.value < 1.01 * Reference(losses.Squared(), X, y).value and len(reads) <= 9


def test_batches_may_be_data_frames_with_weights():
    X, y = sample(losses.Squared())
    frame, weight = pd.DataFrame(X, columns=list("abc")), np.arange(200) % 3
    parts = [(frame[:90], y[:90], weight[:90]), (frame[90:][list("cab")], y[90:], weight[90:])]
    fit = jaxml.fit(linear(losses.Squared()), parts)
    np.testing.assert_allclose(
        fit.predict(frame), linear_model.LinearRegression().fit(X, y, weight).predict(X)
    )


def test_a_batchs_targets_are_matched_by_name():
    X, y = sample(losses.Squared())
    Y, J = pd.DataFrame({"u": y, "v": y + 100}), linear(losses.Squared())
    bias = jaxml.fit(J, [(X[:90], Y[:90]), (X[90:], Y[90:][["v", "u"]])]).params["bias"]
    assert np.diff(bias) == pytest.approx(100)
    with pytest.raises(ValueError, match="batch 1's y has the columns"):
        jaxml.fit(J, [(X, Y), (X, Y.rename(columns={"u": "w"}))])


def test_bad_sources_are_named(streaming):
    X, y = sample(losses.Squared())
    J, random = linear(losses.Squared()), np.random.default_rng(0)

    def shuffling():
        order = random.permutation(200)
        yield (X * (np.arange(200) == 7)[:, None])[order], y[order]

    with pytest.raises(ValueError, match=r"batch 0 has changed.*without shuffling"):
        jaxml.fit(J, shuffling)
    with pytest.raises(TypeError, match="only once"):
        jaxml.fit(J, shuffling())
    with pytest.raises(ValueError, match=r"in batch 1: .*X\[0, 0\] is nan"):
        jaxml.fit(J, [(X, y), (X * np.nan, y)])


def test_an_mlp_takes_sparse_rows_in_minibatches():
    X, scores = ragged(300, 40)
    J, solver = jaxml.Objective(models.MLP(8), losses.Squared()), solvers.Adam(0.01, batch_size=32)
    one, other = (quietly(J, rows, scores, solver=solver, max_steps=3) for rows in (X, X.toarray()))
    np.testing.assert_allclose(one.history, other.history)
