"""Data as scikit-learn's conventions read them. Clean arrays skip its checks, which cost more
than a small prediction does."""

import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml.core.settings import check_count, checked_number
from jaxml.fitting.inputs import (
    as_finite,
    as_labels,
    as_numbers,
    column_names,
    is_surely_finite,
    read_weights,
)
from jaxml.methods.class_moments import Labelled
from jaxml.objective import count_rows

_FLOATS = [np.float64, np.float32]


def _is_clean(estimator: Any, X: Any) -> bool:
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype not in _FLOATS:
        return False
    return is_surely_finite(X) and not hasattr(estimator, "feature_names_in_")


def _validated(estimator: Any, X: Any, dtype: Any = _FLOATS, **options: Any) -> Any:
    """With no `dtype`, each entry keeps its own type."""
    if dtype is None and not isinstance(X, np.ndarray):
        return validate_data(estimator, X, dtype=object, ensure_all_finite=False, **options)
    if issparse(X) and get_tags(estimator).input_tags.sparse:
        options["accept_sparse"] = "csr"
    try:
        return validate_data(estimator, X, dtype=dtype, **options)
    except (TypeError, ValueError):
        if column_names(X) is not None:
            as_numbers("X", X)  # which names the column at fault
        raise


def _require_labels(y: Any) -> None:
    if isinstance(y, list) or getattr(getattr(y, "dtype", None), "kind", None) == "O":
        as_labels("y", y)


def new_rows(estimator: Any, X: Any, **options: Any) -> np.ndarray:
    """For a fitted estimator."""
    if (
        not options
        and _is_clean(estimator, X)
        and X.shape[1] == getattr(estimator, "n_features_in_", 0)
    ):
        return X
    check_is_fitted(estimator)
    return _validated(estimator, X, reset=False, **options)


def training_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    multi_output: bool = False,
    reset: bool = True,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """X, y and the weights."""
    has_plain_y = type(y) is np.ndarray and y.dtype.kind in "biuf" and y.ndim == 1
    if (
        reset
        and not options
        and has_plain_y
        and _is_clean(estimator, X)
        and len(X) == len(y)
        and np.isfinite(y).all()
    ):
        estimator.n_features_in_ = X.shape[1]
    else:
        X, y = _validated(estimator, X, y=y, reset=reset, multi_output=multi_output, **options)
    return X, y, _weights(X, sample_weight)


def unlabelled_rows(
    estimator: Any, X: Any, sample_weight: Any = None, **options: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """X and the weights."""
    if not options and _is_clean(estimator, X):
        estimator.n_features_in_ = X.shape[1]
    else:
        X = _validated(estimator, X, **options)
    return X, _weights(X, sample_weight)


def _weights(X: np.ndarray, sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    given = np.full(X.shape[0], sample_weight) if np.isscalar(sample_weight) else sample_weight
    weight: Any = read_weights(given, X.dtype if X.dtype in _FLOATS else np.dtype(float))
    count_rows(X=X, sample_weight=weight)
    return weight


def regression_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, multi_output: bool = True, **options: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    X, y, weight = training_rows(estimator, X, y, sample_weight, multi_output, **options)
    dtype = X.dtype if X.dtype in _FLOATS else np.dtype(float)
    return X, as_finite("y", as_numbers("y", y), dtype), weight


def labelled_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, least: int = 1, **options: Any
) -> Labelled:
    """Also sets `classes_`, and applies the estimator's `class_weight`."""
    _require_labels(y)
    X, y, weight = training_rows(estimator, X, y, sample_weight, **options)
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    classes = np.unique(y if weight is None else y[weight > 0])
    if len(classes) < least:
        raise ValueError(f"{type(estimator).__name__} needs two classes, but y has only one class")
    estimator.classes_ = classes
    return _labelled(estimator, X, y, weight)


def more_labelled_rows(
    estimator: Any, X: Any, y: Any, classes: Any, sample_weight: Any, **options: Any
) -> Labelled:
    """For `partial_fit`, whose first call names all the classes."""
    _require_labels(y)
    is_first = not hasattr(estimator, "classes_")
    if is_first and classes is None:
        raise ValueError("classes must be passed on the first call to partial_fit")
    known = np.unique(classes) if is_first else estimator.classes_
    if classes is not None and not np.array_equal(np.unique(classes), known):
        raise ValueError(f"classes={classes} is not the same as on the first call: {known}")
    if getattr(estimator, "class_weight", None) == "balanced":
        raise ValueError('partial_fit cannot know the shares that "balanced" needs: pass a dict')
    X, y, weight = training_rows(estimator, X, y, sample_weight, reset=is_first, **options)
    if not (is_known := np.isin(y, known)).all():
        raise ValueError(f"y has the label {y[~is_known][0]!r}, which is not among {known}")
    estimator.classes_ = known
    return _labelled(estimator, X, y, weight)


def _labelled(estimator: Any, X: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> Labelled:
    classes = estimator.classes_
    labels = np.searchsorted(classes, y).clip(max=len(classes) - 1)
    if (class_weight := getattr(estimator, "class_weight", None)) is not None:
        seen = np.unique(labels)
        if isinstance(class_weight, dict):
            unknown = set(class_weight) - set(classes.tolist())
            if unknown and len(class_weight) - len(unknown) < len(classes):
                raise ValueError(f"class_weight names {unknown}, but the classes are {classes}")
            factors = np.array([class_weight.get(label, 1.0) for label in classes.tolist()])
        else:
            factors = compute_class_weight(
                class_weight, classes=seen, y=labels, sample_weight=weight
            )
        weight = read_weights(factors[labels] * (1 if weight is None else weight), X.dtype)
    return Labelled(X, labels, weight, len(classes))


def choice(estimator: Any, name: str, options: dict[Any, Any]) -> Any:
    """What the value of a parameter stands for."""
    value = getattr(estimator, name)
    if not isinstance(value, Hashable) or value not in options:
        raise ValueError(
            f"{type(estimator).__name__}'s {name} must be one of {list(options)}, not {value!r}"
        )
    return options[value]


def number(estimator: Any, name: str, positive: bool = False, at_most: float = np.inf) -> Any:
    """A parameter that must be finite and not negative."""
    return checked_number(
        f"{type(estimator).__name__}'s {name}",
        getattr(estimator, name),
        positive=positive,
        at_most=at_most,
    )


def count(estimator: Any, name: str, least: int = 1) -> int:
    """A parameter that must be a whole number."""
    return check_count(f"{type(estimator).__name__}'s {name}", getattr(estimator, name), least)


def counts(estimator: Any, name: str) -> list[int]:
    """A parameter that is a list of whole numbers, or stands for all up to one."""
    if np.iterable(given := getattr(estimator, name)):
        return [check_count(f"each of {type(estimator).__name__}'s {name}", one) for one in given]
    return list(range(1, count(estimator, name) + 1))


def generator(random_state: Any) -> Any:
    """NumPy's old generator takes longer to seed than a small fit does."""
    is_seed = isinstance(random_state, numbers.Integral | np.random.Generator)
    return np.random.default_rng(random_state) if is_seed else check_random_state(random_state)


def class_priors(given: Any, totals: np.ndarray) -> np.ndarray:
    """Those given, or the classes' shares."""
    priors = totals if given is None else checked_number("the priors", given)
    if np.shape(priors) != totals.shape or not priors.any():
        raise ValueError(f"the priors need a number for each of {len(totals)} classes, not {given}")
    return priors / priors.sum()
