"""Second derivatives of J, and of its parts."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml.core.linalg import eps, gram, noise
from jaxml.core.pytree import PyTree
from jaxml.core.rows import Batch
from jaxml.solvers.problem import Problem, Scalar, curve

_TANGENT_BYTES = 2**25
_MOST_PROBES = 10


def hessian(
    problem: Problem, params: Array, basis: Array | None = None, exact: bool = False
) -> Array:
    """The Hessian of J, or basisᵀ·H·basis with the basis applied before anything is squared.

    `exact` is as in `loss_curvature`.
    """
    tangents = jnp.eye(len(params), dtype=params.dtype) if basis is None else basis.T

    def by_autodiff(term: Scalar, at_once: int) -> Array:
        if at_once >= len(params):
            product = jax.vmap(lambda tangent: curve(term, params, tangent))(tangents)
        else:
            product = lax.map(lambda t: curve(term, params, t), tangents, batch_size=at_once)
        return product if basis is None else product @ basis

    def by_reweighting(batch: Batch) -> Array:
        rows = features(problem, batch.x)
        weight = row_curvature(problem, params, batch, exact)[0][:, 0]
        return gram(rows if basis is None else rows @ basis, weight)

    structure = problem.structure
    if structure.linear and structure.outputs == 1:
        return problem.rows.sum(by_reweighting, by_autodiff(problem.penalty, len(params)))
    block_bytes = problem.rows.block * structure.row_bytes if structure.has_rows else 2**20
    return problem.total(lambda term: by_autodiff(term, max(_TANGENT_BYTES // block_bytes, 1)))


def gauss_newton(problem: Problem, params: Array, basis: Array | None = None) -> Array:
    """`hessian`, with the model taken as linear around `params`."""
    if problem.structure.linear:
        return hessian(problem, params, basis)

    def of_row(x: PyTree, y: PyTree) -> Array:
        output, loss = problem.output(params, x), functools.partial(problem.output_loss, y=y)
        return jax.hessian(loss)(output)

    def of_batch(batch: Batch) -> Array:
        derive = jax.jacrev if problem.structure.outputs < len(params) else jax.jacfwd
        jacobian = jax.vmap(derive(problem.output), (None, 0))(params, batch.x)
        jacobian = jacobian if basis is None else jacobian @ basis
        if problem.structure.outputs == 1:
            return gram(jacobian[:, 0], jnp.abs(row_curvature(problem, params, batch)[0][:, 0]))
        curved = batch.weight[:, None, None] * jax.vmap(of_row)(batch.x, batch.y) @ jacobian
        return jnp.einsum("nki,nkj->ij", jacobian, curved)

    penalty = jax.hessian(problem.penalty)(params)
    return problem.rows.sum(of_batch, penalty if basis is None else basis.T @ penalty @ basis)


def features(problem: Problem, X: PyTree) -> Array:
    """The rows of a linear model's design matrix."""
    structure = problem.structure
    zeros = structure.packing.unpack(jnp.zeros(structure.size, structure.dtype))

    def first_output(params: PyTree, x: PyTree) -> Array:
        return jnp.ravel(jax.tree.leaves(problem.objective.output(params, x))[0])[0]

    gradients = jax.vmap(jax.grad(first_output), (None, 0))(zeros, X)
    return jax.vmap(lambda row: problem.along(problem.layout.features_in(row)))(gradients)


def feature_sums(
    problem: Problem, X: PyTree, weight: Array, function: Callable[[Array], Array]
) -> Array:
    """weightᵀ · function(features), by output, for a function that keeps 0 and 1.

    Of sparse rows, the features are taken to be their entries. That may only guide a step.
    """
    if not problem.structure.is_sparse:
        return weight.T @ function(features(problem, X))

    def outputs(params: Array) -> Array:
        return jax.vmap(problem.output, (None, 0))(params, X.map(function))

    pull = jax.vjp(outputs, jnp.zeros(problem.structure.size, problem.structure.dtype))[1]
    weight = jnp.broadcast_to(weight, (len(weight), problem.layout.outputs))
    return problem.layout.to_matrix(pull(weight.astype(problem.structure.dtype))[0])


def row_curvature(
    problem: Problem, params: Array, batch: Batch, exact: bool = False
) -> tuple[Array, Array]:
    """`loss_curvature` for each row, times its weight."""
    outputs = jax.vmap(problem.output, (None, 0))(params, batch.x).astype(params.dtype)
    of_row = functools.partial(loss_curvature, problem, exact=exact)
    own, along_shift = jax.vmap(of_row)(outputs, batch.y)
    return batch.weight[:, None] * own, batch.weight * along_shift


def loss_curvature(
    problem: Problem, output: Array, y: PyTree, exact: bool = False
) -> tuple[Array, Array]:
    """The loss's second derivative in each output, and along a shift of them all.

    Past `_MOST_PROBES` outputs, those that share a probe blur each other a little. Unless it must
    be `exact`, a loss's straight pieces get a little curvature.
    """
    groups = min(len(output), _MOST_PROBES)
    probes = (np.arange(len(output)) % groups == np.arange(groups)[:, None]).astype(output.dtype)
    loss = functools.partial(problem.output_loss, y=y)
    products = jax.vmap(lambda probe: curve(loss, output, probe))(probes)
    own = jnp.sum(products * probes, axis=0)
    if exact or problem.objective.loss.curved:
        return own, products.sum()
    # The curvature of |r|^1.5 at 0 is infinite. Too little only lengthens a step.
    own, products = (jnp.where(jnp.isfinite(part), part, 0) for part in (own, products))
    # On a straight piece, such as Huber's tails, a trace of the curvature that classical IRLS
    # uses keeps the matrix definite, and its steps pointed the right way.
    value, slope = jax.value_and_grad(loss)(output)
    trace = jnp.where((own == 0) & (value > 0), 1e-3 * slope**2 / value, 0)
    return own + trace, products.sum() + trace.sum()


def penalty_diagonal(problem: Problem, params: Array) -> tuple[Array, Array]:
    """The diagonal of the penalty's Hessian, and whether that is all of it. If not, its size."""
    random = noise((2, len(params)), params.dtype)
    probes = random + jnp.where(random < 0, -1, 1)
    first, second = jax.vmap(lambda probe: curve(problem.penalty, params, probe) / probe)(probes)
    is_diagonal = jnp.all(jnp.abs(first - second) <= 16 * eps(params) * first)
    return (jnp.abs(first) + jnp.abs(second)) / 2, is_diagonal


def has_no_kink(function: Scalar, reach: Array) -> Array:
    """For a function whose Hessian is constant: whether that explains how its slope changes from
    −reach to reach. The Hessian of |w| is constant too."""
    high, low = jax.grad(function)(reach), jax.grad(function)(-reach)
    miss = jnp.abs(high - low - 2 * curve(function, reach, reach))
    return miss.max() <= 1000 * eps(reach) * (jnp.abs(high) + jnp.abs(low)).max()
