"""`jit` for functions that see users' code, with a limit on the compiled programs that stay alive.

Each new lambda or number of rows is a new program, with hundreds of memory mappings. Linux allows a
process 65,530, and XLA crashes when they run out. So past the limit, all programs are dropped.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax

_LIMIT = 40  # in programs as large as a solver's
_SMALL = 0.15


class Program:
    _all: ClassVar[list["Program"]] = []
    _load: ClassVar[float] = 0

    def __init__(self, function: Callable[..., Any], size: float = 1, **options: Any) -> None:
        @functools.wraps(function)
        def counted(*args: Any, **static: Any) -> Any:
            Program._load += size
            return function(*args, **static)

        self._jitted: Any = jax.jit(counted, **options)
        self._all.append(self)

    def __call__(self, *args: Any, **static: Any) -> Any:
        return self._within_limit()(*args, **static)

    def compile(self, *args: Any, **static: Any) -> Any:
        return self._within_limit().lower(*args, **static).compile()

    def _within_limit(self) -> Any:
        if Program._load > _LIMIT:
            Program._load = 0
            for program in self._all:
                program._jitted.clear_cache()
        return self._jitted


def small_program(**options: Any) -> Callable[[Callable[..., Any]], Program]:
    return functools.partial(Program, size=_SMALL, **options)
