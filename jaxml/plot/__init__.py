"""Pictures. Each draws on the matplotlib axes `ax`, or on new ones, and returns them."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ImportError('jaxml.plot needs matplotlib: install jaxml with its "plot" extra')

from jaxml.plot.beliefs import belief, likelihood
from jaxml.plot.boundaries import boundary
from jaxml.plot.curves import curve
from jaxml.plot.searches import evidence, learning_curve, path, validation
from jaxml.plot.sheets import images
from jaxml.plot.solvers import convergence, surface

__all__ = [
    "belief",
    "boundary",
    "convergence",
    "curve",
    "evidence",
    "images",
    "learning_curve",
    "likelihood",
    "path",
    "surface",
    "validation",
]
