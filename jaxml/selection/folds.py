"""`cv=`, as weights: a held-out row has weight 0 in its fold's fit."""

import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.settings import check_count
from jaxml.fitting.inputs import read_groups
from jaxml.fitting.task import Task


class Fold(NamedTuple):
    """Row numbers."""

    train: np.ndarray
    test: np.ndarray

    def weights(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        train, test = (weight * np.bincount(rows, minlength=len(weight)) for rows in self)
        return train.astype(weight.dtype), test.astype(weight.dtype)


def read_folds(cv: Any, task: Task, groups: Any, seed: int) -> list[Fold]:
    rows = task.problem.rows
    return split(cv, rows.x, rows.y, class_labels(task), task.weight, groups, seed)


def split(
    cv: Any, X: Any, y: Any, labels: np.ndarray | None, weight: np.ndarray, groups: Any, seed: Any
) -> list[Fold]:
    from sklearn import model_selection  # slow to import

    index = None if groups is None else read_groups(groups, len(weight), weight)[0]
    if isinstance(cv, str):
        if cv != "loo":
            raise ValueError(f'cv must be a number of folds, "loo" or a splitter, not {cv!r}')
        counted = np.flatnonzero(weight)
        splits = model_selection.LeaveOneGroupOut().split(
            counted, groups=counted if index is None else index[counted]
        )
        return [Fold(counted[train], counted[test]) for train, test in splits]
    if isinstance(cv, numbers.Number):
        return _shuffled(check_count("cv", cv, least=2), weight, labels, index, seed)
    X, y = X if isinstance(X, np.ndarray) else weight, y if labels is None else labels
    names = None if groups is None else np.asarray(groups).ravel()
    splits = model_selection.check_cv(cv).split(X, y if isinstance(y, np.ndarray) else None, names)
    folds = [_checked(pair, weight, index, number) for number, pair in enumerate(splits)]
    if not folds:
        raise ValueError("cv gave no folds")
    return folds


def class_labels(task: Task) -> np.ndarray | None:
    """The index of each row's class, if J is a classifier."""
    y = task.problem.rows.y
    if task.classes is not None:
        return y.argmax(1) if y.ndim == 2 else y
    if task.J.loss.has_proba and isinstance(y, np.ndarray) and y.ndim == 1 and not (y % 1).any():
        return np.unique(y, return_inverse=True)[1]
    return None


def _shuffled(
    count: int, weight: np.ndarray, labels: Any, groups: np.ndarray | None, seed: int
) -> list[Fold]:
    from sklearn import model_selection as sk

    is_dealt = weight > 0
    if labels is not None:
        # A class's only row can tell nothing when held out, and the fit would have no optimum.
        sizes = np.bincount(labels[is_dealt], minlength=labels.max() + 1)
        is_dealt &= (sizes[labels] > 1) | (groups is not None) | (sizes.max() == 1)
    dealt, kept = np.flatnonzero(is_dealt), np.flatnonzero(~is_dealt)
    units, unit = (len(dealt), "rows") if groups is None else (groups.max() + 1, "groups")
    if count > units:
        raise ValueError(
            f"cv={count} needs at least as many {unit} to hold out, but n_samples = {units}"
        )
    is_stratified = labels is not None and sizes.max() >= count
    kinds = (
        (sk.KFold, sk.StratifiedKFold)
        if groups is None
        else (sk.GroupKFold, sk.StratifiedGroupKFold)
    )
    splitter = kinds[int(is_stratified)](count, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = splitter.split(dealt, *(v if v is None else v[dealt] for v in (labels, groups)))
        return [
            Fold(np.append(dealt[train], kept), dealt[test]) for train, test in splits if len(test)
        ]


def _checked(pair: Any, weight: np.ndarray, groups: np.ndarray | None, number: int) -> Fold:
    every = np.arange(len(weight))
    try:
        fold = Fold(*(every[np.asarray(rows)] for rows in pair))
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"fold {number} is no pair of training and held-out rows: {error}"
        ) from None
    train, test = fold.weights(weight)
    if not (train.any() and test.any()):
        raise ValueError(f"fold {number} has no {'held-out' if train.any() else 'training'} rows")
    if (both := np.flatnonzero(train * test)).size:
        raise ValueError(f"fold {number} trains on row {both[0]}, which it also holds out")
    if groups is not None and np.isin(groups[test > 0], groups[train > 0]).any():
        raise ValueError(f"fold {number} divides a group: pass a number as cv, or GroupKFold")
    return fold
