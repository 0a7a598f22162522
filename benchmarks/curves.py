"""10,000 small nonlinear least-squares fits. Every contender returns their parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import Contender, Race, tolerances

START = np.array([1.0, 1.0, 0.0])
Fitter = Callable[[np.ndarray, np.ndarray], np.ndarray]


def decay(b: Any, x: Any, xp: Any = np) -> Any:
    return b[0] * xp.exp(-b[1] * x) + b[2]


def _mapped(solve: Callable[[Any, Any], Any]) -> Fitter:
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(jax.vmap(solve, (None, 0)))
    return lambda x, curves: np.asarray(compiled(x, curves))


def ours(_: Any) -> Fitter:
    import jax.numpy as jnp

    import jaxml

    J = jaxml.Objective(lambda b, x: decay(b, x, jnp), jaxml.losses.Squared())
    return _mapped(lambda x, y: jaxml.argmin(J, START, x, y).params)


def optimistix_lm(tol: float) -> Fitter:
    import jax.numpy as jnp
    import optimistix

    def solve(x, y):
        solver = optimistix.LevenbergMarquardt(rtol=tol, atol=tol)
        return optimistix.least_squares(
            lambda b, _: decay(b, x, jnp) - y, solver, jnp.asarray(START), throw=False
        ).value

    return _mapped(solve)


def scipy_loop(tol: float) -> Fitter:
    from scipy.optimize import least_squares

    def solve(x, y):
        def jacobian(b):
            shape = np.exp(-b[1] * x)
            return np.column_stack([shape, -b[0] * x * shape, np.ones_like(x)])

        options = {"method": "lm", "ftol": tol, "xtol": tol, "gtol": tol}
        return least_squares(lambda b: decay(b, x) - y, START, jacobian, **options).x

    return lambda x, curves: np.array([solve(x, y) for y in curves])


def many_curves() -> Race:
    """10,000 exponential decays of 50 points under `vmap`, float64; the error is the worst gap"""
    random, x = np.random.default_rng(0), np.linspace(0, 4, 50)
    true = random.uniform([1, 0.5, -1], [3, 2, 1], (10_000, 3))
    curves = decay(true.T[..., None], x) + 0.1 * random.normal(size=(len(true), len(x)))

    def values(params: np.ndarray) -> np.ndarray:
        return np.sum((decay(params.T[..., None], x) - curves) ** 2, axis=1)

    best = values(scipy_loop(1e-14)(x, curves))
    contenders = [
        Contender("jaxml", "argmin", ours),
        Contender("optimistix", "LevenbergMarquardt", optimistix_lm, tolerances, "optimistix"),
        Contender("SciPy", "a loop of least_squares", scipy_loop, tolerances),
    ]
    return Race((x, curves), contenders, lambda found: max(np.max(values(found) / best - 1), 0))


CASES = [many_curves]
