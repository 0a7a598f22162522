"""Keeps LAPACK's threads off the cores that XLA is using.

XLA factorises through SciPy's OpenBLAS, whose threads then spin for a tenth of a second while
they wait for more. On two cores that made a fit a third slower.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401 (loads the library to be limited)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, so of overlapping fits the last to end restores it."""
    with _lock:
        _limits.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
