"""Built-in penalties and constraints. Each is a pure function `penalty(params)`. They add with `+`.

`on=` names the leaves to act on, by any key or index along their path. Without it a penalty acts
on a bare array, or on the leaves named `weights`, `weight` or `kernel`.
"""

from jaxml.penalties.base import Penalty
from jaxml.penalties.constraints import Bounds, Ordered, Positive, Simplex
from jaxml.penalties.smooth import L2, Quadratic
from jaxml.penalties.sparse import L1, Custom, ElasticNet, GroupLasso

__all__ = [
    "L1",
    "L2",
    "Bounds",
    "Custom",
    "ElasticNet",
    "GroupLasso",
    "Ordered",
    "Penalty",
    "Positive",
    "Quadratic",
    "Simplex",
]
