"""Update rules from optax, on the full batch or on shuffled minibatches."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml.core.packing import pack
from jaxml.core.pytree import PyTree, pytree, static
from jaxml.core.settings import check_count, check_number
from jaxml.solvers.problem import Point, Problem
from jaxml.solvers.state import State

if TYPE_CHECKING:  # it is slow to import, and most fits do without
    import optax


class _Rule:
    """With a `batch_size`, a step is one compiled epoch, and its J is the sum of the minibatches'
    shares as they were met: an exact J would cost another third of an epoch."""

    batch_size: int | None
    seed: Any

    max_steps = 10_000

    def misfit(self, problem: Problem) -> str | None:
        """Bounds are held by clipping. Minibatches make no promise, so a loss may have kinks."""
        if self.batch_size is not None and problem.kinks.are_bounds:
            return None
        return problem.roughness(allowed=problem.kinks.are_bounds)

    def transformation(self) -> "optax.GradientTransformation":
        raise NotImplementedError

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        if not isinstance(self.seed, jax.Array):
            vars(self)["seed"] = check_count("seed", self.seed, least=0)

    def init(self, problem: Problem, params: Array) -> State:
        inner = self.transformation().init(problem.unpack(params))
        if self.batch_size is None:
            return State(problem.evaluate(params), inner)
        if problem.rows is None:
            raise ValueError("minibatches need rows: give an Objective, or leave out batch_size")
        key, first = jax.random.split(jax.random.key(self.seed))
        index = problem.rows.shuffled(first)[: self._size(problem)]
        batch = problem.rows.minibatch(index, jnp.array(True))
        value = problem.loss(params, batch) * problem.count / len(batch.weight)
        point = Point(params, value + problem.penalty(params), jnp.zeros_like(params))
        return State(point, (inner, key), passes=0)

    def step(self, problem: Problem, state: State) -> State:
        if self.batch_size is not None:
            return self._epoch(problem, state, self._size(problem))
        params, value, grad = state.point
        weight = jnp.asarray(problem.total_weight, params.dtype)
        tree, inner = self._update(
            problem,
            lambda tree: problem.value(pack(tree)) / weight,
            (value / weight, problem.unpack(grad / weight)),
            (problem.unpack(params), state.memory),
        )
        return State(problem.evaluate(pack(tree)), inner)

    def _size(self, problem: Problem) -> int:
        """The rows that each device gives to a minibatch."""
        return -(-min(self.batch_size or 1, problem.count) // problem.rows.devices)

    def _epoch(self, problem: Problem, state: State, size: int) -> State:
        inner, key = state.memory
        key, shuffle = jax.random.split(key)
        order = problem.rows.shuffled(shuffle)
        count, dtype = len(order), state.point.params.dtype
        weight = jnp.asarray(problem.total_weight, dtype)

        def visit(carry: PyTree, place: Array) -> tuple[PyTree, Array]:
            # A short last batch is padded with rows that count for nothing.
            is_real = place < count
            batch = problem.rows.minibatch(order[jnp.minimum(place, count - 1)], is_real)
            share = jnp.sum(is_real, dtype=dtype) / count

            def estimate(tree: PyTree) -> Array:
                dropout = jax.random.fold_in(jax.random.fold_in(shuffle, 2**31 - 1), place[0])
                loss = problem.objective.batch_loss(tree, batch, dropout) / share
                return ((loss + problem.objective.penalty_at(tree)) / weight).astype(dtype)

            value, grad = jax.value_and_grad(estimate)(carry[0])
            return self._update(problem, estimate, (value, grad), carry), value * share * weight

        places = jnp.arange(-(-count // size) * size).reshape(-1, size)
        (tree, inner), shares = lax.scan(visit, (problem.unpack(state.point.params), inner), places)
        return State(Point(pack(tree), jnp.sum(shares), state.point.grad), (inner, key))

    def _update(
        self,
        problem: Problem,
        function: Callable[[PyTree], Array],
        at: tuple[Array, PyTree],
        carry: PyTree,
    ) -> PyTree:
        import optax

        (value, grad), (tree, inner) = at, carry
        rule = optax.with_extra_args_support(self.transformation())
        updates, after = rule.update(grad, inner, tree, value=value, grad=grad, value_fn=function)
        after = jax.tree.map(lambda new, old: jnp.asarray(new, jnp.result_type(old)), after, inner)
        tree = optax.apply_updates(tree, updates)
        return problem.unpack(problem.kinks.project(pack(tree))) if problem.kinks else tree, after


@pytree
class Adam(_Rule):
    """Adam (Kingma and Ba, 2015). `learning_rate` is a number or an optax schedule.

    With a `batch_size`, a step is an epoch of minibatches, shuffled from `seed`.
    """

    learning_rate: Any = 1e-3
    batch_size: int | None = static(default=None)
    seed: Any = 0
    b1: Any = 0.9
    b2: Any = 0.999
    eps: Any = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.learning_rate):
            check_number(self, "learning_rate", positive=True)
        check_number(self, "b1", below=1)
        check_number(self, "b2", below=1)
        check_number(self, "eps", positive=True)

    def transformation(self) -> "optax.GradientTransformation":
        import optax

        return optax.adam(self.learning_rate, self.b1, self.b2, self.eps)


@pytree
class Optax(_Rule):
    """Any optax transformation, with `batch_size` and `seed` as in `Adam`.

    A new `tx` is a new program to compile, so make it once and reuse it.
    """

    tx: "optax.GradientTransformation" = static()
    batch_size: int | None = static(default=None)
    seed: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not hasattr(self.tx, "update"):
            raise TypeError(f"tx must be a transformation, such as optax.sgd(0.1): {self.tx!r}")

    def transformation(self) -> "optax.GradientTransformation":
        return self.tx
