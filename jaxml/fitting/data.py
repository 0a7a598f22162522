"""A user's data, read once for any number of fits."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.core.storage.shards import Shards
from jaxml.core.storage.sparse import SparseTable
from jaxml.fitting.batches import Batches
from jaxml.fitting.devices import dealt, own_rows, read_devices
from jaxml.fitting.inputs import as_numbers, column_names, read_weights
from jaxml.fitting.tables import read_table
from jaxml.fitting.targets import Targets, read_targets
from jaxml.objective import Objective


class Data(NamedTuple):
    X: PyTree
    targets: Targets
    weight: np.ndarray | None
    dtype: np.dtype
    columns: tuple[Any, ...] | None
    #: X and y as the user holds them.
    given: Any
    given_y: Any
    shards: Shards | None

    @classmethod
    def read(
        cls,
        J: Objective,
        X: Any,
        y: Any,
        sample_weight: Any,
        dtype: np.dtype | None = None,
        columns: tuple[Any, ...] | None = None,
        devices: Any = None,
    ) -> "Data":
        """With `columns`, a data frame is matched to them by name."""
        if not isinstance(J, Objective):
            raise TypeError("J must be a jaxml.Objective: for a plain function, use jaxml.argmin")
        table, y, sample_weight, dtype, shards = read_rows(
            X, y, sample_weight, dtype, columns, devices
        )
        columns = columns or (table.columns if isinstance(table, Batches) else column_names(X))
        weight = read_weights(sample_weight, dtype)
        data = cls(table, Targets(None, None, None), weight, dtype, columns, X, y, shards)
        return data.for_loss(J)

    def for_loss(self, J: Objective) -> "Data":
        """With y encoded as J's loss requires."""
        if self.given_y is None and isinstance(self.X, SparseTable):
            raise ValueError("y is missing, and a sparse X cannot be its own target")
        targets = read_targets(J.loss, self.given_y, self.weight, self.dtype)
        J.count_rows(self.X, targets.y, self.weight)
        return self._replace(targets=targets)


def read_rows(
    X: Any, y: Any, weight: Any, dtype: Any, columns: Any, devices: Any
) -> tuple[Any, ...]:
    """X, checked; y and the weights, from wherever they are; the precision; and the shards."""
    if (devices := read_devices(devices, X)) is None:
        table, dtype = read_table(X, dtype, columns)
        if isinstance(table, Batches):
            pairs = (y, table.y), (weight, table.weight)
            if any(given is not None and own is not None for given, own in pairs):
                raise ValueError("the batches have y or weights of their own: pass no others")
            y, weight = table.y if y is None else y, table.weight if weight is None else weight
        return table, y, weight, dtype, None

    def read() -> tuple[PyTree, PyTree, Any]:
        nonlocal dtype
        own_X, own_y, own_weight = jax.tree.map(
            own_rows, (X, y, weight), is_leaf=lambda node: isinstance(node, list)
        )
        table, dtype = read_table(own_X, dtype, columns)
        return table, own_y, None if weight is None else as_numbers("sample_weight", own_weight)

    table, y, weight, shards = dealt(devices, read, column_names(X))
    return table, y, weight, dtype, shards
