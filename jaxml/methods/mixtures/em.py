"""Expectation and maximisation (Dempster, Laird and Rubin, 1977), one pass over the rows a step."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxml.core.precision import precision
from jaxml.core.programs import small_program
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch, Rows, block_size
from jaxml.fitting.prediction import map_batches

_BURST_BYTES = 2**31
_MOST_STEPS = 128  # in one burst


class Components(Protocol):
    @property
    def row_bytes(self) -> int:
        """Of the largest array that the methods hold for each row."""

    def in_best_form(self) -> Self:
        """On the host: set to compute in the quickest way that is accurate."""

    def is_accurate(self) -> Any:
        """Whether that way still is."""

    def features(self, X: Array) -> PyTree:
        """What both halves of a step read of the rows."""

    def log_densities(self) -> Callable[[PyTree], Array]:
        """From features to (component, row). What does not depend on the rows is done once."""

    def statistics(self, features: PyTree, shares: Array) -> PyTree:
        """Sums over the rows, of which each component has `shares`."""

    def refitted(self, totals: Array, statistics: PyTree) -> Self: ...


class Mixture(NamedTuple):
    weights: Any
    components: Any

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        """log p(x, component)."""
        with precision(self.weights.dtype):
            return map_batches(Partial(_log_joint, self), X, self.components.row_bytes)


class Run(NamedTuple):
    mixture: Mixture
    #: The mean log-likelihood before each step.
    history: list[float]
    converged: bool


def maximise(rows: Rows, mixture: Mixture, tol: float, most: int) -> Run:
    """Until the mean log-likelihood changes by less than `tol`."""
    history, change = [-np.inf], np.inf
    while len(history) <= most and not change < tol:
        mixture = _on_host(mixture)
        burst = max(_BURST_BYTES // (rows.count * mixture.components.row_bytes), 1)
        steps = min(burst, _MOST_STEPS, most + 1 - len(history))
        mixture, log, steps = _advance(rows, mixture, history[-1], tol, steps)
        history += np.asarray(log)[1 : int(steps) + 1].tolist()
        if not np.isfinite(history[-1]):
            raise ValueError("the likelihood is not finite: scale X, or raise the regularisation")
        change = abs(history[-1] - history[-2])
    return Run(_on_host(mixture), history[1:], change < tol)


def _on_host(mixture: Mixture) -> Mixture:
    weights, components = jax.tree.map(np.array, mixture)
    return Mixture(weights, components.in_best_form())


@small_program()
def _advance(rows: Rows, mixture: Mixture, last: Any, tol: Any, most: Any) -> tuple[Any, ...]:
    def goes_on(carry: Any) -> Array:
        mixture, log, steps = carry
        is_moving = (jnp.abs(log[steps] - log[steps - 1]) >= tol) & mixture.components.is_accurate()
        return (steps < most) & ((steps == 0) | is_moving)

    def step(carry: Any) -> Any:
        mixture, log, steps = carry
        log_joint = _scorer(mixture)

        def expect(features: PyTree, _: PyTree) -> tuple[Array, Array]:
            joint = log_joint(features)
            scaled = jnp.exp(joint - joint.max(0))
            return scaled / scaled.sum(0), joint.max(0) + jnp.log(scaled.sum(0))

        mixture, likelihood = _refitted(rows, mixture, expect)
        return mixture, log.at[steps + 1].set(likelihood), steps + 1

    log = jnp.full(_MOST_STEPS + 1, last, mixture.weights.dtype)
    return lax.while_loop(goes_on, step, (mixture, log, 0))


@small_program()
def from_labels(rows: Rows, mixture: Mixture) -> Mixture:
    """Each component fitted to the rows whose y is its number."""
    count, dtype = len(mixture.weights), mixture.weights.dtype
    return _refitted(
        rows, mixture, lambda _, y: (jax.nn.one_hot(y, count, dtype=dtype, axis=0), 0)
    )[0]


def _refitted(rows: Rows, mixture: Mixture, expect: Any) -> tuple[Mixture, Array]:
    def of_batch(batch: Batch) -> PyTree:
        features = mixture.components.features(batch.x)
        weight = batch.weight.astype(mixture.weights.dtype)
        shares, likelihood = expect(features, batch.y)
        statistics = mixture.components.statistics(features, shares * weight)
        return shares @ weight, statistics, jnp.sum(weight * likelihood)

    rows = rows.in_blocks(block_size(rows.count, mixture.components.row_bytes))
    shapes = jax.eval_shape(lambda rows: of_batch(rows.take(jnp.zeros(1, int))), rows)
    totals, statistics, likelihood = rows.sum(of_batch, jax.tree.map(jnp.zeros_like, shapes))
    components = mixture.components.refitted(totals, statistics)
    return Mixture(totals / totals.sum(), components), likelihood / totals.sum()


def _scorer(mixture: Mixture) -> Callable[[PyTree], Array]:
    log_densities = mixture.components.log_densities()
    return lambda features: jnp.log(mixture.weights)[:, None] + log_densities(features)


def _log_joint(mixture: Mixture, X: Array) -> Array:
    return _scorer(mixture)(mixture.components.features(X)).T
