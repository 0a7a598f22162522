import gc
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import norm

from jaxml import Objective, fit, losses, models
from jaxml.core import programs
from tests.helpers import compilations, linear, sample

LOGISTIC, SOFTMAX = linear(losses.Logistic(), 1.0), linear(losses.Softmax(), 1.0)
X, y = sample(losses.Logistic())
_, y3 = sample(losses.Softmax())


def assert_same(first, second, rtol=1e-9):
    for name in "weights", "bias":
        assert_allclose(first.params[name], second.params[name], rtol=rtol)


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], ["ham", "spam"], [0.5, 2.5]], ids=str)
def test_two_labels_come_back_as_given(labels):
    labels = np.array(labels)
    result, plain = fit(LOGISTIC, X, labels[y]), fit(LOGISTIC, X, y)
    assert_same(result, plain)
    assert_array_equal(result.classes, labels, strict=True)
    assert_array_equal(result.predict(X), labels[(plain.output(X) > 0).astype(int)], strict=True)
    assert_allclose(result.predict_proba(X)[:, 1], 1 / (1 + np.exp(-plain.output(X))))


def test_many_labels_in_any_form():
    plain, names = fit(SOFTMAX, X, y3), np.array(["a", "b", "c"])
    series = pd.Series(names[y3], dtype="category"), pl.Series(names[y3]), pd.DataFrame({"y": y3})
    for given in (y3 + 1, y3[:, None], list(names[y3]), np.eye(3)[y3], *series):
        assert_same(fit(SOFTMAX, X, given), plain)
    assert_array_equal(fit(SOFTMAX, X, y3 + 1).predict(X), plain.output(X).argmax(1) + 1)


def test_squared_hinge_takes_each_class_against_the_rest():
    J = linear(losses.SquaredHinge(), 1.0)
    weights = fit(J, X, y3).params["weights"]
    assert_allclose(weights[:, 2], fit(J, X, y3 == 2).params["weights"])


def test_containers_and_memory_layouts_change_nothing():
    plain = fit(LOGISTIC, X, y)
    frozen = X.copy()
    frozen.flags.writeable = False
    frames = pd.DataFrame(X), pd.DataFrame(X).astype("Float64"), pl.DataFrame(X)
    for given in (X.tolist(), np.asfortranarray(X), np.repeat(X, 2, 0)[::2], frozen, *frames):
        assert_same(fit(LOGISTIC, given, y.tolist()), plain)
    assert_array_equal(frozen, X)


@pytest.mark.parametrize(
    ("given", "worked"),
    [("uint8", "float32"), ("float16", "float32"), ("int32", "float64"), (">f8", "float64")],
)
def test_precision_follows_x(given, worked):
    counts = np.abs(20 * X).round()
    result = fit(LOGISTIC, counts.astype(given), y)
    assert result.params["weights"].dtype == result.predict_proba(counts).dtype == worked
    assert_same(result, fit(LOGISTIC, counts, y), rtol=1e-4)
    assert not jax.config.jax_enable_x64


def test_float32_stays_float32_when_jax_is_set_to_64_bits():
    with jax.enable_x64(True):
        assert fit(LOGISTIC, jnp.asarray(X, jnp.float32), y).history.dtype == np.float32


def test_weights_are_frequencies_and_zero_hides_a_row():
    weight = np.random.default_rng(0).integers(4, size=len(X))
    wild, labels = X.copy(), y3.copy()
    wild[weight == 0], labels[weight == 0] = 1e300, 9
    repeated = fit(SOFTMAX, X.repeat(weight, 0), y3.repeat(weight))
    assert_same(fit(SOFTMAX, wild, labels, sample_weight=weight), repeated)


def test_data_frames_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    result = fit(LOGISTIC, frame, y)
    shuffled = pl.DataFrame({"c": X[:, 2], "note": ["x"] * len(X), "a": X[:, 0], "b": X[:, 1]})
    assert_array_equal(result.output(shuffled), result.output(X))
    assert_array_equal(result.output(frame[["b", "c", "a"]]), result.output(X))
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        result.predict(frame[["a", "b"]])
    with pytest.raises(ValueError, match=r"shape \(3,\).*\(2,\)"):
        result.predict(X[:, :2])


def test_pytrees_give_censored_regression_with_a_learned_scale():
    _, latent = sample(losses.Squared())
    target = {"value": np.maximum(latent, 0), "is_censored": latent < 0}
    inputs = {"x": X, "group": np.arange(len(X)) % 2}

    def model(p, x):
        return {
            "mean": x["x"] @ p["weights"] + p["bias"][x["group"]],
            "scale": jnp.exp(p["log_scale"]),
        }

    def loss(output, y):
        at = y["value"], output["mean"], output["scale"]
        normal = jax.scipy.stats.norm
        return -jnp.where(y["is_censored"], normal.logcdf(*at), normal.logpdf(*at))

    def reference(v):
        at = target["value"], X @ v[:3] + v[3 + inputs["group"]], np.exp(v[5])
        return -np.where(latent < 0, norm.logcdf(*at), norm.logpdf(*at)).sum()

    J = Objective(model, losses.Custom(loss, predict=lambda output: output["mean"]))
    result = fit(J, inputs, target, init={"weights": [0, 0, 0], "bias": [0, 0], "log_scale": 0})
    best = minimize(reference, np.zeros(6))
    assert_allclose(result.value, best.fun, rtol=1e-9)
    assert_allclose(result.params["weights"], best.x[:3], atol=1e-4)
    assert_array_equal(result.predict(inputs), result.output(inputs)["mean"])


def test_without_y_the_target_is_x():
    result = fit(Objective(lambda centre, x: centre, losses.Squared()), X, init=np.zeros(3))
    assert_allclose(result.params, X.mean(0))


