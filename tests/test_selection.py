import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import linear_model, metrics
from sklearn import model_selection as sk

import jaxml
from jaxml import (
    ConvergenceWarning,
    Objective,
    Status,
    cross_validate,
    features,
    fit,
    losses,
    models,
    penalties,
)
from tests.helpers import Reference, compilations, linear, prostate, row_losses, sample, with_ones

SQUARED, LOGISTIC = losses.Squared(), losses.Logistic()
LAMS = [0.1, 10.0, 100.0, 1000.0]


def ridge(lam):
    return linear(SQUARED, lam)


def logistic(lam):
    return linear(LOGISTIC, lam)


def with_l1(loss):
    return lambda lam: Objective(models.Linear(), loss, penalties.L1(lam))


def ridge_scores(X, y, cv, groups=None):
    search = sk.GridSearchCV(
        linear_model.Ridge(),
        {"alpha": LAMS},
        cv=cv,
        scoring="neg_mean_squared_error",
        return_train_score=True,
    )
    results = search.fit(X, y, groups=groups).cv_results_
    folds = range(search.n_splits_)
    return [
        np.transpose([-results[f"split{i}_{part}_score"] / 2 for i in folds])
        for part in ("train", "test")
    ]


@pytest.mark.parametrize(
    "cv", [sk.TimeSeriesSplit(3), sk.GroupKFold(3), sk.ShuffleSplit(1, random_state=0)], ids=type
)
def test_splitters_give_scikit_learns_scores(cv):
    X, y = sample(SQUARED)
    groups = np.arange(200) // 7 if isinstance(cv, sk.GroupKFold) else None
    search = cross_validate(ridge, X, y, grid={"lam": LAMS}, cv=cv, groups=groups)
    np.testing.assert_allclose([search.training, search.held_out], ridge_scores(X, y, cv, groups))
    assert search.best == {"lam": LAMS[search.scores.argmin()]} and np.isfinite(search.stderr).all()
    assert search.fit.value == pytest.approx(Reference(SQUARED, X, y, search.best["lam"]).value)


def test_sorted_rows_are_shuffled_and_the_one_standard_error_point_is_simpler(data_dir):
    X, y, _ = prostate(data_dir)
    search = cross_validate(ridge, X, y, grid={"lam": LAMS}, seed=3)
    held_out = ridge_scores(X, y, sk.KFold(5, shuffle=True, random_state=3))[1]
    np.testing.assert_allclose(search.held_out, held_out)
    np.testing.assert_allclose(search.scores, np.average(held_out, 1, [20, 20, 19, 19, 19]))
    limit = search.best_score + held_out[search.scores.argmin()].std(ddof=1) / 5**0.5
    assert search.one_se["lam"] == max(np.compress(search.scores <= limit, LAMS))
    assert search.best_score < 0.35 and search.fit.columns == tuple(X.columns)
    assert "lam=1000" in search.summary()


def test_numbers_in_a_users_closures_cost_one_compilation():
    def make(lam, width):
        basis = features.Gaussian(np.linspace(-2, 2, 5), width)
        return Objective(
            lambda w, x: basis(x[0]) @ w, lambda f, y: (f - y) ** 2 / 2, lambda w: lam * w @ w / 2
        )

    X, y = sample(SQUARED)
    cross_validate(make, X, y, {"lam": [1.0, 2.0], "width": [0.7]}, cv=2, init=np.zeros(5))
    with compilations() as seen:
        search = cross_validate(make, X, y, {"lam": LAMS, "width": [0.5, 1, 2]}, init=np.zeros(5))
    assert not seen and search.scores.shape == (4, 3)
    for column, width in enumerate([0.5, 1, 2]):
        design = np.exp(-0.5 * ((X[:, :1] - np.linspace(-2, 2, 5)) / width) ** 2)
        cv, peer = (
            sk.KFold(5, shuffle=True, random_state=0),
            linear_model.Ridge(10, fit_intercept=False),
        )
        expected = np.mean((sk.cross_val_predict(peer, design, y, cv=cv) - y) ** 2) / 2
        assert search.scores[1, column] == pytest.approx(expected)


