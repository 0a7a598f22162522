"""Two ways to prove, without reading a row, that it keeps its nearest centre.

Both see rows and centres about an `origin`. A row's scores are ‖μ‖² − 2·x·μ.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import eps, noise
from jaxml.core.pytree import pytree
from jaxml.core.rows import Batch, Rows

_SAMPLE = 2048
_BLOCK = 2048


@pytree
class Margins:
    """By the triangle inequality, after Hamerly (2010). It is tight in few dimensions."""

    #: How much further each row's second centre lies than its first, at the least.
    margins: Array

    @classmethod
    def start(cls, rows: Rows, origin: Array, centres: Array) -> "Margins":
        return cls(jnp.zeros(rows.count, centres.dtype))

    def doubted(self, centres: Array, labels: Array) -> Array:
        return self.margins <= 0

    def measured(
        self, centres: Array, index: Array, X: Array, scores: Array, labels: Array
    ) -> "Margins":
        lengths = jnp.sum(X**2, axis=1)
        own, other = _own_and_least_other(scores, labels)
        rounding = 32 * eps(X) * (lengths + jnp.abs(own))
        margins = jnp.sqrt(jnp.maximum(lengths + other - rounding, 0)) - jnp.sqrt(
            lengths + own + rounding
        )
        return Margins(self.margins.at[index].set(jnp.nan_to_num(margins)))

    def moved(self, moves: Array, labels: Array) -> "Margins":
        lengths = jnp.linalg.norm(moves, axis=1)
        return Margins(self.margins - lengths[labels] - lengths.max())


@pytree
class Projected:
    """For wide rows. As in Elkan (2003), a row has a bound for every centre. But a score changes
    linearly in the row, and centres move mostly within the rows' few main directions. There the
    change is exact and cheap, and only the rest needs Cauchy and Schwarz's inequality."""

    axes: Array
    #: For each row: its coordinates, and the length of what they leave out.
    table: Array
    #: How far each centre has travelled outside the axes.
    drift: Array
    #: Each row's scores when last measured, less what the model gave; and its centre's drift then.
    known: Array
    own_drift: Array

    @classmethod
    def start(cls, rows: Rows, origin: Array, centres: Array) -> "Projected":
        """The axes come from two steps of subspace iteration on a sample."""
        count, width = centres.shape
        sample = rows.thinned(_SAMPLE).x - origin
        axes = noise((width, min(24 + count // 28 * 8, width // 6)), sample.dtype)
        for _ in range(2):
            axes = jnp.linalg.qr(((sample @ axes).T @ sample).T)[0]

        def locate(batch: Batch) -> Array:
            along, squares = (batch.x - origin) @ axes, jnp.sum((batch.x - origin) ** 2, axis=1)
            rest = jnp.maximum(squares - jnp.sum(along**2, axis=1), 0) + 100 * eps(along) * squares
            return jnp.column_stack([along, jnp.sqrt(rest)])

        known = jnp.zeros((rows.count, count), axes.dtype)
        return cls(axes, rows.map(locate), _outside(axes, centres), known, known[:, 0])

    def doubted(self, centres: Array, labels: Array) -> Array:
        model, lengths = self._model(centres)

        def of_batch(batch: Batch) -> Array:
            table, known, label, own_drift = batch.x
            own, other = _own_and_least_other(known + table @ model + lengths, label)
            return other <= own + 4 * table[:, -1] * (self.drift[label] - own_drift)

        return Rows.of((self.table, self.known, labels, self.own_drift), None, None, _BLOCK).map(
            of_batch
        )

    def measured(
        self, centres: Array, index: Array, X: Array, scores: Array, labels: Array
    ) -> "Projected":
        model, lengths = self._model(centres)
        known = self.known.at[index].set(scores - lengths - self.table[index] @ model)
        return replace(
            self, known=known, own_drift=self.own_drift.at[index].set(self.drift[labels])
        )

    def moved(self, moves: Array, labels: Array) -> "Projected":
        return replace(self, drift=self.drift + _outside(self.axes, moves))

    def _model(self, centres: Array) -> tuple[Array, Array]:
        """Slopes and offsets that turn a row of the table into lower bounds on its scores."""
        return -2 * jnp.vstack([(centres @ self.axes).T, self.drift]), jnp.sum(centres**2, axis=1)


def _outside(axes: Array, vectors: Array) -> Array:
    return jnp.linalg.norm(vectors - vectors @ axes @ axes.T, axis=1)


def _own_and_least_other(scores: Array, labels: Array) -> tuple[Array, Array]:
    is_own = jnp.arange(scores.shape[1]) == labels[:, None]
    own = jnp.take_along_axis(scores, labels[:, None], 1, mode="clip")[:, 0]
    return own, jnp.where(is_own, jnp.inf, scores).min(1)
