"""Solvers: small frozen values with `init(problem, params)` and `step(problem, state)`.

A solver owns no loop. One driver runs them all, and gives the verdict.
"""

from jaxml.solvers.gauss_newton import GaussNewton
from jaxml.solvers.gradient_descent import GradientDescent
from jaxml.solvers.lbfgs import LBFGS
from jaxml.solvers.line_search import line_search
from jaxml.solvers.newton import Newton
from jaxml.solvers.nonsmooth.augmented_lagrangian import AugmentedLagrangian
from jaxml.solvers.nonsmooth.proximal_gradient import ProximalGradient
from jaxml.solvers.nonsmooth.proximal_newton import ProximalNewton
from jaxml.solvers.optax_rules import Adam, Optax
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import Solver, State

__all__ = [
    "LBFGS",
    "Adam",
    "AugmentedLagrangian",
    "GaussNewton",
    "GradientDescent",
    "Newton",
    "Optax",
    "Point",
    "Problem",
    "ProximalGradient",
    "ProximalNewton",
    "Solver",
    "State",
    "line_search",
]
