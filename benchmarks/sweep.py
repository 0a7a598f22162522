"""Every estimator and function beside a peer, on a small and a large input, in one process.

Both get the same settings, and otherwise their defaults. Arguments pick rows by name.
A row that meets jaxml's limit on compiled programs compiles again when warm: run it alone.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import sweep_estimators, sweep_functions

SMALL = 700, 12


def timed(job: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the first call, and the median of a quarter of a second of warm calls."""
    times: list[float] = []
    while sum(times[1:]) < 0.25:
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return result, times[0], float(np.median(times[1:]))


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def main() -> None:
    warnings.simplefilter("ignore")
    cases = sweep_estimators.CASES | sweep_functions.CASES
    print("| Name | Peer | Small: first | ratio | Large | first | warm | ratio | Scores |")
    print("|---|---|--:|--:|---|--:|--:|--:|---|")
    for name in sys.argv[1:] or cases:
        jobs, peer, large = cases[name]
        cells = [f"`{name}`", peer]
        for shape in (SMALL, large):
            ours, theirs = jobs(*shape)
            score, first, warm = timed(ours)
            other, _, slower = timed(theirs) if theirs else (None, 0, None)
            ratio = "" if slower is None else f"{slower / warm:.2f}"
            size = [f"{shape[0]:,} × {shape[1]}", _seconds(first), _seconds(warm)]
            cells += [_seconds(first), ratio] if shape == SMALL else [*size, ratio]
        scores = [f"{one:.3g}" for one in (score, other) if isinstance(one, float | np.floating)]
        print("| " + " | ".join([*cells, ", ".join(scores)]) + " |", flush=True)


if __name__ == "__main__":
    main()