def test_poisson_predicts_the_mean_and_no_probabilities():
    _, counts = sample(losses.Poisson())
    result = fit(linear(losses.Poisson(), 0.5), X, counts)
    assert_allclose(result.predict(X).mean(), counts.mean())
    with pytest.raises(TypeError, match="no class probabilities"):
        result.predict_proba(X)


def spoil(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


INDEXING = Objective(models.Linear(3), lambda f, y: jax.nn.logsumexp(f) - f[y])
NORM = Objective(models.Linear(), losses.Logistic(), lambda p: jnp.linalg.norm(p["weights"]) ** 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoil(X, (4, 2), np.nan)}, r"X\[4, 2\] is nan"),
        ({"X": np.ma.masked_greater(X, 2)}, "masked"),
        ({"X": pd.DataFrame({"a": X[:, 0], "town": "x"})}, "column 'town'"),
        ({"X": pd.DataFrame({"a": pd.array([None, 1] * 100, "Int64")})}, "column 'a'"),
        ({"X": scipy.sparse.csr_array(X + 1j)}, "sparse"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": [[1, 2], [3]]}, "not a regular array"),
        ({"X": X[:0], "y": y[:0]}, "at least one"),
        ({"y": y[1:]}, r"\(200, 3\).*\(199,\)"),
        ({"y": None}, "y is missing"),
        ({"y": spoil(y, 7, np.inf)}, r"y\[7\] is inf"),
        ({"y": ["a", "b", np.nan, "a"] * 50}, r"missing: y\[2\]"),
        ({"y": np.ones(200)}, "only one class"),
        ({"y": y3}, "use Softmax"),
        ({"y": X[:, 0], "J": SOFTMAX}, "continuous"),
        ({"y": y3, "J": linear(losses.Softmax(), outputs=2)}, "3 classes.*2 outputs"),
        ({"y": y - 1, "J": linear(losses.Poisson())}, "counts cannot be negative"),
        ({"y": X[:, :2], "J": linear(losses.Squared(), outputs=1)}, r"shape \(1,\).*\(2,\)"),
        ({"y": y3 + 1, "J": INDEXING}, "y is 3 in row"),
        ({"y": y3 - 1, "J": INDEXING}, "y is -1 in row"),
        ({"sample_weight": spoil(y, 3, -1)}, r"negative: sample_weight\[3\]"),
        ({"sample_weight": spoil(y, 3, np.nan)}, r"sample_weight\[3\] is nan"),
        ({"sample_weight": np.zeros(200)}, "zero for every row"),
        ({"init": {"weights": [0, np.nan, 0], "bias": 0}}, r"init\['weights'\]\[1\] is nan"),
        ({"init": {"weights": [0, 0], "bias": 0}}, "2 features, but x has 3"),
        ({"J": Objective(jnp.dot, losses.Logistic())}, "pass init="),
        ({"J": Objective(models.Linear(2), lambda f, y: f - y)}, r"scalar, but has shape \(2,\)"),
        ({"J": NORM}, "the penalty's gradient is NaN"),
        (
            {"J": Objective(models.Linear(), lambda f, y: -jnp.log(f))},
            "the loss is NaN or infinite",
        ),
        ({"solver": "lbfgs"}, "jaxml.solvers"),
        ({"tol": -1}, "tol must be"),
        ({"max_steps": 2.5}, "max_steps must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_an_error_that_says_what_and_where(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**{"J": LOGISTIC, "X": X, "y": y} | change)


def test_new_numbers_compile_nothing_and_keep_no_memory():
    fit(LOGISTIC, X, y)
    gc.collect()
    arrays = len(jax.live_arrays())
    with compilations() as compiled:
        for lam in (1, 2.0, np.float32(3), *np.logspace(-2, 2, 17)):
            fit(linear(losses.Logistic(), lam), X + lam / 100, y, tol=1e-8, max_steps=77)
    gc.collect()
    assert not compiled and len(jax.live_arrays()) <= arrays


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_endless_new_functions_do_not_pile_up_programs(monkeypatch):
    monkeypatch.setattr(programs, "_LIMIT", 0)
    mappings = []
    for _ in range(4):
        fit(Objective(models.Linear(), lambda f, y: (f - y) ** 2), X, y, check=False)
        gc.collect()
        mappings.append(Path("/proc/self/maps").read_text().count("\n"))
    assert mappings[-1] - mappings[1] < 100  # each program has about 200


def test_a_changed_outside_value_is_seen_and_a_counter_is_not():
    settings, traces = {"lam": 1.0}, []

    def penalty(params):
        traces.append(None)
        return settings["lam"] / 2 * jnp.sum(params["weights"] ** 2)

    J = Objective(models.Linear(), losses.Logistic(), penalty)
    fit(J, X, y)
    traces.clear()
    fit(J, X, y)
    assert not traces
    settings["lam"] = 100.0
    assert_same(fit(J, X, y), fit(linear(losses.Logistic(), 100.0), X, y))


def test_a_fit_prints_and_pickles():
    result = fit(LOGISTIC, X, y)
    assert "CONVERGED" in repr(result) and "weights[0" in result.summary()
    assert_array_equal(pickle.loads(pickle.dumps(result)).output(X), result.output(X))


def test_predictions_do_not_depend_on_the_batch():
    result = fit(LOGISTIC, X, y)
    many = np.tile(X, (4001, 1))
    expected = many @ result.params["weights"] + result.params["bias"]
    for count in 1, 3, len(many):
        assert_allclose(result.output(many[:count]), expected[:count], atol=1e-12)


def test_importing_is_light_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxml
assert before.items() <= jax.config.values.items()
assert not {"sklearn", "matplotlib", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
