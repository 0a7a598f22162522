"""Correct digits on NIST's nonlinear problems: `python -m benchmarks.accuracy`."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimistix
from scipy.optimize import least_squares

import jaxml
from benchmarks import data, nist


def ours(model: Any, problem: nist.Certified, start: np.ndarray) -> tuple[Any, bool]:
    J = jaxml.Objective(model, jaxml.losses.Squared())
    fit = jaxml.fit(J, problem.X, problem.y, init=start)
    return fit.params, fit.converged


def scipy(
    model: Any, problem: nist.Certified, start: np.ndarray, **options: Any
) -> tuple[Any, bool]:
    residuals = jax.jit(lambda b: model(b, problem.X) - problem.y)
    found = least_squares(residuals, start, jax.jit(jax.jacfwd(residuals)), **options)
    return found.x, found.success


def optimistix_lm(model: Any, problem: nist.Certified, start: np.ndarray) -> tuple[Any, bool]:
    found = optimistix.least_squares(
        lambda b, _: model(b, problem.X) - problem.y,
        optimistix.LevenbergMarquardt(rtol=1e-12, atol=1e-12),
        jnp.asarray(start),
        max_steps=10_000,
        throw=False,
    )
    return found.value, found.result == optimistix.RESULTS.successful


METHODS = {
    "jaxml, defaults": ours,
    "SciPy `least_squares`, defaults": scipy,
    "SciPy `least_squares`, tolerances 1e-15": partial(
        scipy, ftol=1e-15, xtol=1e-15, gtol=1e-15, max_nfev=10_000
    ),
    "optimistix `LevenbergMarquardt`, tolerances 1e-12": optimistix_lm,
}


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")
    runs: dict[str, list[tuple[float, bool]]] = {method: [] for method in METHODS}
    for name, formula in nist.NONLINEAR.items():
        problem, model = nist.nonlinear(data.folder(), name), partial(formula, xp=jnp)
        for method, solve in METHODS.items():
            for start in problem.starts:
                params, claims_success = solve(model, problem, start)
                runs[method].append((problem.digits(params), bool(claims_success)))
    print("| Method | Runs of 54 with 6 digits | Fewest digits | Successes with under 2 digits |")
    print("|---|--:|--:|--:|")
    for method, results in runs.items():
        digits, claims = map(np.array, zip(*results, strict=True))
        print(f"| {method} | {sum(digits >= 6)} | {digits.min():.1f} | {sum(claims[digits < 2])} |")


if __name__ == "__main__":
    main()
