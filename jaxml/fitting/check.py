"""`jaxml.check`: whether autodiff gives the right gradient of each part of J."""

from typing import Any

import jax
import numpy as np

from jaxml.core.leaves import paths
from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.fitting.data import Data
from jaxml.fitting.derivatives import slopes
from jaxml.fitting.diagnosis import KINKED_PENALTY, require_finite
from jaxml.fitting.own_functions import (
    require_indices_in_range,
    require_right_gradient,
    require_right_prox,
)
from jaxml.fitting.task import Task
from jaxml.objective import Objective

_ROWS = 256
_TOLERANCE = 1e-3


def check(J: Objective, params: PyTree, X: Any, y: Any = None) -> None:
    """Compare gradients at `params` with finite differences, in float64, on 256 of the rows.

    Raises a `ValueError` that names the model, the loss or the penalty, and the leaf.

    >>> import jax.numpy as jnp
    >>> from jaxml import losses, models
    >>> J = Objective(models.Linear(), losses.Squared(), lambda p: jnp.linalg.norm(p["weights"]))
    >>> check(J, {"weights": [0.0], "bias": 0.0}, [[1], [2]], [3, 4])
    Traceback (most recent call last):
    ValueError: the penalty's gradient is NaN or infinite at these parameters: ...
    """
    task = Task.of(J, Data.read(J, X, y, None, np.dtype(np.float64)), params)
    problem, params = task.problem, task.init
    with precision(params.dtype):
        require_finite(task.on_device(), params)
        require_indices_in_range(problem, params)
        require_right_prox(problem)
        tree = problem.unpack(params)
        sizes = [leaf.size for leaf in jax.tree.leaves(tree)]
        owner = np.repeat(np.arange(len(sizes)), sizes)
        for leaf, path in enumerate(paths(tree)):
            per_part = slopes(problem, params, ("penalty", "model"), _ROWS, owner == leaf)
            for part, found in per_part.items():
                require_right_gradient(part, found, _TOLERANCE, ".".join(path))
        whole = slopes(problem, params, ("penalty", "loss"), _ROWS)
        require_right_gradient("loss", whole["loss"], _TOLERANCE)
        if whole["penalty"].has_kink:
            raise ValueError(KINKED_PENALTY)
