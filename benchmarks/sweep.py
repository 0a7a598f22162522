"""Every estimator and function beside its peers, on a small and a large input.

All get the same settings, and otherwise their defaults. Each row has a process of its own, in which
the libraries are already imported. Arguments pick rows by name.
"""

import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from benchmarks import sweep_estimators, sweep_functions, sweep_plots
from benchmarks.sweep_estimators import Job

CASES = sweep_estimators.CASES | sweep_functions.CASES | sweep_plots.CASES
SMALL = 700, 12


def timed(job: Job) -> tuple[Any, float, float]:
    """The result, the first call, and the median of three or more warm ones, or of 2 s of them."""
    time.sleep(0.2)  # until the last contender's threads are idle
    times: list[float] = []
    while sum(times[1:]) < (2 if len(times) < 4 else 0.5):
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return result, times[0], float(np.median(times[1:]))


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def row(name: str) -> str:
    warnings.simplefilter("ignore")
    jobs, large = CASES[name]
    cells = [f"`{name}`"]
    for shape in (SMALL, large):
        ours, peers = jobs(*shape)
        score, first, warm = timed(ours)
        theirs = {peer: timed(job) for peer, job in peers.items()}
        peer = min(theirs, key=lambda peer: theirs[peer][2], default="")
        ratio = peer and f"{theirs[peer][2] / warm:.2f}"
        cells += [f"{shape[0]:,} × {shape[1]}"] * (shape == large)
        cells += [_seconds(first), _seconds(warm), ratio]
    scores = score, theirs[peer][0] if peer else None
    found = ", ".join(f"{one:.3g}" for one in scores if isinstance(one, float | np.floating))
    return "| " + " | ".join([*cells, peer, found]) + " |"


def main() -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([sweep_plots.__name__])
    print("| Name | Small: first | warm | ratio | Large | first | warm | ratio | Peer | Scores |")
    print("|---|--:|--:|--:|---|--:|--:|--:|---|---|")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for line in pool.map(row, sys.argv[1:] or CASES):
            print(line, flush=True)


if __name__ == "__main__":
    main()
