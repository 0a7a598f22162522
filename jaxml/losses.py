"""Built-in losses. A loss is a pure function `loss(output, y)` of one example.

`jaxml.fit` encodes any labels for the classification losses. Called directly, or through
`jaxml.argmin`, they take class indices, or 0 and 1, or −1 and 1, and give NaN for other labels.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.settings import check_number

__all__ = [
    "Absolute",
    "Custom",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "Softmax",
    "Squared",
    "SquaredHinge",
]


class Loss:
    """What a loss knows of itself, beyond its value."""

    #: What y holds, and so how `fit` checks and encodes it.
    target: ClassVar[Literal["any", "real", "count", "binary", "class", "binary or class"]] = "real"
    #: Whether it is convex in the output.
    convex: ClassVar[bool] = True
    #: Whether it has no straight pieces.
    curved: ClassVar[bool] = True
    #: Whether its third derivative is bounded by its second (Bach, 2010).
    concordant: ClassVar[bool] = False
    #: Whether it can fall forever as the output grows, so that J may have no finite optimum.
    can_recede: ClassVar[bool] = False
    #: Whether it is a negative log-likelihood, up to a constant.
    likelihood: bool = False

    def __call__(self, output: PyTree, y: PyTree) -> Array:
        raise NotImplementedError

    def constant(self, y: PyTree) -> Any:
        """What a likelihood leaves out, since it depends on y alone."""
        return 0.0

    def predict(self, output: PyTree) -> PyTree:
        """The mean, or the index of the class."""
        return output

    @property
    def has_proba(self) -> bool:
        return type(self).proba is not Loss.proba

    def proba(self, output: PyTree) -> Array:
        """The probability of each class."""
        raise TypeError(
            f"{type(self).__name__} gives no class probabilities: "
            "use Logistic or Softmax, or losses.Custom(fn, proba=...)"
        )


@pytree
class Squared(Loss):
    """½(y − f)², summed over the outputs.

    >>> float(Squared()(1.0, 4.0))
    4.5
    """

    concordant = True
    likelihood = True

    def __call__(self, output: Array, y: Array) -> Array:
        return 0.5 * jnp.sum((output - _shaped_like(output, y)) ** 2)


@pytree
class Huber(Loss):
    """½r² for a residual within `delta`, and delta·(|r| − ½·delta) beyond it."""

    delta: Any = 1.0

    curved = False

    def __post_init__(self) -> None:
        check_number(self, "delta", positive=True)

    def __call__(self, output: Array, y: Array) -> Array:
        residual = output - _shaped_like(output, y)
        size = jnp.abs(residual)
        inner = jnp.where(size <= self.delta, residual, 0)
        outer = jnp.where(size <= self.delta, 0, self.delta * (size - self.delta / 2))
        return jnp.sum(0.5 * inner**2 + outer)


@pytree
class Poisson(Loss):
    """exp(f) − y·f: counts with a log link, without the constant log y!."""

    target = "count"
    can_recede = True
    concordant = True
    likelihood = True

    def __call__(self, output: Array, y: Array) -> Array:
        return jnp.sum(jnp.exp(output) - _shaped_like(output, y) * output)

    def constant(self, y: Array) -> Array:
        return jnp.sum(jax.lax.lgamma(y + 1.0))

    def predict(self, output: Array) -> Array:
        return jnp.exp(output)


@pytree
class Logistic(Loss):
    """log(1 + exp(−s·f)), where s is 1 for the second of two classes and −1 for the first."""

    target = "binary"
    can_recede = True
    concordant = True
    likelihood = True

    def __call__(self, output: Array, y: Array) -> Array:
        return jnp.sum(jax.nn.softplus(-_signs(output, y) * output))

    def predict(self, output: Array) -> Array:
        return _likeliest(output)

    def proba(self, output: Array) -> Array:
        return jax.nn.sigmoid(jnp.hstack([-output, output]))


@pytree
class Softmax(Loss):
    """log Σₖ exp(fₖ) − f[y]. A vector y gives the weight of each class, as one-hot labels do.

    >>> round(float(Softmax()(jnp.zeros(4), 2)), 4)  # log 4
    1.3863
    """

    target = "class"
    can_recede = True
    concordant = True
    likelihood = True

    def __call__(self, output: Array, y: Array) -> Array:
        if jnp.ndim(output) != 1 or len(output) < 2:
            raise ValueError(f"Softmax needs an output per class, not shape {jnp.shape(output)}")
        share = _one_hot(output, y) if jnp.size(y) == 1 else _shaped_like(output, y)
        return -jnp.sum(share * jax.nn.log_softmax(output))

    def predict(self, output: Array) -> Array:
        return _likeliest(output)

    def proba(self, output: Array) -> Array:
        return jax.nn.softmax(output)


@pytree
class SquaredHinge(Loss):
    """max(0, 1 − s·f)², with s as in `Logistic`; each class against the rest for more than two."""

    target = "binary or class"

    def __call__(self, output: Array, y: Array) -> Array:
        return jnp.sum(jax.nn.relu(1 - _sides(output, y) * output) ** 2)

    def predict(self, output: Array) -> Array:
        return _likeliest(output)


class PiecewiseLinear(Loss):
    """For each output, two straight pieces that meet at a knot, where the loss is 0."""

    curved = False

    def pieces(self, output: Array, y: Array) -> tuple[Array, Any, Any]:
        """The knot, the slope below it, and the greater slope above it."""
        raise NotImplementedError

    def __call__(self, output: Array, y: Array) -> Array:
        knot, low, high = self.pieces(output, y)
        return jnp.sum(jnp.maximum(low * (output - knot), high * (output - knot)))


@pytree
class Absolute(PiecewiseLinear):
    """|y − f|, whose fit is a median."""

    def pieces(self, output: Array, y: Array) -> tuple[Array, Any, Any]:
        return _shaped_like(output, y), -1.0, 1.0


@pytree
class Quantile(PiecewiseLinear):
    """quantile·(y − f) where y is above f, and (1 − quantile)·(f − y) where it is below.

    >>> float(Quantile(0.75)(1.0, 3.0))
    1.5
    """

    quantile: Any = 0.5

    def __post_init__(self) -> None:
        check_number(self, "quantile", positive=True, below=1)

    def pieces(self, output: Array, y: Array) -> tuple[Array, Any, Any]:
        knot = _shaped_like(output, y)
        quantile = jnp.asarray(self.quantile, knot.dtype)
        return knot, -quantile, 1 - quantile


@pytree
class Hinge(PiecewiseLinear):
    """max(0, 1 − s·f), the loss of a support vector machine, with s as in `SquaredHinge`."""

    target = "binary or class"

    def pieces(self, output: Array, y: Array) -> tuple[Array, Any, Any]:
        sides = _sides(output, y)
        return sides, jnp.minimum(-sides, 0), jnp.maximum(-sides, 0)

    def predict(self, output: Array) -> Array:
        return _likeliest(output)


@pytree
class _Functions:
    value: Callable[[PyTree, PyTree], Array]
    predict: Callable[[PyTree], PyTree] | None
    proba: Callable[[PyTree], Array] | None


@pytree
class Custom(Loss):
    """A user's loss `fn(output, y)`, with what the built-in losses know of themselves.

    `predict` and `proba` map one example's output to its prediction and its class probabilities.
    `likelihood` declares `fn` a negative log-likelihood. `y` reaches `fn` unchanged.
    """

    functions: _Functions
    likelihood: bool = static(default=False)

    target = "any"
    convex = False
    curved = False
    can_recede = True

    def __init__(
        self,
        fn: Callable[[PyTree, PyTree], Array],
        *,
        predict: Callable[[PyTree], PyTree] | None = None,
        proba: Callable[[PyTree], Array] | None = None,
        likelihood: bool = False,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"the loss must be a function loss(output, y), not {fn!r}")
        vars(self).update(functions=_Functions(fn, predict, proba), likelihood=likelihood)

    def __call__(self, output: PyTree, y: PyTree) -> Array:
        return self.functions.value(output, y)

    def predict(self, output: PyTree) -> PyTree:
        return (self.functions.predict or super().predict)(output)

    @property
    def has_proba(self) -> bool:
        return self.functions.proba is not None

    def proba(self, output: PyTree) -> Array:
        return (self.functions.proba or super().proba)(output)


def _shaped_like(output: Array, y: Array) -> Array:
    """y in the output's shape. Broadcasting would silently compare every output with every y."""
    if not isinstance(output, Array | float | int) and not hasattr(output, "shape"):
        raise TypeError(f"a built-in loss needs one array as output, not {type(output).__name__}")
    if jnp.size(y) != jnp.size(output):
        raise ValueError(
            f"for one example the model's output has shape {jnp.shape(output)}, "
            f"but y has shape {jnp.shape(y)}"
        )
    return jnp.reshape(y, jnp.shape(output)).astype(jnp.result_type(output))


def _signs(output: Array, y: Array) -> Array:
    y = _shaped_like(output, y)
    return jnp.where(y == 1, y, jnp.where((y == 0) | (y == -1), -1, jnp.nan))


def _sides(output: Array, y: Array) -> Array:
    return _signs(output, y) if jnp.size(output) == 1 else 2 * _one_hot(output, y) - 1


def _one_hot(output: Array, y: Array) -> Array:
    y = jnp.reshape(y, ())
    is_class = (y >= 0) & (y < len(output)) & (y == jnp.floor(y))
    return jnp.where(is_class, (jnp.arange(len(output)) == y).astype(output.dtype), jnp.nan)


def _likeliest(output: Array) -> Array:
    return jnp.argmax(output) if output.size > 1 else (output.reshape(()) > 0).astype(int)
