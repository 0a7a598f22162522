"""Other platforms, as far as a CPU can tell; limits on memory; and threads."""

import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import jaxml
from jaxml import losses, models, penalties, solvers
from jaxml.core.programs import Program
from jaxml.core.storage import placement
from jaxml.fitting import bursts
from tests.helpers import Reference, linear, sample


@pytest.mark.scale
@pytest.mark.parametrize(
    "loss, penalty, solver",
    [
        (losses.Softmax(), penalties.L2(1.0), solvers.LBFGS()),
        (losses.Logistic(), penalties.L2(1.0), solvers.Newton()),
        (losses.Squared(), None, solvers.GaussNewton()),
        (losses.Logistic(), penalties.L1(1.0), solvers.ProximalNewton()),
        (losses.Squared(), penalties.L1(1.0), solvers.ProximalGradient()),
        (losses.Quantile(), None, solvers.AugmentedLagrangian()),
        (losses.Softmax(), None, solvers.Adam(batch_size=64)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_solver_lowers_for_cuda_and_tpu_in_full_float32(loss, penalty, solver):
    X, y = sample(loss, 5000, 100)
    J, init = (
        jaxml.Objective(models.Linear(), loss, penalty),
        models.Linear().init(100, (3,) * (loss.target == "class")),
    )
    solve = jax.jit(lambda X, y: jaxml.argmin(J, init, X, y, solver=solver).params)
    text = jax.export.export(solve, platforms=["cuda", "tpu"])(X, y).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products and all("HIGHEST, HIGHEST" in product for product in products)
    assert not re.search(r"tensor<(\d+x)*f64>", text)


def test_on_a_tpu_a_fit_needs_no_float64_and_moves_its_data_once(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    seen, call = [], Program.__call__

    def watched(program, *args, **static):
        if program in (bursts._START, bursts._ADVANCE):
            assert not jax.config.jax_enable_x64
            seen.append(args[0].problem.rows.x)
        return call(program, *args, **static)

    monkeypatch.setattr(Program, "__call__", watched)
    X, y = sample(losses.Logistic(), 3000, 120)
    fit = jaxml.fit(linear(losses.Logistic(), 1.0), X, y)
    assert (
        fit.params["weights"].dtype == np.float32
        and Reference(losses.Logistic(), X, y, 1.0).gap(fit) < 1e-6
    )
    assert (
        isinstance(seen[0], jax.Array) and all(x is seen[0] for x in seen) and len(seen) < fit.steps
    )
    resident = jax.device_put(X.astype(np.float32))
    assert (
        jaxml.fit(linear(losses.Logistic(), 1.0), resident, y).value == fit.value
        and seen[-1] is resident
    )
    np.testing.assert_array_equal(fit.predict(resident), fit.predict(X))


def test_on_a_gpu_x_crosses_in_parts_and_the_outputs_are_factorised_together(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(placement, "_ALWAYS_COPIED", 0)
    X, y = sample(losses.Softmax(), 1001, 60)
    fit = jaxml.fit(linear(losses.Softmax(), 1.0), X, y, solver=solvers.LBFGS())
    assert fit.steps < 20 and Reference(losses.Softmax(), X, y, 1.0).gap(fit) < 1e-6


def test_fits_from_several_threads_in_both_precisions():
    X, y = sample(losses.Logistic())

    def gap(job):
        dtype, lam = [np.float32, np.float64][job % 2], 1.0 + job
        fit = jaxml.fit(linear(losses.Logistic(), lam), X.astype(dtype), y)
        assert fit.params["weights"].dtype == dtype
        return Reference(losses.Logistic(), X, y, lam).gap(fit) / (1e-6 if job % 2 == 0 else 1e-12)

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(gap, range(24))) < 1


UNDER_A_CAP = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
import numpy as np, pytest, scipy.sparse, jaxml
from jaxml import estimators as ours, losses, solvers
from tests.helpers import linear
random = np.random.default_rng(0)
X, y, J = random.normal(size=(10**6, 3)), random.normal(size=10**6), linear(losses.Squared(), 1.0)
wide, broad = scipy.sparse.eye_array(9, 10**6).tocsr(), random.normal(size=(9, 10**5))
fit = jaxml.fit(J, wide, y[:9])
for job in [
    lambda: ours.KernelRidge(kernel="rbf", n_components=10**6).fit(X, y),
    lambda: ours.KernelRidge(kernel="rbf", n_components=16_000).fit(X, y),
    lambda: ours.KernelLogisticRegression().fit(X, y > 0),
    lambda: ours.Nystroem(n_components=10**6).fit(X),
    lambda: ours.PolynomialFeatures(20).fit_transform(X),
    lambda: jaxml.posterior(fit, wide, y[:9]),
    lambda: jaxml.fit(J, broad, y[:9], solver=solvers.Newton(dense=True)),
    lambda: jaxml.fit(J, scipy.sparse.eye_array(9, 10**7), y[:9]),
    lambda: ours.GaussianMixture(2).fit(broad),
    lambda: ours.QuadraticDiscriminantAnalysis().fit(broad, y[:9] > 0),
    lambda: ours.NearestNeighbors(1000).fit(X[:2000]).kneighbors(X),
]:
    with pytest.raises(ValueError, match=r"would need [0-9,.]+ GB.*: \\w+"):
        job()
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 * 10**6
"""


@pytest.mark.scale
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_work_beyond_a_memory_cap_is_refused_with_its_size(pytestconfig):
    subprocess.run([sys.executable, "-c", UNDER_A_CAP], check=True, cwd=pytestconfig.rootpath)


def test_the_traces_of_many_shapes_are_freed(monkeypatch):
    program = Program(lambda x: jax.numpy.sum(jax.numpy.sin(x) * x), size=41)
    monkeypatch.setattr(Program, "_all", [program])

    def objects_after(sizes):
        for size in sizes:
            program(np.ones(size))
        gc.collect()
        return len(gc.get_objects())

    first = objects_after(range(1, 11))
    assert objects_after(range(11, 61)) < first + 2000  # 150 a shape stay without clearing
