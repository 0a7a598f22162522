"""A Gaussian over a fit's parameters, and what follows from it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxml.core.packing import Packing, pack
from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.fitting.freezing import Held
from jaxml.fitting.result import Fit
from jaxml.inference.axes import Axes, jacobian_bytes, times
from jaxml.inference.intervals import (
    Interval,
    Prediction,
    check_function,
    quantile,
    standard_normal,
)
from jaxml.losses import Poisson
from jaxml.objective import Objective

_METHODS = {
    "model": "the inverse of J's curvature",
    "sandwich": "the sandwich (HC1)",
    "clustered": "the sandwich, clustered by group (CR1)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The result of `jaxml.posterior`. What the data do not identify has an infinite error."""

    #: The mean: the fit's parameters, taken on to working precision.
    params: PyTree
    #: "model", "sandwich" or "clustered".
    errors: str
    #: For `Squared`: one number, or one for each output of a linear model.
    noise_variance: Any
    #: How many parameters the data decide, and not the penalty.
    effective_parameters: float
    #: Of the t distribution that intervals use; infinite for the normal one.
    degrees_of_freedom: float
    fit: Fit
    _axes: Axes = field()
    _evidence: float | str = field()

    @property
    def log_evidence(self) -> float:
        """log p(y | X), with all its constants."""
        if isinstance(self._evidence, str):
            raise ValueError(f"there is no evidence: {self._evidence}")
        return self._evidence

    @property
    def stderr(self) -> PyTree:
        """Shaped like the parameters. A fixed leaf has zeros."""
        free = self._packing.unpack(np.sqrt(self._variances))
        return jax.tree.map(np.zeros_like, self._held).whole(free)

    @property
    def covariance(self) -> np.ndarray:
        """Of the free parameters, in the order of `jax.tree.leaves`; or just its diagonal, in the
        diagonal approximation."""
        root, variances = self._axes.root, self._variances
        if root.ndim == 1:
            return variances
        is_known = np.isfinite(variances)
        matrix = np.where(is_known & is_known[:, None], root @ root.T, np.nan)
        np.fill_diagonal(matrix, variances)
        return matrix

    def interval(
        self, function: Callable[[PyTree], PyTree] | None = None, level: float = 0.95
    ) -> Interval:
        """For the parameters, or by the delta method for a JAX function of them."""
        estimate, stderr = self.params, self.stderr
        if function is not None:
            check_function(function)
            with precision(self._mean.dtype):
                estimate = jax.tree.map(np.asarray, function(self._whole(jnp.asarray(self._mean))))
                slopes = np.asarray(
                    jax.jacrev(lambda v: pack(function(self._whole(v))))(self._mean)
                )
            variances = (times(slopes, self._axes.root) ** 2).sum(1)
            variances[~self._axes.is_identified(slopes)] = np.inf
            stderr = Packing.of(estimate).unpack(np.sqrt(variances))
        reach = quantile(level, self.degrees_of_freedom)
        lower = jax.tree.map(lambda value, error: value - reach * error, estimate, stderr)
        upper = jax.tree.map(lambda value, error: value + reach * error, estimate, stderr)
        return Interval(estimate, stderr, lower, upper)

    def sample(self, key: Array | int, n: int) -> PyTree:
        """`n` draws of the parameters, along a new first axis. Unidentified directions stay put."""
        mean = self._mean
        draws = mean + times(standard_normal(key, n, len(mean), mean.dtype), self._axes.root.T)
        with precision(mean.dtype):
            return jax.tree.map(np.array, jax.vmap(self._whole)(draws))

    def predict(self, X: Any) -> Prediction:
        """The distribution of y, or of its class probabilities, with the model taken as linear in
        its parameters near the fit."""
        fit, structure = self.fit, self.fit._structure
        J = self._held.objective(fit.objective)
        gives_proba = fit.classes is not None or J.loss.has_proba
        moments = _class_moments if gives_proba else _mean_moments
        free = self._packing.unpack(self._mean)
        function = Partial(moments, J, free, self._axes, _nodes(structure.outputs, structure.dtype))
        mean, stderr = fit._map(function, X, jacobian_bytes(structure))
        noise = None
        if is_count := isinstance(J.loss, Poisson):
            noise = np.sqrt(mean)
        elif self.noise_variance is not None:
            noise = np.sqrt(self.noise_variance * np.ones_like(mean).reshape(len(mean), -1))
            noise = noise.reshape(mean.shape)
        return Prediction(mean, stderr, noise, self.degrees_of_freedom, is_count)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, averaged over the parameters."""
        if not self.fit.objective.loss.has_proba:
            return self.fit.predict_proba(X)  # which says why there is none
        return self.predict(X).mean

    def summary(self, level: float = 0.95) -> str:
        """The fit's summary, with standard errors and intervals."""
        freedom = self.degrees_of_freedom
        shape = "normal" if np.isinf(freedom) else f"t with {freedom:.5g} degrees of freedom"
        facts = {
            "errors": _METHODS[self.errors] + ", its diagonal alone" * (self._axes.root.ndim == 1),
            "intervals": f"{100 * level:g}%, Wald, {shape}",
        }
        if self.noise_variance is not None:
            facts["noise std"] = np.array2string(np.sqrt(self.noise_variance), precision=5)
        if not isinstance(self._evidence, str):
            facts["log evidence"] = f"{self._evidence:.8g}"
        return self.fit._table(facts, self.interval(level=level)._asdict())

    def __repr__(self) -> str:
        return f"Posterior(errors={self.errors!r}, parameters={len(self._mean)})"

    @property
    def _held(self) -> Held:
        return self.fit._held or Held.of(self.params, ())

    @property
    def _packing(self) -> Packing:
        return self.fit._structure.packing

    @property
    def _mean(self) -> np.ndarray:
        return pack(self._held.free(self.params))

    @property
    def _variances(self) -> np.ndarray:
        root, flat, scale, *_ = self._axes
        if root.ndim == 1:
            return np.where(flat > 0, np.inf, root**2)
        is_known = self._axes.is_identified(np.eye(len(scale), dtype=scale.dtype))
        return np.where(is_known, (root**2).sum(1), np.inf)

    def _whole(self, vector: Any) -> PyTree:
        return self._held.whole(self._packing.unpack(vector))


