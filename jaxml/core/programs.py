"""`jit` at full precision, with a limit on the compiled programs that stay alive.

Each new lambda or number of rows is a new program, with hundreds of memory mappings. Linux allows a
process 65,530, and XLA crashes when they run out. So past the limit, all programs are dropped.
JAX also keeps a trace of each of its own functions for each shape, for good. Only `clear_caches`
frees those, and it drops the user's programs too, so that is done rarely.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax

from jaxml.core.precision import full_products

_LIMIT = 40  # in programs as large as a solver's
_SMALL = 0.15
_DROPS_A_CLEARING = 5


class Program:
    _all: ClassVar[list["Program"]] = []
    _load: ClassVar[float] = 0
    _drops: ClassVar[int] = 0

    def __init__(self, function: Callable[..., Any], size: float = 1, **options: Any) -> None:
        @functools.wraps(function)
        def counted(*args: Any, **static: Any) -> Any:
            Program._load += size
            with full_products():
                return function(*args, **static)

        self._jitted: Any = jax.jit(counted, **options)
        self._all.append(self)

    def __call__(self, *args: Any, **static: Any) -> Any:
        return self._within_limit()(*args, **static)

    def compile(self, *args: Any, **static: Any) -> Any:
        return self._within_limit().lower(*args, **static).compile()

    def _within_limit(self) -> Any:
        if Program._load > _LIMIT:
            Program._load, Program._drops = 0, (Program._drops + 1) % _DROPS_A_CLEARING
            for program in self._all:
                program._jitted.clear_cache()
            if not Program._drops:
                jax.clear_caches()
        return self._jitted


def small_program(**options: Any) -> Callable[[Callable[..., Any]], Program]:
    return functools.partial(Program, size=_SMALL, **options)
