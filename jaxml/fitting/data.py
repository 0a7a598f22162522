"""A user's data, read once for any number of fits."""

from typing import Any, NamedTuple

import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.fitting.inputs import column_names, read_inputs, read_weights
from jaxml.fitting.targets import Targets, read_targets
from jaxml.objective import Objective


class Data(NamedTuple):
    X: PyTree
    targets: Targets
    weight: np.ndarray | None
    dtype: np.dtype
    columns: tuple[Any, ...] | None
    #: X as the user holds it.
    given: Any

    @classmethod
    def read(
        cls,
        J: Objective,
        X: Any,
        y: Any,
        sample_weight: Any,
        dtype: np.dtype | None = None,
        columns: tuple[Any, ...] | None = None,
    ) -> "Data":
        """With `columns`, a data frame is matched to them by name."""
        if not isinstance(J, Objective):
            raise TypeError("J must be a jaxml.Objective: for a plain function, use jaxml.argmin")
        numbers, dtype = read_inputs(X, dtype, columns)
        weight = read_weights(sample_weight, dtype)
        targets = read_targets(J.loss, y, weight, dtype)
        J.count_rows(numbers, targets.y, weight)
        return cls(numbers, targets, weight, dtype, columns or column_names(X), X)