def _class_moments(J: Objective, *rest: Any) -> tuple[PyTree, PyTree]:
    return _moments(J.loss.proba, J, *rest)


def _mean_moments(J: Objective, *rest: Any) -> tuple[PyTree, PyTree]:
    return _moments(J.loss.predict, J, *rest)


def _moments(
    link: Callable[[PyTree], PyTree],
    J: Objective,
    params: PyTree,
    axes: Axes,
    nodes: tuple[Array, Array],
    x: PyTree,
) -> tuple[PyTree, PyTree]:
    """The mean and the spread of `link(output)` for one example."""
    output = J.output(params, x)
    inner, linked = Packing.of(output), link(output)
    outer, unpack = Packing.of(linked), Packing.of(params).unpack
    jacobian = jax.jacrev(lambda vector: pack(J.output(unpack(vector), x)))(pack(params))
    spread = times(jacobian, axes.root)

    def through(vector: Array) -> Array:
        return pack(link(inner.unpack(vector))).astype(vector.dtype)

    if linked is output:
        mean, variance = pack(output), jnp.sum(spread**2, axis=1)
    else:
        points, weights = nodes
        sizes, turn = jnp.linalg.eigh(spread @ spread.T)
        values = jax.vmap(through)(pack(output) + points * jnp.sqrt(sizes.clip(0)) @ turn.T)
        mean = weights @ values
        variance = weights @ (values - mean) ** 2
        jacobian = jax.jacfwd(through)(pack(output)) @ jacobian
    stderr = jnp.where(axes.is_identified(jacobian), jnp.sqrt(variance), jnp.inf)
    return outer.unpack(mean), outer.unpack(stderr)


@functools.lru_cache(maxsize=8)
def _nodes(outputs: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights for a mean over a standard normal: Gauss-Hermite's, or Sobol's."""
    if outputs == 1:
        points, weights = np.polynomial.hermite_e.hermegauss(200)
        is_kept = np.abs(points) < 8
        points, weights = points[is_kept, None], weights[is_kept]
    else:
        from scipy.stats import qmc  # slow to import

        half = qmc.MultivariateNormalQMC(np.zeros(outputs), seed=0).random(256)
        points, weights = np.vstack([half, -half]), np.ones(512)
    return points.astype(dtype), (weights / weights.sum()).astype(dtype)
