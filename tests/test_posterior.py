import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit, softmax

from jaxml import (
    ConvergenceWarning,
    Objective,
    bootstrap,
    fit,
    losses,
    models,
    penalties,
    posterior,
)
from tests.helpers import compilations, flat, heart, linear, prostate, quietly, sample, with_ones

SQUARED, LOGISTIC = losses.Squared(), losses.Logistic()


def fitted(J, X, y, sample_weight=None, **options):
    result = fit(J, X, y, sample_weight=sample_weight)
    return posterior(result, X, y, sample_weight=sample_weight, **options)


def test_esl_table_3_2(data_dir):
    X, y, train = prostate(data_dir)
    post = fitted(linear(SQUARED), X[train], y[train])
    assert flat(post.params).round(2).tolist() == [
        2.46,
        0.68,
        0.26,
        -0.14,
        0.21,
        0.31,
        -0.29,
        -0.02,
        0.27,
    ]
    assert flat(post.stderr).round(2).tolist() == [
        0.09,
        0.13,
        0.1,
        0.1,
        0.1,
        0.12,
        0.15,
        0.15,
        0.15,
    ]


def test_esl_table_4_2_and_its_summary(data_dir):
    X, y = heart(data_dir)
    post = fitted(linear(LOGISTIC), X, y)
    assert flat(post.params).round(3).tolist() == [
        -4.13,
        0.006,
        0.08,
        0.185,
        0.939,
        -0.035,
        0.001,
        0.043,
    ]
    assert flat(post.stderr).round(3).tolist() == [
        0.964,
        0.006,
        0.026,
        0.057,
        0.225,
        0.029,
        0.004,
        0.01,
    ]
    lines = {line.split()[0]: line.split()[1:] for line in post.summary().splitlines() if line}
    expected = [0.939, 0.225, 0.939 - 1.96 * 0.225, 0.939 + 1.96 * 0.225]
    np.testing.assert_allclose(np.array(lines["weights[famhist]"], float), expected, atol=1e-3)
    assert lines["status"][0] == "CONVERGED:" and lines["penalised"] == ["nothing"]
    assert lines["intervals"] == ["95%,", "Wald,", "normal"]
    reordered = posterior(post.fit, X.iloc[::-1, ::-1], y[::-1])
    np.testing.assert_allclose(reordered.covariance, post.covariance, rtol=1e-9)


def test_the_evidence_peaks_inside_the_grid(data_dir):
    X, y = heart(data_dir)
    evidence = [fitted(linear(LOGISTIC, lam), X, y).log_evidence for lam in np.logspace(-3, 5, 9)]
    assert 0 < np.argmax(evidence) < 8


def test_least_squares_matches_the_closed_forms():
    X, y = sample(SQUARED)
    design, groups = with_ones(X), np.arange(200) // 5
    inverse = np.linalg.inv(design.T @ design)
    residual = y - design @ inverse @ design.T @ y
    variance, scores = residual @ residual / 196, design * residual[:, None]
    post = fitted(linear(SQUARED), X, y)
    np.testing.assert_allclose(post.covariance, variance * inverse)
    assert post.noise_variance == pytest.approx(variance)

    new = post.predict(X[:4] + 3)
    spread = variance * np.sum(with_ones(X[:4] + 3) @ inverse * with_ones(X[:4] + 3), axis=1)
    np.testing.assert_allclose(new.stderr**2, spread)
    np.testing.assert_allclose(
        new.interval(0.9), stats.t.interval(0.9, 196, new.mean, (spread + variance) ** 0.5)
    )

    robust = posterior(post.fit, X, y, errors="sandwich").covariance
    np.testing.assert_allclose(robust, 200 / 196 * inverse @ scores.T @ scores @ inverse)
    sums = scores.reshape(40, 5, 4).sum(1)
    clustered = posterior(post.fit, X, y, groups=[f"school {group}" for group in groups])
    np.testing.assert_allclose(
        clustered.covariance, 40 / 39 * 199 / 196 * inverse @ sums.T @ sums @ inverse
    )
    assert clustered.degrees_of_freedom == 39

    ratio = post.interval(lambda params: params["weights"][0] / params["bias"])
    bias, first = flat(post.params)[:2]
    slopes = np.array([-first / bias**2, 1 / bias, 0, 0])
    assert ratio.stderr == pytest.approx(np.sqrt(slopes @ post.covariance @ slopes))
    draws = post.sample(jax.random.key(0), 20_000)
    np.testing.assert_allclose(
        np.cov(draws["bias"], draws["weights"].T), post.covariance, atol=4e-4
    )
    assert pickle.loads(pickle.dumps(post)).stderr["bias"] == post.stderr["bias"]


