import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxml import losses
from jaxml.core.linalg import conjugate_gradients, gram, inverse_root
from jaxml.core.rows import Rows
from jaxml.core.storage.borrowed import Borrowed
from jaxml.core.tracing import abstract, bytes_per_row
from jaxml.fitting.inputs import is_surely_finite


def test_classes_with_equal_fields_have_different_treedefs():
    kinds = losses.Squared(), losses.Logistic(), losses.Softmax(), losses.Poisson()
    assert len({jax.tree.structure(kind) for kind in kinds}) == len(kinds)


@pytest.mark.parametrize("block", [7, 10, 50])
def test_blocks_count_every_row_once(block):
    x, weight = np.arange(50.0, dtype=np.float32), np.arange(50, dtype=np.float32) % 4
    rows = Rows.of(x, None, weight, block)
    total, doubled = rows.fold(lambda b: (b.weight @ b.x, 2 * b.x), jnp.float32(0))
    assert total == weight @ x
    assert_array_equal(doubled[weight > 0], 2 * x[weight > 0])


def test_a_sum_over_many_blocks_keeps_its_digits():
    x = np.full(200_000, 0.1, np.float32)
    total = Rows.of(x, None, None, 2).sum(lambda batch: batch.x.sum(), jnp.float32(0))
    assert_allclose(total, x.astype(float).sum(), rtol=2e-7)


@pytest.mark.parametrize("offset", [0, 1, 15])
def test_borrowed_rows_are_the_rows_at_any_address(offset):
    count = 1_500_001
    buffer = np.arange(3 * count + 31, dtype=np.float32)
    X = buffer[-buffer.ctypes.data % 64 // 4 + offset :][: 3 * count].reshape(count, 3)
    rows = Rows.of(X, None, None, 300_000).on_device()
    if jax.default_backend() == "cpu":
        assert isinstance(rows.x, Borrowed)  # or an address would choose the program
        assert np.shares_memory(np.asarray(rows.x.middle), X)
    index = np.array([0, 5, 599_999, 600_000, 777_777, count - 600_001, count - 600_000, count - 1])
    every, some = jax.jit(lambda rows: (rows.map(lambda b: b.x), rows.take(index).x))(rows)
    assert_array_equal(every, X)
    assert_array_equal(some, X[index])


def test_row_size_follows_the_intermediates():
    W, x = abstract((np.zeros((100, 10), np.float32), np.zeros(100, np.float32)))
    assert bytes_per_row(lambda W, x: x @ W, W, x) == 400
    assert bytes_per_row(jax.jit(lambda W, x: jnp.sum(x[:, None] * W, 0)), W, x) == 4000


@pytest.mark.parametrize("size", [5, 500, 601])
def test_gram_and_inverse_root(size):
    random = np.random.default_rng(0)
    rows = random.normal(size=(2 * size, size)) * np.logspace(-4, 4, size)
    weight = random.random(2 * size)
    with jax.enable_x64(True):
        matrix, root = map(
            np.asarray, jax.jit(lambda: (m := gram(rows, weight), inverse_root(m)))()
        )
    assert_allclose(matrix, rows.T * weight @ rows, rtol=1e-6)
    assert_allclose(root @ matrix @ root.T, np.eye(size), atol=1e-9)


def test_conjugate_gradients_solve_or_stop_at_negative_curvature():
    def solve(*diagonal):
        return conjugate_gradients(
            lambda v: jnp.array(diagonal) * v, lambda v: v, jnp.ones(2), 1e-10, 9
        )

    end, is_solved = solve(2.0, 4.0)
    assert is_solved
    assert_allclose(end.solution, [0.5, 0.25], rtol=1e-6)
    end, is_solved = solve(2.0, -1.0)
    assert not is_solved and end.curvature < 0


@pytest.mark.parametrize("row", [0, 2**21, -1])
def test_nan_is_found_in_any_part_of_a_large_array(row):
    array = np.ones((2**22, 1))
    assert is_surely_finite(array)
    array[row] = np.nan
    assert not is_surely_finite(array)
