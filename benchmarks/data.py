"""The benchmarks' data: public sets from the folder `JAXML_DATA`, and seeded synthetic ones."""

import os
from pathlib import Path
from typing import Any

import numpy as np

Arrays = tuple[np.ndarray, np.ndarray]


def folder() -> Path:
    return Path(os.environ["JAXML_DATA"])


def mnist() -> tuple[np.ndarray, ...]:
    from jaxml import datasets

    return datasets.mnist(folder() / "mnist" if "JAXML_DATA" in os.environ else None)


def california() -> Arrays:
    table = np.loadtxt(folder() / "california/cal_housing.data", delimiter=",")
    return table[:, :-1].copy(), table[:, -1].copy()


def spambase() -> Arrays:
    table = np.loadtxt(folder() / "esl/spambase.data", delimiter=",")
    return table[:, :-1].copy(), table[:, -1].astype(int)


def a9a() -> Arrays:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(folder() / "libsvm/a9a")
    return X.toarray(), y > 0


def nursery() -> Arrays:
    table = np.genfromtxt(folder() / "nursery/nursery.data", str, delimiter=",")
    return table[:, :-1], table[:, -1]


def digits() -> Arrays:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return X / 16, y


def patches(count: int = 40_000, side: int = 12) -> Arrays:
    """Colour patches of scikit-learn's two photographs, labelled by photograph and third of it."""
    from sklearn.datasets import load_sample_images

    images, random = np.stack(load_sample_images().images), np.random.default_rng(0)
    which, top, left = random.integers([2, 427 - side, 640 - side], size=(count, 3)).T
    X = [
        images[i, r : r + side, c : c + side].ravel()
        for i, r, c in zip(which, top, left, strict=True)
    ]
    return np.array(X, np.float32) / 255, 3 * which + 3 * top // (427 - side)


def synthetic(
    rows: int, columns: int, classes: int = 2, correlation: float = 0.0, dtype: type = np.float64
) -> Arrays:
    """Gaussian columns, each correlated with the last, and labels from a softmax model."""
    random = np.random.default_rng(0)
    X = random.normal(size=(columns, rows))
    for column in range(1, columns):
        X[column] = correlation * X[column - 1] + (1 - correlation**2) ** 0.5 * X[column]
    X = np.ascontiguousarray(X.T, dtype)
    logits = X @ random.normal(size=(columns, classes)) * 1.5 / columns**0.5
    return X, np.argmax(logits + random.gumbel(size=logits.shape), axis=1)


def sparse_signal() -> Arrays:
    """500 × 20,000, of which 50 columns matter."""
    X, _ = synthetic(500, 20_000, correlation=0.6)
    random = np.random.default_rng(1)
    return X, X[:, ::400] @ random.normal(size=50) + 2 * random.normal(size=len(X))


def regression() -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    """100,000 × 50 correlated columns, a signal of about unit size, and a source of noise."""
    X, _ = synthetic(100_000, 50, correlation=0.8)
    random = np.random.default_rng(1)
    return X, X @ random.normal(size=50) / 50**0.5, random


def sparse_rows(
    rows: int, columns: int = 100_000, like_words: bool = False
) -> tuple[Any, np.ndarray]:
    """About 50 entries a row, and labels from a logistic model."""
    from scipy.sparse import csr_array

    random = np.random.default_rng(0)
    lengths = random.lognormal(3.6, 0.8, rows).astype(int) if like_words else np.full(rows, 50)
    places = random.random(lengths.sum())
    places = columns**places - 1 if like_words else columns * places
    entries = (
        random.random(len(places)),
        places.astype(np.int32),
        np.append(0, lengths.cumsum()).astype(np.int32),
    )
    X = csr_array(entries, (rows, columns))
    X.sum_duplicates()
    return X, (X @ random.normal(size=columns) / 2 + random.logistic(size=rows) > 0).astype(int)
