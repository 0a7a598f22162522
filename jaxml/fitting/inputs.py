"""Data as users hold them, made into checked NumPy arrays of one precision."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxml.core.pytree import PyTree
from jaxml.core.storage.base import parts_of

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_BYTES_A_THREAD, _CORES = 2**23, min(os.cpu_count() or 1, 8)


def map_arrays(function: Callable[[str, Any], Any], name: str, tree: PyTree) -> PyTree:
    """Apply `function(name, leaf)`. Lists are arrays, and so are tuples of numbers or labels."""
    if isinstance(tree, np.ndarray):
        return function(name, tree)
    return jax.tree.map_with_path(
        lambda path, leaf: function(name + jax.tree_util.keystr(path), leaf),
        tree,
        is_leaf=lambda node: isinstance(node, list) or _is_plain(node),
    )


def _is_plain(node: Any) -> bool:
    return type(node) in (list, tuple) and all(np.isscalar(item) for item in node)


def column_names(X: Any) -> tuple[Any, ...] | None:
    """The columns of a data frame, or None for anything else."""
    frame = None if isinstance(X, np.ndarray) else _as_frame(X)
    return None if frame is None else tuple(frame.columns)


def _as_frame(X: Any) -> Any:
    import narwhals as nw  # slow to import

    return nw.from_native(X, eager_only=True) if nw.dependencies.is_into_dataframe(X) else None


def in_order(frame: Any, columns: tuple[Any, ...]) -> Any:
    frame = _as_frame(frame)
    return frame[:, [frame.columns.index(name) for name in columns]]


def read_inputs(
    X: Any, dtype: np.dtype | None = None, columns: tuple[Any, ...] | None = None
) -> tuple[PyTree, np.dtype]:
    """X and the precision to work in. A data frame is matched to `columns` by name.

    Integers within a pytree stay integers, since a model may index with them.
    """
    if columns is not None and (names := column_names(X)) is not None:
        if missing := [name for name in columns if name not in names]:
            raise ValueError(f"X lacks the columns {missing}, which the fit used")
        X = in_order(X, columns)
    X = map_arrays(as_numbers, "X", X)
    if isinstance(X, np.ndarray):
        dtype = dtype or precision_for([X.dtype])
        return as_finite("X", X, dtype), dtype
    kinds = [leaf.dtype for leaf in jax.tree.leaves(X)]
    dtype = dtype or precision_for([kind for kind in kinds if kind.kind == "f"] or kinds)
    return read_tree("X", X, dtype), dtype


def read_tree(name: str, tree: PyTree, dtype: np.dtype) -> PyTree:
    """A pytree of data whose floats take `dtype`, and whose other leaves keep their kind."""

    def read(name: str, leaf: Any) -> np.ndarray:
        array = as_numbers(name, leaf)
        if array.dtype.kind == "f":
            return as_finite(name, array, dtype)
        if array.dtype.kind == "b":
            return array
        # Narrow integers would wrap around in a user's arithmetic.
        integers = array.astype(f"i{dtype.itemsize}", copy=False)
        if integers is not array and (integers != array).any():
            raise ValueError(f"{name} holds integers too large for {integers.dtype}: use floats")
        return integers

    return map_arrays(read, name, tree)


def read_weights(sample_weight: Any, dtype: np.dtype) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weight = as_finite("sample_weight", as_numbers("sample_weight", sample_weight), dtype)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight needs one number a row, not {weight.shape}")
    require("sample_weight", weight, weight >= 0, "weights cannot be negative")
    if not weight.any():
        raise ValueError("sample_weight is zero for every row")
    return weight


def read_groups(groups: Any, count: int, weight: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The index of each row's group, and the number of groups. Rows of weight 0 make no group."""
    labels = as_labels("groups", groups)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"groups needs a label for each of {count} rows, not shape {labels.shape}")
    counts = np.full(count, True) if weight is None else weight > 0
    index = np.zeros(count, np.int32)
    distinct, index[counts] = np.unique(labels.ravel()[counts], return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"groups needs at least two groups, but has only {distinct}")
    return index, len(distinct)


def as_labels(name: str, value: Any) -> np.ndarray:
    if isinstance(value, list | tuple) and any(isinstance(label, str) for label in value):
        value = np.array(value, object)  # NumPy would turn a NaN among strings into "nan"
    labels = as_array(name, value)
    if labels.dtype.kind in "fmM":
        require(name, labels, np.isfinite(labels), "labels must be finite")
    elif labels.dtype.kind == "O":
        is_label = np.array([is_present(label) for label in labels.flat], bool)
        require(name, labels, is_label.reshape(labels.shape), "labels cannot be missing")
    return labels


