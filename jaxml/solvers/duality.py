"""A certificate of the gap, for a linear model with a convex loss and a ridge penalty.

With the loss's slopes as dual variables, Fenchel duality gives J − J* ≤ Σ gᵢ² / 2λᵢ, where g is
the gradient and λ the penalty's curvature. An unpenalised bias has λ = 0, and must have g = 0. So
it is first moved to its optimum, which needs the outputs but no further pass over X.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxml.core.linalg import conjugate_gradients, eps, noise
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch
from jaxml.solvers.curvature import penalty_diagonal
from jaxml.solvers.problem import Point, Problem, curve


def may_certify(problem: Problem) -> bool:
    """What can be told from shapes. Small problems go on to rounding level, and need no bound."""
    structure = problem.structure
    if problem.roughness():
        return False
    return not problem.is_small and structure.layout is not None and structure.quadratic_penalty


def ridge(problem: Problem, params: Array) -> tuple[Array, Array]:
    """λ for each parameter, and whether the bound applies: all features but one are penalised."""
    lam, is_diagonal = penalty_diagonal(problem, params)
    is_free = problem.layout.to_matrix(lam == 0)
    return lam, is_diagonal & (is_free == is_free[0]).all() & (is_free[0].sum() <= 1)


def bound(grad: Array, lam: Array) -> Array:
    """The bound, if the free parameters are at their optimum."""
    return 0.5 * jnp.sum(jnp.where(lam > 0, grad**2 / lam, 0))


def certify(problem: Problem, point: Point) -> tuple[Array, Array]:
    """An upper bound on the gap, in two passes, and whether the loss is convex as it requires."""
    layout = problem.layout
    lam, _ = ridge(problem, point.params)
    free = (lam == 0).astype(lam.dtype)

    def look(batch: Batch) -> PyTree:
        both = jax.vmap(lambda x: jax.jvp(lambda p: problem.output(p, x), (point.params,), (free,)))
        return *both(batch.x), batch.y, batch.weight

    outputs, feature, y, weight = problem.rows.map(look)

    def loss(outputs: Array) -> Array:
        return jnp.sum(weight * jax.vmap(problem.output_loss)(outputs, y))

    def spread(shift: Array) -> Array:
        return layout.to_vector(shift[:, None] * layout.to_matrix(free))

    def shifted(shift: Array) -> Array:
        return loss(outputs + feature * shift) + problem.penalty(point.params + spread(shift))

    slope, multiply = jax.linearize(jax.grad(shifted), jnp.zeros(layout.outputs, lam.dtype))
    if layout.outputs == 1:
        curvature = multiply(jnp.ones_like(slope))
        shift = jnp.where(slope == 0, 0, -slope / jnp.maximum(curvature, 0))
    else:
        # Softmax ignores a shift of all biases: rounding in the slope must not be chased there.
        random = noise(slope.shape, slope.dtype)
        damping = 100 * eps(slope) * jnp.abs(random @ multiply(random)) / (random @ random)
        shift = conjugate_gradients(
            lambda v: multiply(v) + damping * v, lambda v: v, -slope, 1e-4, 2 * len(slope)
        )[0].solution
    move = spread(shift)
    moved = problem.evaluate(point.params + move)
    # By convexity the move gained at most the first slope times its length. What is left of the
    # slope, second order or rounding, is charged for ten times over.
    left = jnp.sum((free * moved.grad) ** 2) / (slope @ slope)
    gained = jnp.where(slope.any(), jnp.abs(slope @ shift) * (1 + 10 * left), 0)
    gap = jnp.where(slope.any() & ~shift.any(), jnp.inf, gained) + bound(moved.grad, lam)
    if problem.structure.convex:
        return gap, jnp.array(True)

    # Of a user's loss, only the convexity around each row's outputs can be seen.
    probe = noise(outputs.shape, outputs.dtype)
    curvature = jnp.sum(probe * curve(loss, outputs, probe), axis=1)
    return gap, curvature.min() >= -(eps(gap) ** 0.5) * curvature.max()