def test_structural_hyperparameters_with_their_own_init():
    def make(degree, lam):
        strength = float(lam)  # which cannot be traced
        return Objective(jnp.polyval, SQUARED, lambda w: strength * w @ w)

    x = np.linspace(-1, 1, 200)
    y = x**2 + 0.1 * np.random.default_rng(0).normal(size=200)
    search = cross_validate(
        make, x, y, {"degree": [1, 2], "lam": [0.0]}, init=lambda degree: np.zeros(degree + 1)
    )
    assert search.best["degree"] == 2
    np.testing.assert_allclose(search.fit.params, np.polyfit(x, y, 2))


def test_metrics_and_weights():
    X, y = sample(LOGISTIC)
    labels, weight = np.array(["no", "yes"])[y], 1 + np.arange(200) % 3
    splits = list(sk.StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    peer = linear_model.LogisticRegression(C=0.1, tol=1e-10, solver="newton-cholesky")
    chance = sk.cross_val_predict(
        peer, X, y, cv=splits, method="predict_proba", params={"sample_weight": weight}
    )[:, 1]
    error = np.average((chance > 0.5) != y, weights=weight)
    log_loss = metrics.log_loss(y, chance, sample_weight=weight)

    def proper(y_true, y_proba, sample_weight):
        return metrics.log_loss(y_true, y_proba, sample_weight=sample_weight)

    for metric, expected in [
        (None, log_loss),
        (proper, log_loss),
        ("error", error),
        (metrics.zero_one_loss, error),
    ]:
        search = cross_validate(logistic(10.0), X, labels, metric=metric, sample_weight=weight)
        assert search.scores == pytest.approx(expected)
    with pytest.raises(ValueError, match="accuracy_score is not an error"):
        cross_validate(logistic(10.0), X, labels, metric=metrics.accuracy_score)


@pytest.mark.parametrize(
    "loss",
    [losses.Huber, lambda delta: lambda f, y: jnp.hypot(delta, f - y) * delta - delta**2],
    ids=["built-in", "own"],
)
def test_a_search_that_varies_the_loss_needs_a_metric(loss):
    X, y = sample(SQUARED)
    with pytest.raises(ValueError, match=r"varies the loss.*metric"):
        cross_validate(lambda delta: linear(loss(delta)), X, y, {"delta": [0.1, 1.0]})
    with pytest.raises(ValueError, match=r"varies the loss.*metric"):
        jaxml.tune(lambda delta: linear(loss(delta)), X, y, {"delta": 1.0})
    search = cross_validate(
        lambda delta: linear(loss(delta)), X, y, {"delta": [1.0, 1e3]}, metric=SQUARED
    )
    assert search.scores[1] == pytest.approx(cross_validate(ridge(0.0), X, y).scores, rel=1e-4)


def test_held_out_rows_leak_into_nothing():
    X, y = sample(LOGISTIC)
    cv, other = sk.KFold(4), X.copy()
    other[50:100] = 1e6 * X[50:100] ** 2
    first, second = (cross_validate(logistic, data, y, {"lam": LAMS}, cv=cv) for data in (X, other))
    np.testing.assert_array_equal(first.training[:, 1], second.training[:, 1])
    with pytest.raises(ValueError, match="also holds out"):
        cross_validate(logistic(1.0), X, y, cv=[(np.arange(150), np.arange(149, 200))])


def test_rare_classes_are_stratified():
    X = sample(LOGISTIC, rows=12)[0]
    search = cross_validate(logistic, X, [0] * 9 + [1] * 3, {"lam": LAMS}, cv=4)
    assert search.converged.all() and np.isfinite(search.held_out).all()
    search = cross_validate(
        lambda lam: linear(losses.Softmax(), lam),
        X,
        ["a"] * 6 + ["b"] * 5 + ["c"],
        {"lam": LAMS},
        cv=4,
    )
    assert search.converged.all() and search.fit.classes.tolist() == ["a", "b", "c"]
    assert search.scores[1:].max() < 1


def test_folds_that_do_not_converge_are_reported():
    X, _ = sample(LOGISTIC)
    with pytest.warns(ConvergenceWarning, match="UNBOUNDED at lam=0, fold 0"):
        search = cross_validate(logistic, X, X[:, 0] > 0, {"lam": [0.0, 1.0]})
    assert (search.status[0] == Status.UNBOUNDED).all() and search.converged[1].all()


@pytest.mark.parametrize(
    ("rows", "columns", "dtype"),
    [(200, 3, float), (30, 5000, np.float32), (30_000, 20, np.float32)],
)
def test_leave_one_out_is_exact_for_ridge(rows, columns, dtype):
    X, y = sample(SQUARED, rows, columns)
    X, Y, weight = (
        (X + 30).astype(dtype),
        np.column_stack([y, 100 + X[:, 0]]),
        1 + np.arange(rows) % 3,
    )
    search = cross_validate(ridge, X, Y, {"lam": LAMS}, cv="loo", sample_weight=weight)
    peer = linear_model.RidgeCV(LAMS, store_cv_results=True).fit(X.astype(float), Y, weight)
    expected = peer.cv_results_.sum(1).T / weight / 2
    np.testing.assert_allclose(
        search.held_out, expected, rtol=1e-3, atol=1e-4 if dtype is np.float32 else 0
    )
    np.testing.assert_allclose(search.fit.predict(X[:5]), peer.predict(X[:5]), atol=1e-3)


def probit(output, y):
    return -jax.scipy.special.log_ndtr((2 * y - 1) * output)


@pytest.mark.parametrize(
    ("J", "kind", "tolerance"),
    [
        (Objective(models.Linear(), SQUARED, penalties.Quadratic(np.ones((3, 3)))), SQUARED, 1e-9),
        (linear(probit, 1.0), LOGISTIC, 0.03),
        (linear(losses.Softmax(), 1.0), losses.Softmax(), 0.03),
        (with_l1(LOGISTIC)(3.0), LOGISTIC, 0.1),
        (Objective(lambda w, x: jnp.exp(x @ w), SQUARED), losses.Poisson(), 0.1),
    ],
    ids=["quadratic", "probit", "softmax", "L1", "nonlinear"],
)
@pytest.mark.slow
def test_leave_one_out_is_near_real_refits(J, kind, tolerance):
    X, y = sample(kind)
    init = None if isinstance(J.model, models.Linear) else np.zeros(3)
    quick, real = (cross_validate(J, X, y, cv=cv, init=init) for cv in ("loo", sk.LeaveOneOut()))
    optimism = real.scores - quick.training.mean()
    assert np.abs(quick.held_out - real.held_out).mean() < tolerance * optimism


@pytest.mark.parametrize("loss", [SQUARED, LOGISTIC, losses.Huber()], ids=type)
@pytest.mark.parametrize("rows", [200, 25_000])
@pytest.mark.slow
def test_a_path_starts_at_the_least_lam_that_zeroes_and_each_fit_is_optimal(loss, rows):
    X, y = sample(loss, rows, columns=3 if rows == 200 else 36)
    X[:, 1] = X[:, 0] + 0.3 * X[:, 1]
    fits = jaxml.path(with_l1(loss), X, y, count=12)
    slopes = row_losses(loss, fits[0].output(X), y)[1]
    assert abs(slopes.sum()) < 1e-4 and fits.lams[0] == pytest.approx(np.abs(slopes @ X).max())
    assert not fits.params["weights"][0].any() and fits.params["weights"][1].any()
    for place in (2, 7, 11):
        assert Reference(loss, X, y, l1=fits.lams[place]).gap(fits[place]) < 1e-6


def test_large_folds_share_their_curvature_and_still_reach_their_optima():
    X, y = sample(LOGISTIC, 25_000, 36)
    X[:, 0], y[:3] = np.arange(25_000) < 3, 1  # its weight grows without limit as lam falls
    lams, (train, test) = [1e-6, 1e4, 1.0, 1e-3], np.split(np.arange(25_000), [20_000])
    search = cross_validate(logistic, X, y, {"lam": lams}, cv=[(train, test)])
    for lam, score in zip(lams, search.scores, strict=True):
        outputs = with_ones(X[test]) @ Reference(LOGISTIC, X[train], y[train], lam).params
        assert score == pytest.approx(row_losses(LOGISTIC, outputs, y[test])[0].mean(), rel=1e-4)
    with pytest.warns(ConvergenceWarning):
        fits = jaxml.path(logistic, X, y, [1e-6, 0.0])
    assert [one.status for one in fits] == [Status.CONVERGED, Status.UNBOUNDED]
    assert Reference(LOGISTIC, X, y, 1e-6).gap(fits[0]) < 1e-6


def test_a_group_lasso_has_a_grid_and_ridge_has_none():
    X, y = sample(SQUARED)
    fits = jaxml.path(
        lambda a: Objective(models.Linear(), SQUARED, penalties.GroupLasso(200 * a, [0, 0, 1])),
        X,
        y,
        count=2,
    )
    pulls = (y - y.mean()) @ X
    assert 200 * fits.lams[0] == pytest.approx(max(np.hypot(*pulls[:2]), abs(pulls[2])))
    with pytest.raises(ValueError, match="pass lams"):
        jaxml.path(ridge, X, y)


def test_a_learning_curve_falls_as_least_squares_does():
    X, _ = sample(SQUARED)
    y = X.sum(1) + np.random.default_rng(1).normal(size=200)
    cv = sk.ShuffleSplit(100, test_size=40, random_state=0)
    curve = jaxml.learning_curve(ridge(0.0), X, y, [0.1, 0.25, 1.0], cv=cv)
    assert curve.sizes.tolist() == [16, 40, 160]
    noise = np.linalg.lstsq(with_ones(X), y)[1] / 196 / 2
    np.testing.assert_allclose(curve.training.mean(1), noise * (1 - 4 / curve.sizes), rtol=0.1)
    np.testing.assert_allclose(curve.scores, noise * (1 + 4 / (curve.sizes - 5)), rtol=0.1)


def test_tune_finds_a_lam_for_each_feature():
    X, y = sample(SQUARED)
    y = X[:, 0] + np.random.default_rng(1).normal(size=200) + np.sin(40 * y)
    tuned = jaxml.tune(ridge, X, y, start={"lam": np.full(3, 1e5)})
    lam = tuned.best["lam"]
    rivals = [lam, *(lam * np.exp(step) for step in np.vstack([np.eye(3), -np.eye(3)]) / 2)]
    scores = cross_validate(ridge, X, y, {"lam": rivals}).scores
    assert (
        tuned.converged
        and tuned.score == pytest.approx(scores[0])
        and tuned.score < scores.min() + 1e-4
    )
    assert lam[0] < 100 and tuned.fit.value == pytest.approx(fit(ridge(lam), X, y).value)


def test_tune_finds_a_kernel_width_by_the_evidence():
    random = np.random.default_rng(0)
    x = random.random(60)
    y = np.sin(9 * x) + 0.2 * random.normal(size=60)

    def basis(width):
        return features.Gaussian(np.linspace(0, 1, 9), width)

    def evidence(width):
        return jaxml.BayesianRegression(basis(width), bias=True).update(x, y).maximise_evidence()

    tuned = jaxml.tune(
        lambda lam, width: linear(SQUARED, lam, basis=basis(width)),
        x,
        y,
        {"lam": 1.0, "width": 0.05},
        by="evidence",
    )
    lower, best, upper = (evidence(tuned.best["width"] * factor) for factor in (0.98, 1, 1.02))
    assert tuned.best["lam"] == pytest.approx(best.alpha / best.beta, rel=1e-2)
    assert -tuned.score == pytest.approx(best.log_evidence, abs=1e-4)
    assert best.log_evidence > max(lower.log_evidence, upper.log_evidence)


def test_leave_one_out_refits_the_rows_of_high_leverage():
    X, y = sample(SQUARED, rows=30, columns=40)
    quick, real = (
        cross_validate(with_l1(SQUARED)(0.1), X, y, cv=cv) for cv in ("loo", sk.LeaveOneOut())
    )
    assert quick.scores == pytest.approx(real.scores, rel=0.02)


def test_a_float32_path_with_shifted_columns_is_not_falsely_converged():
    X, y = sample(LOGISTIC, 25_000, 36)
    X = (X * np.logspace(-2, 2, 36) + 30 * X[0]).astype(np.float32)
    fits = jaxml.path(logistic, X, y, [1000.0, 10.0, 0.1])
    assert Reference(LOGISTIC, X, y, 0.1).gap(fits[2]) < 1e-6


def test_a_kink_in_a_users_penalty_is_not_taken_for_ridge():
    X, y = sample(SQUARED)
    y = y + X.sum(1) * 3  # so that no weight is at the kink
    own = Objective(models.Linear(), SQUARED, lambda p: 90 * jnp.abs(p["weights"]).sum())
    quick, real = (cross_validate(J, X, y, cv="loo") for J in (own, with_l1(SQUARED)(90.0)))
    assert quick.scores == pytest.approx(real.scores)
    with pytest.raises(ValueError, match="not quadratic"):
        _ = jaxml.posterior(quick.fit, X, y).log_evidence


def test_refusals():
    X, y = sample(SQUARED)
    with pytest.raises(ValueError, match="divides a group"):
        cross_validate(ridge(1.0), X, y, cv=list(sk.KFold().split(X)), groups=np.arange(200) % 7)
    with pytest.raises(ValueError, match="needs a loss that curves"):
        cross_validate(linear(lambda f, y: jnp.abs(f - y)), X, y, cv="loo")
    with pytest.raises(ValueError, match="does not change with the hyperparameters"):
        jaxml.tune(lambda lam: ridge(0 * lam), X, y, {"lam": 1.0})
    with pytest.raises(TypeError, match="no option weights"):
        cross_validate(ridge(1.0), X, y, weights=y)


def test_tune_on_many_rows_ends_at_the_least_of_scikit_learns_scores():
    X, y = sample(LOGISTIC, 6000, 80)
    folds = sk.KFold(2)
    tuned = jaxml.tune(lambda lam: linear(LOGISTIC, lam), X, y, {"lam": 1.0}, cv=folds)

    def score(lam):
        peer = linear_model.LogisticRegression(C=1 / lam, solver="newton-cholesky", tol=1e-10)
        return -sk.cross_val_score(peer, X, y, cv=folds, scoring="neg_log_loss").mean()

    lower, best, upper = (score(tuned.best["lam"] * factor) for factor in (0.95, 1, 1.05))
    assert tuned.converged and len(tuned.history) < 15
    assert tuned.score == pytest.approx(best, rel=1e-8) and best < min(lower, upper)


def test_tune_stays_within_a_numbers_own_range():
    X, y = sample(SQUARED)

    def make(share):
        return jaxml.Objective(models.Linear(), SQUARED, penalties.ElasticNet(50.0, share))

    tuned = jaxml.tune(make, X, y + 9 * X[:, 0], {"share": 0.5})
    assert 0.9 < tuned.best["share"] <= 1
