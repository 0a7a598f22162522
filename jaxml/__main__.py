"""Fit softmax regression to digits, and compare the solvers on it."""

import argparse
import sys
import time
from collections.abc import Sequence

import jax
import numpy as np

import jaxml
from jaxml import losses, models, penalties, solvers

_SOLVERS: dict[str, solvers.Solver] = {
    "LBFGS": solvers.LBFGS(),
    "LBFGS, plain": solvers.LBFGS(precondition=False),
    "Newton": solvers.Newton(),
    "GradientDescent": solvers.GradientDescent(momentum=0.9),
    "Adam": solvers.Adam(batch_size=128),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="jaxml", description=__doc__)
    parser.add_argument("dataset", nargs="?", choices=["digits", "mnist"], help="default: digits")
    parser.add_argument("--data-dir", metavar="DIR", help="MNIST's folder; default: download it")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="run time per solver")
    parser.add_argument("--no-cache", action="store_true", help="keep no compiled programs on disk")
    options = parser.parse_args(arguments)
    name = options.dataset or ("mnist" if options.data_dir else "digits")
    if name == "digits" and options.data_dir:
        parser.error("--data-dir is for mnist: the digits come with scikit-learn")
    if options.budget is not None and not options.budget > 0:
        parser.error("--budget must be positive")
    try:
        data = _digits() if name == "digits" else jaxml.datasets.mnist(options.data_dir)
    except (OSError, ValueError) as error:
        sys.exit(f"jaxml: {error}")
    try:
        if not options.no_cache:
            jaxml.cache_compilations()
    except OSError as error:
        print(f"jaxml: compiled programs are not kept: {error}", file=sys.stderr)
    try:
        _report(name, data, options.budget or (1.0 if name == "digits" else 5.0))
    except KeyboardInterrupt:
        sys.exit(130)


def _digits() -> tuple[np.ndarray, ...]:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    is_test = np.arange(len(y)) % 5 == 0
    return X[~is_test] / 16, y[~is_test], X[is_test] / 16, y[is_test]


def _report(name: str, data: tuple[np.ndarray, ...], budget: float) -> None:
    X, y, X_test, y_test = data

    def accuracy(fit: jaxml.Fit) -> str:
        return f"{np.mean(fit.predict(X_test) == y_test):.2%}"

    print(f"{name}: {len(X)} x {X.shape[1]}, {X.dtype}; softmax regression with L2(1)")
    print(f"device         {jax.devices()[0].device_kind}", flush=True)
    J = jaxml.Objective(models.Linear(), losses.Softmax(), penalties.L2(1.0))
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        fit = jaxml.fit(J, X, y)
        seconds.append(time.perf_counter() - began)
    print(f"status         {fit.status} in {fit.steps} steps")
    print(f"J              {fit.value:.8g}")
    print(f"gap            at most {fit.gap:.2g}")
    print(f"time           {seconds[1]:.3g} s; {seconds[0]:.3g} s at first, with compiling")
    print(f"test accuracy  {accuracy(fit)}")
    print(f"\nEach solver for up to {budget:g} s; the gap is to the lowest J of all:", flush=True)
    race = jaxml.compare(J, X, y, solvers=_SOLVERS, time_budget=budget)
    print(race.table(accuracy={label: accuracy(entry.fit) for label, entry in race.items()}))


if __name__ == "__main__":
    main()