def is_present(value: Any) -> bool:
    """Whether it can be a label: not None, NaN or the like, and not a list."""
    try:
        return bool(value is not None and isinstance(value, Hashable) and value == value)
    except TypeError:  # pandas' NA
        return False


def read_params(init: PyTree, dtype: np.dtype) -> PyTree:
    leaves, treedef = jax.tree.flatten_with_path(
        init, is_leaf=lambda node: isinstance(node, list) and _is_nested_numbers(node)
    )
    arrays = []
    for path, leaf in leaves:
        name = "init" + jax.tree_util.keystr(path)
        if callable(leaf):
            raise TypeError(f"{name} is a function: pass a Flax or Equinox module as the model")
        arrays.append(as_finite(name, as_numbers(name, leaf), dtype))
    if not sum(array.size for array in arrays):
        raise ValueError("init holds no parameters")
    return jax.tree.unflatten(treedef, arrays)


def _is_nested_numbers(node: Any) -> bool:
    return np.isscalar(node) or (isinstance(node, list) and all(map(_is_nested_numbers, node)))


def as_array(name: str, value: Any) -> np.ndarray:
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "toarray"):
        raise TypeError(
            f"{name} is a sparse matrix, which is not taken here: pass {name}.toarray()"
        )
    if np.ma.is_masked(value):
        require(name, value, ~value.mask, "masked values cannot be fitted")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None


def as_numbers(name: str, value: Any) -> np.ndarray:
    array = _from_frame(name, value) if column_names(value) is not None else as_array(name, value)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "OV":  # Python numbers, or bfloat16
        try:
            return array.astype(_SINGLE if array.itemsize == 2 else _DOUBLE)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold real numbers, none missing: {error}") from None
    raise TypeError(f"{name} must hold real numbers, not {array.dtype} such as {array.flat[:1]}")


def _from_frame(name: str, value: Any) -> np.ndarray:
    frame = _as_frame(value)
    columns = [
        as_numbers(f"{name}'s column {c.name!r}", c.to_numpy()) for c in frame.iter_columns()
    ]
    if not columns:
        raise ValueError(f"{name} has no columns")
    dtype = precision_for([column.dtype for column in columns])
    for title, column in zip(frame.columns, columns, strict=True):
        as_finite(f"{name}'s column {title!r}", column, dtype)
    return np.stack(columns, axis=1, dtype=dtype)


def precision_for(kinds: list[np.dtype]) -> np.dtype:
    """float32 for narrow types, and for all on a TPU, which has no float64."""
    is_narrow = all(kind.itemsize <= (4 if kind.kind == "f" else 1) for kind in kinds)
    return _SINGLE if is_narrow or jax.default_backend() == "tpu" else _DOUBLE


def is_surely_finite(array: np.ndarray) -> bool:
    """A sum needs no mask as large as the array. It may overflow, and so miss a finite one."""

    def has_finite_sum(part: np.ndarray) -> bool:
        return bool(np.isfinite(np.einsum(part, range(part.ndim), [])))  # quicker than sum

    threads = min(array.nbytes // _BYTES_A_THREAD, _CORES)
    if threads < 2:
        return has_finite_sum(array)
    with ThreadPoolExecutor(threads) as pool:
        return all(pool.map(has_finite_sum, np.array_split(array, threads)))


def as_finite(name: str, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.asarray(array, dtype, order="C")
    if not is_surely_finite(floats):
        require_finite_rows(name, array, dtype)
    return floats


def require_finite_rows(name: str, array: np.ndarray, dtype: np.dtype) -> None:
    """A large array goes by parts, since it may not fit in memory."""
    rule = f"values must be finite in {dtype}"
    with np.errstate(over="ignore", invalid="ignore"):
        if array.size < 2**24:
            require(name, array, np.isfinite(array.astype(dtype)), rule)
        elif array.dtype.kind == "f":
            for part in parts_of(array):
                require(
                    name, array[part], np.isfinite(np.asarray(array[part], dtype)), rule, part.start
                )


def require(name: str, array: np.ndarray, is_good: np.ndarray, rule: str, first: int = 0) -> None:
    """Raise an error that says what is wrong and where. `array` starts at the row `first`."""
    if not is_good.all():
        index = np.unravel_index(np.argmin(is_good), array.shape)
        place = f"[{', '.join(map(str, (index[0] + first, *index[1:])))}]" if index else ""
        count = is_good.size - np.count_nonzero(is_good)
        others = f" ({count} such values in all)" if count > 1 else ""
        raise ValueError(f"{rule}: {name}{place} is {array[index]}{others}")
