"""Bayesian linear regression with its conjugate prior (Bishop, 2006, sections 3.3 and 3.5)."""

import copy
import functools
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml.core.code import version_of
from jaxml.core.packing import pack
from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.settings import check_number
from jaxml.core.tracing import abstract, bytes_per_row
from jaxml.fitting.inputs import as_finite, as_numbers, column_names, read_inputs, read_weights
from jaxml.fitting.prediction import map_rows
from jaxml.inference.gram_root import MOST_COLUMNS, gram_root, shortened
from jaxml.inference.intervals import Prediction, standard_normal
from jaxml.inference.shrinkage import Gamma, Shrinkage
from jaxml.objective import count_rows

_DOUBLE = np.dtype(float)


@dataclass(frozen=True, eq=False, repr=False)
class BayesianRegression:
    """y = basis(x) · w + noise of precision `beta`, with a Gaussian belief about w.

    The prior is N(`prior_mean`, `prior_covariance` / `alpha`): by default, N(0, I / alpha). With
    `bias`, an intercept with a flat prior comes first in w. `update` gives the belief after more
    rows. It keeps at most a row for each weight, however many it has seen.

    >>> belief = BayesianRegression(alpha=1.0, beta=1.0).update([[1.0]], [3.0])
    >>> belief.mean, belief.covariance
    (array([1.5]), array([[0.5]]))
    """

    basis: Callable[[Array], Array] | None = None
    _: KW_ONLY
    alpha: float = 1.0
    beta: float = 1.0
    prior_mean: Any = None
    prior_covariance: Any = None
    bias: bool = False
    #: The rows seen, or the sum of their weights.
    count: float = field(default=0.0, init=False)
    #: A few rows with the Gram matrix of all those seen, as (1, φ, y) or (φ, y).
    _root: Any = field(default=None, init=False)
    _columns: tuple[Any, ...] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        check_number(self, "alpha", positive=True)
        check_number(self, "beta", positive=True)
        if np.ndim(self.alpha) or np.ndim(self.beta):
            raise ValueError("alpha and beta are single numbers: for more, pass prior_covariance")
        if self.basis is not None and not callable(self.basis):
            raise TypeError(f"basis must be a function of one example, not {self.basis!r}")
        for name in ("prior_mean", "prior_covariance"):
            if (given := getattr(self, name)) is not None:
                vars(self)[name] = as_finite(name, as_numbers(name, given), _DOUBLE).copy()
                vars(self)["_root"] = np.zeros((0, self.bias + len(np.atleast_1d(given)) + 1))
        if self._root is not None:
            self._shrinkage  # noqa: B018 (checks the prior)

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesianRegression":
        """The belief after these rows too, of which there may be none."""
        columns = self._columns or column_names(X)
        X, dtype = read_inputs(X, None, self._columns)
        y = as_finite("y", as_numbers("y", y), dtype)
        if y.shape[1:] not in ((), (1,)) or not y.ndim:
            raise ValueError(f"y needs one number a row, not shape {y.shape}")
        is_empty = not len(y) and not len(jax.tree.leaves(X)[0])
        weight = None if is_empty else read_weights(sample_weight, dtype)
        with precision(dtype):
            design = _Design.of(self, X)
            rows = np.zeros((0, design.width + 1))
            if not is_empty:
                count_rows(X=X, y=y, sample_weight=weight)
                if min(self.count + len(y), design.width) > MOST_COLUMNS:
                    raise ValueError(
                        f"{design.width:,} weights need a matrix of that size, and the limit is "
                        f"{MOST_COLUMNS:,}: use jaxml.fit with L2, and a diagonal posterior"
                    )

                def with_target(part: slice) -> np.ndarray:
                    return design.rows(jax.tree.map(lambda leaf: leaf[part], X), y[part])

                rows = gram_root(with_target, len(y), design.width + 1, weight)
        if not np.isfinite(rows).all():
            raise ValueError("the basis gives NaN or infinity on these rows")
        root = rows if self._root is None else shortened(np.vstack([self._root, rows]))
        count = self.count + (len(y) if weight is None else weight.sum(dtype=float))
        return self._with(_root=root, count=float(count), _columns=columns)

    def maximise_evidence(
        self, alpha_prior: Gamma = (0, 0), beta_prior: Gamma = (0, 0)
    ) -> "BayesianRegression":
        """The belief with the likeliest `alpha` and `beta`. Each may have a Gamma (shape, rate)."""
        alpha, beta = self._shrinkage.likeliest(alpha_prior, beta_prior)
        return self._with(alpha=alpha, beta=beta)

    @property
    def mean(self) -> np.ndarray:
        return self._shrinkage.mean(self.alpha / self.beta)

    @property
    def covariance(self) -> np.ndarray:
        return self._shrinkage.covariance(self.alpha, self.beta)

    @property
    def log_evidence(self) -> float:
        """log p(y | X) of all the rows seen. The intercept's flat prior has density 1."""
        return self._shrinkage.log_evidence(self.alpha, self.beta) if self.count else 0.0

    def features(self, X: Any) -> np.ndarray:
        """The rows that w multiplies."""
        X, dtype = read_inputs(X, None, self._columns)
        with precision(dtype):
            return _Design.of(self, X).rows(X)

    def predict(self, X: Any) -> Prediction:
        """Its `std` is √(1/beta + φᵀ·covariance·φ), and its `noise` the plug-in √(1/beta)."""
        rows = self.features(X)
        belief = (
            self if self._root is not None else self._with(_root=np.zeros((0, rows.shape[1] + 1)))
        )
        variance = belief._shrinkage.variances(rows, self.alpha, self.beta)
        return Prediction(
            rows @ belief.mean, np.sqrt(variance), np.full(len(rows), self.beta**-0.5)
        )

    def sample(self, key: Array | int, n: int) -> np.ndarray:
        """`n` draws of w, one a row."""
        if not np.isfinite(covariance := self.covariance).all():
            raise ValueError("the intercept's prior is flat, so there are no draws before any data")
        sizes, turn = np.linalg.eigh(covariance)
        draws = standard_normal(key, n, len(sizes), _DOUBLE)
        return self.mean + draws * np.sqrt(sizes.clip(0)) @ turn.T

    def __repr__(self) -> str:
        return (
            f"BayesianRegression(alpha={self.alpha:.6g}, beta={self.beta:.6g}, rows={self.count:g})"
        )

    @functools.cached_property
    def _shrinkage(self) -> Shrinkage:
        if self._root is None:
            raise ValueError(
                "the number of weights is not known yet: call update, with zero rows if need be"
            )
        return Shrinkage.of(
            self._root, self.count, self.bias, self.prior_mean, self.prior_covariance
        )

    def _with(self, **changes: Any) -> "BayesianRegression":
        changed = copy.copy(self)
        vars(changed).update(changes)
        if "_root" in changes:
            vars(changed).pop("_shrinkage", None)
        return changed


