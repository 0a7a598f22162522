"""Whether J falls forever along a ray, so that it has no finite optimum."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.rows import Batch
from jaxml.solvers.curvature import feature_sums, penalty_diagonal
from jaxml.solvers.problem import Point, Problem

_RUNGS = 24


def recedes(problem: Problem, point: Point, newton_direction: Array) -> Array:
    """Try the rays on which an optimum escapes: Newton's direction; the parameters themselves, as
    when classes are separated; and single coefficients that every row pushes the same way."""
    rays = [newton_direction, point.params / 16]
    if problem.structure.layout is not None:
        rays.append(unopposed(problem, point.params))
    rays_ = jnp.stack([problem.kinks.unresisted(ray) for ray in rays] if problem.kinks else rays)
    if problem.structure.linear and problem.structure.quadratic_penalty:
        lam, is_diagonal = penalty_diagonal(problem, point.params)
        rays_ = jnp.where(is_diagonal & (lam > 0), 0, rays_)
    return lax.map(lambda ray: _falls_along(problem, point, ray), rays_).any()


def _falls_along(problem: Problem, start: Point, ray: Array) -> Array:
    """Climb a ladder of lengths, until J rises, levels off, or has fallen very far."""
    first_slope = start.grad @ ray

    def climb(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        rung, lowest, level_rungs, _ = carry
        point = problem.evaluate(start.params + jnp.exp2(2 * rung + 1).astype(ray.dtype) * ray)
        slope = point.grad @ ray / -first_slope
        is_no_higher = point.value <= lowest + problem.noise(lowest)
        # Past a minimum that is attained, even on a flat floor, the first rung is not downhill.
        holds = is_no_higher & jnp.where(rung == 0, slope < -1e-3, slope < 1e-2)
        level_rungs = jnp.where(slope > -1e-2, level_rungs + 1, 0)
        holds |= jnp.isneginf(point.value)
        return rung + 1, jnp.minimum(lowest, point.value), level_rungs, holds

    def undecided(carry: tuple[Array, Array, Array, Array]) -> Array:
        rung, lowest, level_rungs, holds = carry
        return holds & (rung < _RUNGS) & ((level_rungs < 2) | (rung < 4)) & jnp.isfinite(lowest)

    zero = jnp.int32(0)
    first = zero, start.value, zero, first_slope < 0
    _, lowest, level_rungs, holds = lax.while_loop(undecided, climb, first)
    # A ray can be so short that the ladder ends before any turn does.
    return holds & ((level_rungs >= 2) | (start.value - lowest > 100 * problem.size(start.value)))


def unopposed(problem: Problem, params: Array) -> Array:
    """A step in the coefficients that no row pushes back on, of at most 1 in any row's output."""
    layout = problem.layout

    def pushes(batch: Batch) -> Array:
        outputs = jax.vmap(problem.output, (None, 0))(params, batch.x)
        signs = jnp.sign(jax.vmap(jax.grad(problem.output_loss))(outputs, batch.y))
        signs *= (batch.weight > 0)[:, None]
        sums = functools.partial(feature_sums, problem, batch.x)
        return jnp.stack(
            [
                sums(signs, jnp.sign),
                sums(jnp.abs(signs), lambda x: x != 0),
                sums(jnp.abs(signs), jnp.abs),
            ]
        )

    start = jnp.zeros((3, layout.outputs, layout.features), params.dtype)
    net, rows, size = problem.rows.sum(pushes, start)
    return layout.to_vector(jnp.where((jnp.abs(net) == rows) & (size > 0), -net / size, 0))
