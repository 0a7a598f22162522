"""On a GPU: the tests that compare it with the CPU, and then MNIST softmax beside the GPU peers."""

import argparse
import os
import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, harness, linear
from benchmarks.harness import Attempts, Contender
from benchmarks.linear import Fitter

OPTIMUM = 13927.06171  # of MNIST / 255 under L2(1)


def torch_lbfgs(device: str, tol: float) -> Fitter:
    import torch

    def fit(X, y):
        X, y = torch.as_tensor(X, device=device), torch.as_tensor(y, device=device).long()
        weights, bias = (
            torch.zeros(shape, device=device, requires_grad=True)
            for shape in [(X.shape[1], 10), 10]
        )
        solver = torch.optim.LBFGS(
            [weights, bias],
            max_iter=5000,
            history_size=20,
            tolerance_grad=tol,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )

        def mean_objective():
            solver.zero_grad()
            value = torch.nn.functional.cross_entropy(
                X @ weights + bias, y
            ) + weights.square().sum() / (2 * len(X))
            value.backward()
            return value

        solver.step(mean_objective)
        return weights.detach().cpu().numpy(), bias.detach().cpu().numpy()

    return fit


def scikit_learn(device: str, tol: float) -> Fitter:
    """In float64, since its float32 stalls short of the gap."""
    os.environ["SCIPY_ARRAY_API"] = "1"
    import sklearn
    import torch
    from sklearn.linear_model import LogisticRegression

    def fit(X, y):
        X, y = torch.as_tensor(X, device=device).double(), torch.as_tensor(y, device=device).long()
        with sklearn.config_context(array_api_dispatch=True):
            model = LogisticRegression(tol=tol, max_iter=5000).fit(X, y)
        return model.coef_.T.cpu().numpy(), model.intercept_.cpu().numpy()

    return fit


def few_tolerances(tried: Attempts) -> float | None:
    """From near where the gap is reached, so that the whole run stays short."""
    return (harness.tolerances(tried) if tried else 1e-5) if len(tried) < 5 else None


def race(device: str, rows: int) -> harness.Race:
    X, y = (part[:rows] for part in data.mnist()[:2])
    contenders = [
        Contender("jaxml", "built-in", partial(linear.ours, "softmax")),
        Contender("torch", "optim.LBFGS", partial(torch_lbfgs, device), few_tolerances, "torch"),
        Contender(
            "optax", "lbfgs", partial(linear.optax_lbfgs, "softmax", X.dtype), few_tolerances
        ),
        Contender(
            "scikit-learn",
            "lbfgs, torch arrays",
            partial(scikit_learn, device),
            few_tolerances,
            "torch",
        ),
    ]
    exact = X.astype(np.float64)

    def judge(answer: Any) -> float:
        return max(linear.objective("softmax", exact, y, answer)[0] / OPTIMUM - 1, 0)

    return harness.Race(
        (X, y), contenders, judge if len(X) == 60_000 else linear.relative_gap("softmax", X, y)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with 1,000 digits")
    options = parser.parse_args()
    # Several processes share the card, and the peers get float32's full digits, as jaxml does.
    os.environ.update(
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        JAX_DEFAULT_MATMUL_PRECISION="highest",
        SCIPY_ARRAY_API="1",
    )
    tests = {name: value for name, value in os.environ.items() if "MATMUL" not in name}
    tests["JAXML_ACCELERATOR"] = "cpu" if options.rehearse else "gpu"
    failed = subprocess.call(
        [sys.executable, "-m", "pytest", "-q", "-x", "tests/test_accelerator.py"], env=tests
    )
    if not failed:
        print(
            harness.table(
                harness.run(race("cpu", 1000) if options.rehearse else race("cuda", 60_000), 15)
            )
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
