"""What `CONVERGED` promises."""

import math
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import eps
from jaxml.core.settings import check_count
from jaxml.solvers.problem import Problem
from jaxml.solvers.state import Solver, takes_minibatches

TOL = 1e-6
STEPS = 1000
EPOCHS = 20


class Rule(NamedTuple):
    """Gaps here are relative to `scale`."""

    #: The gap that `CONVERGED` promises.
    tol: Any
    #: The gap to go on to while the solver can: a small gap is not yet accurate parameters.
    aim: Any
    #: The gain per step under which the gap is worth measuring.
    slow: Any
    max_steps: Any
    #: Whether the verdict may keep the lower point that it finds: only if no solver was named.
    adopts: Any = False

    @classmethod
    def of(cls, problem: Problem, solver: Solver, tol: Any, max_steps: Any) -> "Rule":
        """The rule for a user's settings, either of which may be None."""
        if max_steps is None:
            max_steps = EPOCHS if takes_minibatches(solver) else getattr(solver, "max_steps", STEPS)
        elif not isinstance(max_steps, jax.core.Tracer):
            max_steps = min(check_count("max_steps", max_steps, least=0), 2**31 - 1)
        if tol is None:
            rule = cls(TOL, TOL, TOL / 10, max_steps)
            return rule.polishing(problem.structure.dtype) if problem.is_small else rule
        if not isinstance(tol, jax.Array):
            if not isinstance(tol, numbers.Real) or not 0 <= float(tol) < math.inf:
                raise ValueError(f"tol must be a finite number, zero or more, not {tol!r}")
            tol = float(tol)
        return cls(tol, tol, tol / 10, max_steps)

    def polishing(self, dtype: Any) -> "Rule":
        """The same promise, from a run that goes on to working precision."""
        unit = float(jnp.finfo(dtype).eps)
        return self._replace(aim=unit, slow=unit / 10)

    @staticmethod
    def scale(problem: Problem, value: Array) -> Array:
        """The smaller of |J| and the gain: neither a constant in J nor an easy start loosens it."""
        return jnp.minimum(jnp.abs(value), problem.gain(value))

    def is_met(
        self, problem: Problem, value: Array, gap: Array, rounding: Array, is_final: Any
    ) -> Array:
        """Whether to stop as `CONVERGED`. A run that cannot go on needs `tol` alone."""
        is_within = gap <= jnp.where(is_final, self.tol, self.aim) * self.scale(problem, value)
        # In an exact fit J is itself rounding, and at an optimum of zero the gain is.
        larger = jnp.maximum(jnp.abs(value), problem.gain(value))
        underflow = 2 * jnp.finfo(value.dtype).tiny / eps(value)
        unresolved = jnp.minimum(self.tol, 4 * eps(value)) * larger + underflow
        is_exact_fit = ~jnp.isfinite(problem.reference) & (jnp.abs(value) <= rounding)
        unresolved = jnp.where(is_exact_fit, rounding, unresolved)
        return is_within | (gap <= jnp.minimum(rounding, unresolved))
