"""Cheap stand-ins for the inverse Hessian. They only propose steps: no verdict rests on them."""

from jaxml.solvers.preconditioning.preconditioner import Preconditioner

__all__ = ["Preconditioner"]