@pytest.mark.parametrize("errors", ["model", "sandwich"])
def test_weights_count_as_repeated_rows(errors):
    X, y = sample(SQUARED)
    weight = np.tile([0, 1, 3, 0, 1], 40)
    X[0] = 1e30
    weighted = fitted(linear(SQUARED, 2.0), X, y, weight, errors=errors)
    repeated = fitted(linear(SQUARED, 2.0), X.repeat(weight, 0), y.repeat(weight), errors=errors)
    np.testing.assert_allclose(weighted.covariance, repeated.covariance)
    assert weighted.log_evidence == pytest.approx(repeated.log_evidence)


def test_the_evidence_of_a_gaussian_model_is_the_density_of_y():
    X, y = sample(SQUARED)
    root, centre = np.triu(np.ones((3, 3))), np.array([1.0, 0.0, -1.0])

    def penalty(params):
        return 0.5 * jnp.sum((root @ (params["weights"] - centre)) ** 2) + 7

    J = Objective(models.Linear(bias=False), SQUARED, penalty)
    covariance = 2.0 * (np.eye(200) + X @ np.linalg.inv(root.T @ root) @ X.T)
    expected = stats.multivariate_normal.logpdf(y, X @ centre, covariance)
    assert fitted(J, X, y, noise_variance=2.0).log_evidence == pytest.approx(expected)
    # A flat prior of density 1 is a very wide one, without its normaliser.
    wide = 2.0 * (np.eye(200) + X @ X.T / 5) + 1e5
    expected = stats.multivariate_normal.logpdf(y, None, wide) + np.log(2e5 * np.pi) / 2
    post = fitted(linear(SQUARED, 5.0), X, y, noise_variance=2.0)
    assert post.log_evidence == pytest.approx(expected, abs=1e-4)


def test_poisson_evidence_and_predictions_match_quadrature():
    X, y = sample(losses.Poisson(), columns=1)
    post = fitted(linear(losses.Poisson(), 3.0, bias=False), X, y)
    (mode,), (spread,) = post.params["weights"], post.stderr["weights"]
    grid = np.linspace(mode - 1, mode + 1, 2001)
    joint = stats.poisson.logpmf(y, np.exp(grid[:, None] * X.T)).sum(1) + stats.norm.logpdf(
        grid, 0, 3**-0.5
    )
    assert post.log_evidence == pytest.approx(np.log(np.trapezoid(np.exp(joint), grid)), abs=3e-3)
    new, truth = post.predict([[8.0]]), stats.lognorm(8 * spread, scale=np.exp(8 * mode))
    np.testing.assert_allclose(
        [new.mean[0], new.std[0] ** 2], [truth.mean(), truth.mean() + truth.var()]
    )
    np.testing.assert_array_equal(
        np.ravel(post.predict([[0.0]]).interval()), stats.poisson.interval(0.95, 1)
    )