@pytree
class _Design:
    """The basis, and what is known of it for some rows."""

    basis: Callable[[Array], Array] | None
    bias: bool = static()
    width: int = static(default=0)
    row_bytes: int = static(default=0)
    version: Hashable = static(default=None)

    @classmethod
    def of(cls, belief: BayesianRegression, X: PyTree) -> "_Design":
        design, x = cls(belief.basis, belief.bias), abstract(X, rows=True)
        if belief.basis is None:
            width = belief.bias + sum(leaf.size for leaf in jax.tree.leaves(x))
            row_bytes = 8 * width
        else:
            width = belief.bias + jax.eval_shape(cls.__call__, design, x).size
            row_bytes = bytes_per_row(cls.__call__, design, x)
        if belief._root is not None and width != belief._root.shape[1] - 1:
            raise ValueError(
                f"there are {belief._root.shape[1] - 1 - belief.bias} weights, "
                f"but these rows have {width - belief.bias} features"
            )
        return replace(design, width=width, row_bytes=row_bytes, version=version_of(design))

    def rows(self, X: PyTree, *more: np.ndarray) -> np.ndarray:
        """The features of each row, and further columns."""
        if self.basis is None and isinstance(X, np.ndarray):
            features = X.reshape(len(X), -1)
        else:
            features = map_rows(self, X, self.row_bytes, self.version)
        return np.column_stack(
            [np.ones((len(features), int(self.bias)), features.dtype), features, *more]
        )

    def __call__(self, x: PyTree) -> Array:
        return pack(x if self.basis is None else self.basis(x))
