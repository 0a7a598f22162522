"""A Gaussian linear model along the axes on which both its prior and its data are diagonal.

There, any prior precision α and noise precision β cost only a sum over the axes.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxml.inference.gram_root import centred

#: The shape and the rate.
Gamma = tuple[float, float]


class Shrinkage(NamedTuple):
    prior_mean: np.ndarray
    #: w = prior_mean + prior_root · u, where u has the prior N(0, I / α). None is the identity.
    prior_root: np.ndarray | None
    #: The rows span what the data see of u, each with a singular value and a coordinate of y.
    axes: np.ndarray
    sizes: np.ndarray
    targets: np.ndarray
    #: The sum of squares that no w can explain.
    rest: float
    rows: float
    #: The means of the features and of y, if there is an intercept.
    centre: np.ndarray | None

    @classmethod
    def of(
        cls, root: np.ndarray, count: float, bias: bool, mean: Any, covariance: Any
    ) -> "Shrinkage":
        """`root` has the Gram matrix of the rows (φ, y), or with `bias`, of (1, φ, y)."""
        centre = None
        if bias:
            root, centre = centred(root[:, 1:], root[:, 0])
        design, width = root[:, :-1], root.shape[1] - 1
        mean = np.zeros(width) if mean is None else np.atleast_1d(mean)
        if mean.shape != (width,):
            raise ValueError(f"prior_mean needs {width} numbers, but has shape {mean.shape}")
        prior_root = None if covariance is None else _root_of(covariance, width)
        residual = root[:, -1] - design @ mean
        whitened = design if prior_root is None else design @ prior_root
        span, sizes, axes = _decomposed(whitened, most=len(root) - bias)
        targets = residual @ span
        rest = float(np.sum((residual - span @ targets) ** 2))
        return cls(mean, prior_root, axes, sizes, targets, rest, count, centre)

    def mean(self, ratio: float) -> np.ndarray:
        """Of the posterior, where `ratio` is α / β. An intercept comes first."""
        move = self.targets * self.sizes / (self.sizes**2 + ratio) @ self.axes
        weights = self.prior_mean + (move if self.prior_root is None else self.prior_root @ move)
        if self.centre is None:
            return weights
        return np.append(self.centre[-1] - self.centre[:-1] @ weights, weights)

    def covariance(self, alpha: float, beta: float) -> np.ndarray:
        spread = self._spread(np.eye(len(self.prior_mean) + (self.centre is not None)), alpha, beta)
        matrix = spread @ spread.T
        if self.centre is not None:
            matrix[0, 0] += 1 / (beta * self.rows) if self.rows else np.inf
        return matrix

    def variances(self, features: np.ndarray, alpha: float, beta: float) -> np.ndarray:
        """φᵀ·covariance·φ for each row."""
        variances = np.sum(self._spread(features, alpha, beta) ** 2, axis=1)
        if self.centre is None:
            return variances
        return variances + (1 / (beta * self.rows) if self.rows else np.inf)

    def _spread(self, features: np.ndarray, alpha: float, beta: float) -> np.ndarray:
        if self.centre is not None:
            features = features[:, 1:] - features[:, :1] * self.centre[:-1]
        whitened = features if self.prior_root is None else features @ self.prior_root
        along = whitened @ self.axes.T
        seen = along / np.sqrt(alpha + beta * self.sizes**2)
        if len(self.axes) == whitened.shape[1]:
            return seen
        return np.hstack([seen, (whitened - along @ self.axes) / alpha**0.5])

    def log_evidence(self, alpha: Any, beta: Any) -> Any:
        ratio = np.asarray(alpha / beta)
        occam = np.log1p(self.sizes**2 / ratio[..., None]).sum(-1)
        if self.centre is not None:
            occam += np.log(self.rows)
        fit = self._freedom * np.log(beta / (2 * np.pi)) - beta * self._energy(ratio)
        return ((fit - occam) / 2)[()]

    def likeliest(self, alpha_prior: Gamma, beta_prior: Gamma) -> tuple[float, float]:
        """α and β. For each α / β the best β is known, which leaves a search along one line. It is
        global: a scan, and then ever finer ones around the best."""
        (alpha_shape, alpha_rate), (beta_shape, beta_rate) = alpha_prior, beta_prior
        if min(*alpha_prior, *beta_prior) < 0:
            raise ValueError(
                f"a Gamma prior's numbers cannot be negative: {alpha_prior}, {beta_prior}"
            )
        shape = self._freedom / 2 + alpha_shape + beta_shape
        if shape <= 0 or not self._energy(np.array(1.0)) + beta_rate > 0:
            raise ValueError(
                "the evidence has no maximum: there are too few rows, or y does not vary"
            )
        squares = self.sizes**2
        low, high = (squares.min(), squares.max()) if len(squares) else (1, 1)
        ratios = np.geomspace(low * 1e-16, high * 1e10, 400)
        for _ in range(9):
            beta = shape / (self._energy(ratios) / 2 + beta_rate + alpha_rate * ratios)
            alpha = ratios * beta
            scores = (
                self.log_evidence(alpha, beta) + alpha_shape * np.log(alpha) - alpha_rate * alpha
            )
            best = np.argmax(scores + beta_shape * np.log(beta) - beta_rate * beta)
            low, high = ratios[np.clip([best - 1, best + 1], 0, len(ratios) - 1)]
            ratios = np.geomspace(low, high, 13)
        return float(alpha[best]), float(beta[best])

    @property
    def _freedom(self) -> float:
        return self.rows - (self.centre is not None)

    def _energy(self, ratio: np.ndarray) -> np.ndarray:
        """The least of ‖y − Φw‖² + ratio·‖u‖²."""
        return self.rest + ratio * (self.targets**2 / (self.sizes**2 + ratio[..., None])).sum(-1)


def _decomposed(matrix: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The SVD, without the singular values that are only rounding, and with at most `most`."""
    is_used = np.abs(matrix).sum(0) > 0
    span, sizes, turn = np.linalg.svd(matrix[:, is_used], full_matrices=False)
    rank = min(np.sum(sizes > 1e-14 * sizes.max(initial=0)), max(most, 0))
    axes = np.zeros((rank, len(is_used)))
    axes[:, is_used] = turn[:rank]
    return span[:, :rank], sizes[:rank], axes


def _root_of(covariance: np.ndarray, width: int) -> np.ndarray:
    if covariance.shape != (width, width) or not np.allclose(covariance, covariance.T):
        raise ValueError(f"prior_covariance must be a symmetric matrix of {width} × {width}")
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ValueError("prior_covariance must be positive definite") from None
