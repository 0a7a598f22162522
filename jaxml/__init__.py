"""Fit any model, loss and penalty with compiled solvers, and a verdict that is true."""

import importlib
from types import ModuleType

from jaxml import datasets, features, losses, models, penalties, solvers
from jaxml.comparison import Comparison, compare
from jaxml.core.cache import cache_compilations
from jaxml.fitting.check import check
from jaxml.fitting.fit import ConvergenceWarning, fit
from jaxml.fitting.result import Fit
from jaxml.fitting.saving.fits import load, save
from jaxml.inference.bootstrap import Bootstrap, bootstrap
from jaxml.inference.bounds import error_interval, finite_class_bound, vc_bound
from jaxml.inference.conjugate import BayesianRegression
from jaxml.inference.intervals import Interval, Prediction
from jaxml.inference.laplace import posterior
from jaxml.inference.posterior import Posterior
from jaxml.objective import Objective
from jaxml.selection.cross_validation import cross_validate
from jaxml.selection.learning_curve import LearningCurve, learning_curve
from jaxml.selection.path import Path, path
from jaxml.selection.search import Search
from jaxml.selection.tuning import Tuning, tune
from jaxml.solvers.argmin import Solution, argmin
from jaxml.solvers.status import Status

__all__ = [
    "BayesianRegression",
    "Bootstrap",
    "Comparison",
    "ConvergenceWarning",
    "Fit",
    "Interval",
    "LearningCurve",
    "Objective",
    "Path",
    "Posterior",
    "Prediction",
    "Search",
    "Solution",
    "Status",
    "Tuning",
    "argmin",
    "bootstrap",
    "cache_compilations",
    "check",
    "compare",
    "cross_validate",
    "datasets",
    "error_interval",
    "features",
    "finite_class_bound",
    "fit",
    "learning_curve",
    "load",
    "losses",
    "models",
    "path",
    "penalties",
    "posterior",
    "save",
    "solvers",
    "tune",
    "vc_bound",
]


def __getattr__(name: str) -> ModuleType:
    """These load on first use, since scikit-learn and matplotlib are slow to import."""
    if name not in ("estimators", "plot"):
        raise AttributeError(f"module 'jaxml' has no attribute {name!r}")
    return importlib.import_module(f"jaxml.{name}")
