"""Fit any model, loss and penalty with compiled solvers, and a verdict that is true."""

from jaxml import datasets, losses, models, penalties, solvers
from jaxml.comparison import Comparison, compare
from jaxml.fitting.check import check
from jaxml.fitting.fit import ConvergenceWarning, fit
from jaxml.fitting.result import Fit
from jaxml.objective import Objective
from jaxml.solvers.argmin import Solution, argmin
from jaxml.solvers.status import Status

__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "Fit",
    "Objective",
    "Solution",
    "Status",
    "argmin",
    "check",
    "compare",
    "datasets",
    "fit",
    "losses",
    "models",
    "penalties",
    "solvers",
]
