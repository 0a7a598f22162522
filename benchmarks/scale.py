"""How time and memory grow. Memory is the process's own: a mapped file's pages do not count."""

import argparse
import contextlib
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

import jaxml
from benchmarks import data
from benchmarks.harness import fresh_process, memory
from jaxml import estimators, losses, models, penalties, solvers

_COLUMNS = 200
_BATCH = 20_000


@contextlib.contextmanager
def peak_memory() -> Iterator[list[float]]:
    """Megabytes, sampled every few milliseconds."""
    peak, done = [memory("RssAnon")], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            peak[0] = max(peak[0], memory("RssAnon"))

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def measured(job: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the first call's peak megabytes, and the best seconds of one or two more."""
    with peak_memory() as peak:
        began, result = time.perf_counter(), job()
    seconds, times = time.perf_counter() - began, []
    for _ in range(1 + (seconds < 5)):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return result, peak[0], min(times)


def _linear(loss: Any, penalty: Any = None) -> jaxml.Objective:
    return jaxml.Objective(models.Linear(), loss, penalty or penalties.L2(1.0))


def _fit_file(folder: Path, form: str) -> str:
    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    given: tuple[Any, ...] = (np.array(X) if form == "in memory" else X, y)
    if form == "a source of batches":
        given = (
            lambda: ((X[at : at + _BATCH], y[at : at + _BATCH]) for at in range(0, len(X), _BATCH)),
        )
    fit, megabytes, seconds = measured(lambda: jaxml.fit(_linear(losses.Logistic()), *given))
    return f"| {form} | {fit.status} | {fit.value:.7g} | {seconds:.1f} s | {megabytes:.0f} |"


def file(gigabytes: float = 8) -> None:
    """Logistic regression on a cached file of float32, in the folder for temporary files."""
    rows, random = int(gigabytes * 1e9 / 4 / _COLUMNS), np.random.default_rng(0)
    weights, y = random.normal(size=_COLUMNS).astype("f4") / 10, np.empty(rows, np.int8)
    with tempfile.TemporaryDirectory() as name:
        X = np.lib.format.open_memmap(Path(name, "X.npy"), "w+", "f4", (rows, _COLUMNS))
        for part in (slice(at, at + _BATCH) for at in range(0, rows, _BATCH)):
            random.standard_normal(dtype="f4", out=X[part])
            y[part] = random.random(len(y[part])) < expit(X[part] @ weights)
        X.flush()
        np.save(Path(name, "y.npy"), y)
        print("| X | Status | J | Warm | Own MB |\n|---|---|--:|--:|--:|")
        for form in ("in memory", "np.memmap", "a source of batches"):
            with fresh_process() as process:
                print(process.apply(_fit_file, (Path(name), form)), flush=True)


def _steps(J: jaxml.Objective, solver: Any, steps: int) -> Callable[..., Any]:
    return lambda X, y: jaxml.fit(J, X, y, solver=solver, max_steps=steps, tol=0)


_DESCENT = solvers.GradientDescent(1e-3)
_GROWING: dict[str, Callable[..., Any]] = {
    "logistic, the whole fit": lambda X, y: jaxml.fit(_linear(losses.Logistic()), X, y),
    "logistic, 30 passes": _steps(_linear(losses.Logistic()), _DESCENT, 30),
    "sparse logistic, 30 passes": _steps(_linear(losses.Logistic()), _DESCENT, 30),
    "lasso, the whole fit": lambda X, y: jaxml.fit(
        _linear(losses.Squared(), penalties.L1(len(y) / 100)), X, y
    ),
    "MLP, an epoch": _steps(
        jaxml.Objective(models.MLP(32), losses.Softmax()), solvers.Adam(batch_size=256), 1
    ),
    "k-means, 4 steps": lambda X, y: (
        estimators.KMeans(16, init=X[:16], max_iter=4).fit(X).predict(X)
    ),
    "mixture, 3 steps": lambda X, y: estimators.GaussianMixture(
        4, covariance_type="diag", means_init=X[:4], max_iter=3, tol=0
    ).fit(X),
    "PCA": lambda X, y: estimators.PCA(5).fit_transform(X),
    "ridge": lambda X, y: estimators.Ridge().fit(X, y).predict(X),
    "linear discriminant": lambda X, y: (
        estimators.LinearDiscriminantAnalysis().fit(X, y).predict(X)
    ),
    "naive Bayes": lambda X, y: estimators.GaussianNB().fit(X, y).predict(X),
    "500 neighbour queries": lambda X, y: (
        estimators.KNeighborsClassifier().fit(X, y).predict(X[:500])
    ),
    "100 density queries": lambda X, y: estimators.KernelDensity().fit(X).score(X[:100]),
    "rules": lambda X, y: estimators.AssociationRules(0.1, 0.9).fit(X[:, :12] > 0),
}


def _grow(name: str, rows: int) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    before = memory("RssAnon")
    X, y = data.sparse_rows(rows) if "sparse" in name else data.synthetic(rows, 50)
    _, megabytes, seconds = measured(lambda: _GROWING[name](X, y))
    return seconds, megabytes - before


def growth(*names: str) -> None:
    """From 200,000 rows of 50 columns to ten times as many. Memory includes the data."""
    print("| Job | Warm | Times | MB | Times |\n|---|--:|--:|--:|--:|")
    for name in names or _GROWING:
        found = []
        for rows in (200_000, 2_000_000):
            with fresh_process() as process:
                found.append(process.apply(_grow, (name, rows)))
        (seconds, megabytes), (longer, more) = np.array(found) / [[1, 1], found[0]]
        print(
            f"| {name} | {1000 * seconds:.0f} ms | {longer:.1f} | {megabytes:.0f} | {more:.1f} |",
            flush=True,
        )


def many_fits() -> None:
    """1,000 fits, each with fresh lambdas and another number of rows, and so another program."""
    X, y = data.synthetic(1100, 5)
    print("| Fits | Own MB, at the most so far |\n|--:|--:|")
    with peak_memory() as peak:
        for count in range(1, 1001):
            J = jaxml.Objective(lambda w, x: x @ w, lambda f, y: (f - y) ** 2, lambda w: w @ w)
            assert jaxml.fit(J, X[: 100 + count], y[: 100 + count], init=np.zeros(5)).converged
            if count % 100 == 0:
                print(f"| {count} | {peak[0]:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("case", choices=["file", "growth", "many_fits"])
    globals()[parser.parse_args().case]()
