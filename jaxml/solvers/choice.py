"""From a user's settings to a job: the solver for `solver=None`, and the stopping rule."""

from typing import Any

from jaxml.core.linalg import eps
from jaxml.solvers.driver import Job
from jaxml.solvers.gauss_newton import GaussNewton
from jaxml.solvers.lbfgs import LBFGS
from jaxml.solvers.newton import Newton
from jaxml.solvers.newton_system import fits_densely
from jaxml.solvers.nonsmooth.augmented_lagrangian import AugmentedLagrangian
from jaxml.solvers.nonsmooth.proximal_gradient import ProximalGradient
from jaxml.solvers.nonsmooth.proximal_newton import ProximalNewton, uses_working_set
from jaxml.solvers.problem import Problem
from jaxml.solvers.rule import Rule
from jaxml.solvers.state import Solver


def plan(problem: Problem, solver: Solver | None, tol: Any, max_steps: Any) -> Job:
    chosen = _best(problem) if solver is None else _checked(solver)
    if reason := getattr(chosen, "misfit", Problem.roughness)(problem):
        raise ValueError(
            f"{type(chosen).__name__} {reason}: "
            f"use solvers.{type(_best(problem)).__name__}(), or leave out the solver"
        )
    rule = Rule.of(problem, chosen, tol, max_steps)
    if solver is None and isinstance(chosen, GaussNewton):
        # It converges only linearly, so the verdict's Newton steps take over near the end.
        rule = rule._replace(slow=eps(problem.structure) ** 0.5)
    return Job(problem, chosen, rule._replace(adopts=solver is None))


def _best(problem: Problem) -> Solver:
    """Newton where its Hessian is cheap and can be believed; else L-BFGS, which adapts its
    preconditioner to tall, wide and many-class problems."""
    structure = problem.structure
    if problem.has_kinked_loss:
        return AugmentedLagrangian()
    is_curve_fit = structure.size <= 100 and not structure.linear and structure.quadratic_loss
    if is_curve_fit and fits_densely(problem) and problem.kinks.are_entrywise:
        return GaussNewton()
    is_simple = structure.size <= 30 or structure.linear
    if problem.kinks:
        is_affordable = uses_working_set(problem) or (is_simple and fits_densely(problem))
        return ProximalNewton() if is_affordable else ProximalGradient()
    if problem.is_small and is_simple:
        return Newton()
    # Without a layout L-BFGS has no preconditioner, and raw units would defeat it.
    return Newton() if is_simple and structure.layout is None and structure.size <= 200 else LBFGS()


def _checked(solver: Solver) -> Solver:
    if isinstance(solver, type):
        raise TypeError(f"the solver is a class: call it, as in {solver.__name__}()")
    if not (hasattr(solver, "init") and hasattr(solver, "step")):
        raise TypeError(
            "the solver must be one of jaxml.solvers, such as solvers.LBFGS() or "
            f"solvers.Optax(tx), or have their init and step methods: {solver!r}"
        )
    return solver
