"""Against the namesakes, run to convergence."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import discriminant_analysis, kernel_ridge, linear_model, naive_bayes, preprocessing
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from jaxml import ConvergenceWarning, Status, losses
from jaxml import estimators as ours
from tests.helpers import compilations, linear, nursery, sample

X, VALUES = sample(losses.Squared(), 256)
X, LABELS = X + 2, np.array(["a", "b", "c"])[sample(losses.Softmax(), 256)[1]]
WEIGHT = np.arange(256) % 4
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}


def namesake(name):
    modules = linear_model, naive_bayes, discriminant_analysis, kernel_ridge
    return next(getattr(module, name) for module in modules if hasattr(module, name))


@pytest.mark.parametrize(
    ("name", "settings", "theirs", "attributes"),
    [
        ("LinearRegression", {}, {}, "coef_ intercept_"),
        ("LinearRegression", {"positive": True}, {}, "coef_ intercept_"),
        ("Ridge", {"alpha": 30.0, "fit_intercept": False}, {}, "coef_ intercept_"),
        ("Lasso", {"alpha": 0.1}, TIGHT, "coef_ intercept_"),
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3}, TIGHT, "coef_ intercept_"),
        ("RidgeCV", {"alphas": [1, 30, 1000], "cv": 3}, {}, "alpha_ best_score_ coef_"),
        ("LassoCV", {"alphas": 8}, TIGHT, "alphas_ alpha_ mse_path_ coef_"),
        ("KernelRidge", {"kernel": "rbf", "gamma": 0.3}, {}, ""),
        ("KernelRidge", {"kernel": "poly", "degree": 2, "alpha": 0.1}, {}, ""),
    ],
)
def test_a_regressor_matches_its_namesake(name, settings, theirs, attributes):
    found = getattr(ours, name)(**settings).fit(X, VALUES, WEIGHT)
    expected = namesake(name)(**settings, **theirs).fit(X, VALUES, sample_weight=WEIGHT)
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-6)
    for attribute in attributes.split():
        np.testing.assert_allclose(
            getattr(found, attribute), getattr(expected, attribute), atol=1e-6
        )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("y", [LABELS, LABELS == "a"], ids=["multinomial", "binary"])
@pytest.mark.parametrize(
    ("name", "settings", "theirs", "attributes"),
    [
        ("LogisticRegression", {"C": 0.1, "class_weight": "balanced"}, NEWTON, "coef_ intercept_"),
        (
            "LogisticRegressionCV",
            {"Cs": 4, "scoring": "neg_brier_score"},
            NEWTON | {"use_legacy_attributes": False},
            "C_ scores_",
        ),
        ("LinearDiscriminantAnalysis", {}, {}, "coef_ intercept_ explained_variance_ratio_"),
        ("LinearDiscriminantAnalysis", {"solver": "lsqr", "shrinkage": 0.3}, {}, "covariance_"),
        ("LinearDiscriminantAnalysis", {"solver": "lsqr", "shrinkage": "auto"}, {}, "covariance_"),
        ("QuadraticDiscriminantAnalysis", {"reg_param": 0.2}, {}, "means_ priors_"),
        ("QuadraticDiscriminantAnalysis", {"solver": "eigen", "shrinkage": "auto"}, {}, ""),
        ("GaussianNB", {}, {}, "theta_ var_"),
        ("BernoulliNB", {"binarize": 2.0, "alpha": 0.5}, {}, "feature_log_prob_"),
        ("MultinomialNB", {"fit_prior": False}, {}, "feature_log_prob_"),
        ("CategoricalNB", {}, {}, "class_count_"),
    ],
)
def test_a_classifier_matches_its_namesake(name, settings, theirs, attributes, y):
    rows = (
        np.abs(X).round().clip(0, 4)
        if name in ("MultinomialNB", "CategoricalNB")
        else X + 0.5 * X[:, :1]
    )
    found = getattr(ours, name)(**settings).fit(rows, y)
    expected = namesake(name)(**settings, **theirs).fit(rows, y)
    np.testing.assert_allclose(found.predict_proba(rows), expected.predict_proba(rows), atol=1e-6)
    for attribute in attributes.split():
        np.testing.assert_allclose(
            getattr(found, attribute), getattr(expected, attribute), atol=1e-6
        )


def test_least_squares_is_right_in_any_units_and_shortest_where_it_is_not_unique():
    scaled = X * [1e9, 1, 1e-9]
    expected = linear_model.LinearRegression().fit(X, VALUES)
    for estimator in ours.LinearRegression(), ours.Ridge(1e-30):
        np.testing.assert_allclose(
            estimator.fit(scaled, VALUES).coef_ * [1e9, 1, 1e-9], expected.coef_
        )
    for rows in np.column_stack([X, 3 * X[:, 0], np.ones(256)]), X.reshape(4, -1):
        y = VALUES[: len(rows)]
        shortest = np.linalg.pinv(rows - rows.mean(0), 1e-10) @ y
        np.testing.assert_allclose(ours.LinearRegression().fit(rows, y).coef_, shortest, atol=1e-9)
    Y, alphas = np.column_stack([VALUES, X[:, 0]]), np.array([1e-9, 100])
    np.testing.assert_allclose(
        ours.Ridge(alphas).fit(X, Y).coef_, linear_model.Ridge(alphas).fit(X, Y).coef_
    )


def test_what_is_not_honoured_is_an_error():
    with pytest.raises(TypeError, match="dual"):
        ours.LogisticRegression(dual=True)
    with pytest.raises(ValueError, match="solver must be one of"):
        ours.LogisticRegression(solver="saga").fit(X, LABELS)
    with pytest.raises(ValueError, match="conflicts"):
        ours.LogisticRegression(penalty="l2", l1_ratio=0.5).fit(X, LABELS)


def test_any_objective_is_tuned_in_a_pipeline_on_a_data_frame():
    frame, scaler = pd.DataFrame(X, columns=list("uvw")), preprocessing.StandardScaler()
    grid = {"classifier__J__penalty__lam": [1.0, 10.0]}
    found = GridSearchCV(
        make_pipeline(scaler, ours.Classifier(linear(losses.Softmax(), 5.0))),
        grid,
        scoring="neg_log_loss",
    )
    peer = make_pipeline(scaler, linear_model.LogisticRegression(**NEWTON))
    expected = GridSearchCV(peer, {"logisticregression__C": [1.0, 0.1]}, scoring="neg_log_loss")
    scores = [
        search.fit(frame, LABELS).cv_results_["mean_test_score"] for search in (found, expected)
    ]
    np.testing.assert_allclose(*scores)
    assert (pickle.loads(pickle.dumps(found)).predict(frame) == expected.predict(frame)).all()


def test_a_users_loss_and_hyperparameters():
    def make(lam):
        return linear(softmax, lam, outputs=3)

    def softmax(output, y):
        return jax.nn.logsumexp(output) - output[y]

    found = ours.Classifier(make, {"lam": 1.0}).set_params(hyper__lam=50.0).fit(X, LABELS)
    expected = linear_model.LogisticRegression(C=0.02, **NEWTON).fit(X, LABELS)
    np.testing.assert_allclose(found.params_["weights"].T, expected.coef_, atol=1e-7)
    assert (found.predict(X) == expected.predict(X)).all() and not hasattr(found, "predict_proba")


def test_esl_table_4_1(data_dir):
    tables = [
        np.loadtxt(data_dir / f"esl/vowel.{part}", delimiter=",", skiprows=1)
        for part in ("train", "test")
    ]
    rows, y = tables[0][:, 2:], tables[0][:, 1].astype(int)
    regression = ours.LinearRegression().fit(rows, np.eye(11)[y - 1])
    classifiers = (
        ours.LinearDiscriminantAnalysis(),
        ours.QuadraticDiscriminantAnalysis(),
        ours.LogisticRegression(None),
    )
    predictors = [
        lambda rows: regression.predict(rows).argmax(1) + 1,
        *(one.fit(rows, y).predict for one in classifiers),
    ]
    errors = [[np.sum(predict(t[:, 2:]) != t[:, 1]) for t in tables] for predict in predictors]
    assert errors == [[252, 308], [167, 257], [6, 244], [118, 237]]


def test_a_feature_that_is_constant_within_a_class_is_named():
    frame = pd.DataFrame(X, columns=list("uvw"))
    frame.loc[LABELS == "b", "v"] = 0.1
    with pytest.raises(ValueError, match="within class b, feature v is constant"):
        ours.QuadraticDiscriminantAnalysis().fit(frame, LABELS)
    assert (
        ours.QuadraticDiscriminantAnalysis(shrinkage=0.01).fit(frame, LABELS).score(frame, LABELS)
        > 0.7
    )


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB", "MultinomialNB", "CategoricalNB"])
def test_naive_bayes_in_parts_equals_naive_bayes_at_once(name):
    rows, parts = np.abs(X - 2).round(), getattr(ours, name)()
    for part in np.split(np.argsort(LABELS), [1, 100]):
        parts.partial_fit(rows[part], LABELS[part], list("abc"), 1 + WEIGHT[part])
    whole = getattr(ours, name)().fit(rows.repeat(1 + WEIGHT, 0), LABELS.repeat(1 + WEIGHT))
    np.testing.assert_allclose(parts.predict_proba(rows), whole.predict_proba(rows))


def test_categories_may_be_text(data_dir):
    table, y = nursery(data_dir)
    found, codes = (
        ours.CategoricalNB().fit(table, y),
        preprocessing.OrdinalEncoder().fit_transform(table),
    )
    np.testing.assert_allclose(
        found.predict_proba(table), naive_bayes.CategoricalNB().fit(codes, y).predict_proba(codes)
    )
    without = ours.CategoricalNB().fit(table.iloc[:, 1:], y).predict_proba(table.iloc[:3, 1:])
    np.testing.assert_allclose(found.predict_proba(table[:3].assign(x0="new")), without)


@pytest.mark.filterwarnings("ignore::jaxml.ConvergenceWarning")
def test_the_perceptron_follows_the_rule_and_averages():
    settings = {"shuffle": False, "max_iter": 3, "tol": None}
    found, expected = (
        kind(**settings).fit(X, LABELS) for kind in (ours.Perceptron, linear_model.Perceptron)
    )
    np.testing.assert_allclose(found.coef_, expected.coef_)
    plane, planes = np.zeros(4), []
    for row, sign in zip(
        np.column_stack([X, np.ones(256)]), np.where(LABELS == "a", 1, -1), strict=True
    ):
        planes.append(plane := plane + sign * row * (sign * row @ plane <= 0))
    parts = ours.Perceptron(average=True, shuffle=False)
    for part in np.split(np.arange(256), [100]):
        parts.partial_fit(X[part], LABELS[part] == "a", [False, True])
    np.testing.assert_allclose([*parts.coef_[0], *parts.intercept_], np.mean(planes, 0))


def test_the_perceptron_says_whether_a_plane_separates():
    separated = ours.Perceptron().fit(X, X[:, 0] > 2)
    assert separated.status_ == Status.CONVERGED and separated.score(X, X[:, 0] > 2) == 1
    with pytest.warns(ConvergenceWarning, match="no plane separates"):
        assert not ours.Perceptron().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]).converged_


@pytest.mark.parametrize(
    "solver",
    [
        make_pipeline(ours.PolynomialFeatures(2), ours.LogisticRegression(C=100)),
        make_pipeline(ours.RBFFeatures(prototypes=[[0, 0], [1, 1]], gamma=1), ours.Perceptron()),
        ours.KernelLogisticRegression(C=100, kernel=lambda x, z: jnp.exp(-jnp.abs(x - z).sum())),
    ],
    ids=["polynomial", "prototypes", "kernel"],
)
def test_features_solve_xor(solver):
    corners = [[0, 0], [1, 1], [0, 1], [1, 0]]
    assert solver.fit(corners, [0, 0, 1, 1]).predict(corners).tolist() == [0, 0, 1, 1]


def test_polynomial_features_are_named_as_scikit_learns():
    frame = pd.DataFrame(X, columns=list("uvw"))
    found, expected = (
        kind(3).set_output(transform="pandas").fit_transform(frame)
        for kind in (ours.PolynomialFeatures, preprocessing.PolynomialFeatures)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_kernel_logistic_regression_is_exact_and_centres_come_near():
    rows = X + 1000
    exact = ours.KernelLogisticRegression(C=2.0, gamma=0.2, tol=1e-14).fit(rows, LABELS)
    # At the optimum, f = C·K·(y − p) + b.
    residuals = (LABELS[:, None] == exact.classes_) - exact.predict_proba(rows)
    expected = 2 * rbf_kernel(X, gamma=0.2) @ residuals + exact.intercept_
    np.testing.assert_allclose(exact.decision_function(rows), expected, atol=1e-5)
    near = ours.KernelLogisticRegression(C=2.0, gamma=0.2, n_components=60).fit(rows, LABELS)
    assert (
        len(near.X_fit_) == 60
        and np.abs(near.predict_proba(rows) - exact.predict_proba(rows)).mean() < 0.003
    )
    ridges = [
        ours.KernelRidge(kernel="rbf", gamma=0.2, n_components=n).fit(rows, VALUES)
        for n in (None, 100)
    ]
    assert np.abs(ridges[0].predict(rows) - ridges[1].predict(rows)).mean() < 0.01


def test_a_network_without_hidden_units_is_ridge_with_scikit_learns_alpha():
    settings = {"hidden_layer_sizes": (), "alpha": 50.0, "random_state": 0}
    found = ours.MLPRegressor(solver="lbfgs", tol=1e-10, **settings).fit(X, VALUES)
    np.testing.assert_allclose(
        found.coefs_[0].ravel(), linear_model.Ridge(50).fit(X, VALUES).coef_, atol=1e-4
    )
    found = ours.MLPRegressor(
        batch_size=64, learning_rate_init=0.01, n_iter_no_change=60, max_iter=2000, **settings
    ).fit(X, VALUES)
    np.testing.assert_allclose(
        found.coefs_[0].ravel(), linear_model.Ridge(200).fit(X, VALUES).coef_, atol=0.05
    )


def test_a_network_resumes_with_its_optimisers_memory():
    rings = np.digitize(np.linalg.norm(X - 2, axis=1), [1.2, 1.9])
    settings = {
        "hidden_layer_sizes": 30,
        "batch_size": 256,
        "learning_rate_init": 0.05,
        "random_state": 0,
    }
    with pytest.warns(ConvergenceWarning):
        whole = ours.MLPClassifier(max_iter=100, **settings).fit(X - 2, rings)
    parts = ours.MLPClassifier(**settings).partial_fit(X - 2, rings, classes=[0, 1, 2])
    with compilations() as seen:
        for _ in range(99):
            parts = pickle.loads(pickle.dumps(parts)).partial_fit(X - 2, rings)
    np.testing.assert_allclose(parts.loss_curve_, whole.loss_curve_, rtol=1e-6)
    assert whole.score(X - 2, rings) > 0.95 and len(seen) < 10
    stopped = ours.MLPClassifier(early_stopping=True, **settings).fit(X - 2, rings)
    assert stopped.n_iter_ == np.argmax(stopped.validation_scores_) + 12


def test_categories_keep_their_types_in_lists_and_frames():
    frame = pd.DataFrame(
        {"t": pd.Categorical(list("aab")), "n": pd.array([1, 2, 2]), "b": [True, False, True]}
    )
    found = ours.CategoricalNB().fit(frame, [0, 1, 1]).predict_proba(frame[1:2])
    listed = ours.CategoricalNB().fit(frame.to_numpy().tolist(), [0, 1, 1])
    np.testing.assert_allclose(listed.predict_proba([["a", 2.0, 0]]), found)
    np.testing.assert_allclose(found[0, 0] / found[0, 1], (1 / 2) * (2 / 27) / (3 / 16))
    with pytest.raises(ValueError, match=r"missing: column 0\[1\]"):
        ours.CategoricalNB().fit([["a"], [np.nan]], [0, 1])
    with pytest.raises(ValueError, match=r"missing: y\[1\]"):
        ours.GaussianNB().fit([[0], [1]], ["a", np.nan])
    with pytest.raises(TypeError, match="column 't'"):
        ours.Ridge().fit(frame, [0, 1, 1])


def test_kernel_ridge_is_right_or_refuses_on_shifted_columns():
    rows = X + 1e8
    expected = rows @ np.linalg.lstsq(np.vstack([rows, np.eye(3)]), np.append(VALUES, [0, 0, 0]))[0]
    np.testing.assert_allclose(
        ours.KernelRidge().fit(rows, VALUES).predict(rows), expected, atol=1e-5
    )
    with pytest.raises(ValueError, match="drowns alpha"):
        ours.KernelRidge(kernel="poly").fit(rows, VALUES)