def test_class_probabilities_carry_the_uncertainty():
    X, y = sample(LOGISTIC)
    post, far = fitted(linear(LOGISTIC, 1.0), X, y), np.array([[9.0, -7.0, 8.0]])
    row = with_ones(far)[0]
    output = stats.norm(row @ flat(post.params), np.sqrt(row @ post.covariance @ row))
    expected = integrate.quad(lambda z: expit(z) * output.pdf(z), -60, 60)[0]
    np.testing.assert_allclose(post.predict_proba(far), [[1 - expected, expected]], rtol=1e-5)

    X, y = sample(losses.Softmax())
    post = fitted(linear(losses.Softmax(), 1.0), X, y)
    draws = post.sample(0, 50_000)
    expected = softmax(far[0] @ draws["weights"] + draws["bias"], axis=1).mean(0)
    np.testing.assert_allclose(post.predict_proba(far)[0], expected, atol=0.01)
    assert np.isinf(post.stderr["bias"]).all() and np.isfinite(post.predict(far).stderr).all()
    chances = post.fit.predict_proba(X)
    blocks = chances[:, None] * (np.eye(3) - chances[..., None])
    hessian = np.einsum("ni,nkl,nj->ikjl", with_ones(X), blocks, with_ones(X)).reshape(12, 12)
    inverse = np.linalg.pinv(hessian + np.diag(np.arange(12) >= 3), 1e-10)
    np.testing.assert_allclose(post.stderr["weights"].ravel() ** 2, inverse.diagonal()[3:])
    gap = post.interval(lambda params: params["bias"][0] - params["bias"][1])
    assert gap.stderr**2 == pytest.approx(inverse[0, 0] + inverse[1, 1] - 2 * inverse[0, 1])
    log_det = -np.log(np.linalg.eigvalsh(inverse)[1:]).sum()
    assert post.log_evidence == pytest.approx(np.log(2 * np.pi) - post.fit.value - log_det / 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_is_not_identified_has_no_finite_error(dtype):
    X, y = sample(SQUARED)
    X[:, 1] = X[:, 1] > 0
    X[:, 2] = 1 - X[:, 1]
    post, design = fitted(linear(SQUARED), X.astype(dtype), y), with_ones(X[:, :2])
    solution, (squares,), *_ = np.linalg.lstsq(design, y)
    covariance = squares / 197 * np.linalg.inv(design.T @ design)
    np.testing.assert_allclose(
        flat(post.stderr), [np.inf, covariance[1, 1] ** 0.5, np.inf, np.inf], 1e-4
    )
    new = post.predict(np.vstack([X[:3], [0, 1, 1]]))
    np.testing.assert_allclose(new.mean[:3], design[:3] @ solution, 1e-4)
    np.testing.assert_allclose(
        new.stderr**2, [*np.diag(design[:3] @ covariance @ design[:3].T), np.inf], 1e-4
    )


def test_each_output_of_a_linear_model_has_its_own_noise():
    X, y = sample(SQUARED)
    both, one = fitted(linear(SQUARED), X, np.outer(y, [1, 100])), fitted(linear(SQUARED), X, y)
    np.testing.assert_allclose(flat(both.stderr), np.outer(flat(one.stderr), [1, 100]))
    np.testing.assert_allclose(both.predict(X).std, np.outer(one.predict(X).std, [1, 100]))


def test_a_learned_scale_and_a_fixed_leaf():
    def model(params, x):
        return x @ params["weights"] + params["bias"], jnp.exp(params["log scale"])

    loss = losses.Custom(lambda out, y: -jax.scipy.stats.norm.logpdf(y, *out), likelihood=True)
    (X, y), init = sample(SQUARED), {"weights": np.zeros(3), "bias": 1.0, "log scale": 0.0}
    result = fit(Objective(model, loss), X, y, init=init, fixed="bias")
    post, scale = posterior(result, X, y), np.exp(result.params["log scale"])
    assert post.stderr["bias"] == 0 and post.stderr["log scale"] == pytest.approx(400**-0.5)
    np.testing.assert_allclose(
        post.stderr["weights"], scale * np.linalg.inv(X.T @ X).diagonal() ** 0.5
    )
    assert (post.sample(0, 3)["bias"] == 1).all()
    diagonal = posterior(result, X, y, approximation="diagonal").stderr["weights"]
    np.testing.assert_allclose(diagonal, scale / np.linalg.norm(X, axis=0))


@pytest.mark.parametrize(
    "loss", [losses.Huber(4.0), lambda f, y: 0.5 * (y - f) ** 2], ids=["Huber", "own"]
)
def test_errors_of_a_loss_that_is_no_likelihood_are_near_the_bootstraps(loss):
    X, y = sample(SQUARED)
    post = fitted(linear(loss), X, 3 * y)
    resampled = bootstrap(post.fit, X, 3 * y, replicates=500)
    np.testing.assert_allclose(flat(post.stderr), flat(resampled.stderr), rtol=0.2)
    with pytest.raises(ValueError, match="not declared a likelihood"):
        _ = post.log_evidence


def test_intervals_cover_as_often_as_they_say():
    random, (X, _), truth = np.random.default_rng(1), sample(SQUARED), np.array([0.5, 1, -1, 0])
    signal, groups, covered = with_ones(X) @ truth, np.arange(200) // 5, []
    for _ in range(250):
        noise, shared = random.normal(size=(2, 200))
        plain = fitted(linear(SQUARED), X, signal + noise)
        posts = [
            plain,
            fitted(linear(LOGISTIC), X, random.random(200) < expit(signal)),
            fitted(linear(SQUARED), X, signal + noise * X[:, 0], errors="sandwich"),
            fitted(linear(SQUARED), X, signal + noise + shared[groups], groups=groups),
        ]
        ends = [post.interval() for post in posts]
        lower, upper = plain.predict(X[:4]).interval()
        hits = [(flat(end.lower) < truth) & (truth < flat(end.upper)) for end in ends]
        covered.append(
            [*hits, (lower < signal[:4] + shared[:4]) & (signal[:4] + shared[:4] < upper)]
        )
    np.testing.assert_allclose(
        np.mean(covered, axis=(0, 2)), 0.95, atol=3 * (0.95 * 0.05 / 1000) ** 0.5
    )


def test_many_parameters_need_the_diagonal_approximation():
    X, y = sample(SQUARED, rows=20, columns=4100)
    result = fit(linear(SQUARED, 3.0, bias=False), X, y)
    with pytest.raises(ValueError, match=r'4,096 parameters.*approximation="diagonal"'):
        posterior(result, X, y)
    post = posterior(result, X, y, approximation="diagonal", noise_variance=2.0)
    np.testing.assert_allclose(post.stderr["weights"] ** 2, 2 / (3 + np.sum(X**2, axis=0)))
    np.testing.assert_allclose(post.predict(X[:2]).stderr ** 2, X[:2] ** 2 @ post.covariance)


def test_refusals():
    X, y = sample(SQUARED)
    result, changed = fit(linear(SQUARED), X, y), y + 1e-3 * (np.arange(200) == 7)
    for data in [(X, changed), (X[:-1], y[:-1]), (X[:, :2], y), (X[::-1], y)]:
        with pytest.raises(ValueError, match="not the fit's data"):
            posterior(result, *data)
    with pytest.raises(ValueError, match="MAX_STEPS"):
        posterior(quietly(linear(SQUARED), X, y, max_steps=0), X, y)
    with pytest.raises(ValueError, match="label for each of 200 rows"):
        posterior(result, X, y, groups=[0, 1])
    with pytest.raises(ValueError, match="labels cannot be missing"):
        posterior(result, X, y, groups=pd.Series(["a", "b", None, "c"] * 50))
    with pytest.raises(ValueError, match="Weights count as frequencies"):
        fitted(linear(SQUARED), X, y, np.full(200, 1 / 200))
    with pytest.raises(ValueError, match="L1 has a kink"):
        fitted(Objective(models.Linear(), SQUARED, penalties.L1(5.0)), X, y)
    with pytest.raises(ValueError, match="on a bound"):
        fitted(Objective(models.Linear(), SQUARED, penalties.Bounds(-0.01, 0.01)), X, y)
    loose = fitted(Objective(models.Linear(), SQUARED, penalties.Bounds(-9.0, 9.0)), X, y)
    np.testing.assert_allclose(loose.covariance, posterior(result, X, y).covariance)
    assert "penalised     weights\n" in loose.summary()


def test_the_bootstrap_resamples_groups_and_frequencies_with_one_program():
    X, y = sample(SQUARED)
    X, y, groups = X[:40].repeat(5, 0), y[:40].repeat(5), np.arange(200) // 5
    result = fit(linear(SQUARED), X, y)
    by_row = bootstrap(result, X, y, replicates=400)
    with compilations() as seen:
        by_group = bootstrap(result, X, y, groups=groups, replicates=400)
    assert not seen and by_group.samples["weights"].shape == (400, 3)
    for resampled, options in [(by_row, {"errors": "sandwich"}), (by_group, {"groups": groups})]:
        expected = posterior(result, X, y, **options).stderr
        np.testing.assert_allclose(flat(resampled.stderr), flat(expected), rtol=0.2)
    weight = np.tile([5, 0, 0, 0, 0], 40)
    result = fit(linear(SQUARED), X, y, sample_weight=weight)
    weighted = bootstrap(result, X, y, sample_weight=weight, replicates=400)
    np.testing.assert_allclose(flat(weighted.stderr), flat(by_row.stderr), rtol=0.2)
    doubled = by_row.interval(lambda params: 2 * params["bias"], level=0.5)
    assert doubled.upper == pytest.approx(2 * np.quantile(by_row.samples["bias"], 0.75))


def test_failed_replicates_are_reported_and_left_out():
    X, y = sample(LOGISTIC)
    X[:, 2], y[:2] = np.arange(200) < 2, [0, 1]  # with one of these rows alone, there is no optimum
    with pytest.warns(ConvergenceWarning, match="replicates failed.*UNBOUNDED"):
        resampled = bootstrap(fit(linear(LOGISTIC), X, y), X, y, replicates=40)
    assert 5 < resampled.failed == 40 - len(resampled.samples["bias"])
    assert np.abs(resampled.samples["weights"]).max() < 8
    assert f"{resampled.failed} failed" in resampled.summary()
