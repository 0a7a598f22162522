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
# Trying Triton's kernels for each product is most of a first call, and at full precision none wins.
_COMPILER_OPTIONS = {"gpu": {"xla_gpu_enable_triton_gemm": False}}


class Program:
    """One that may be called within another says that it `nests`, and takes no compiler options."""

    _all: ClassVar[list["Program"]] = []
    _load: ClassVar[float] = 0
    _drops: ClassVar[int] = 0

    def __init__(
        self, function: Callable[..., Any], size: float = 1, nests: bool = False, **options: Any
    ) -> None:
        @functools.wraps(function)
        def counted(*args: Any, **static: Any) -> Any:
            Program._load += size
            with full_products():
                return function(*args, **static)

        self._function, self._nests, self._options = counted, nests, options
        self._all.append(self)

    @functools.cached_property
    def _jitted(self) -> Any:
        """Not before the first call, since asking for the platform starts it."""
        options = {} if self._nests else _COMPILER_OPTIONS.get(jax.default_backend(), {})
        options = options | self._options.get("compiler_options", {})
        return jax.jit(self._function, **self._options | {"compiler_options": options})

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
