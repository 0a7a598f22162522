"""Run the benchmarks, and print a Markdown table for each."""

import argparse
import os
import statistics
import subprocess
import sys
from importlib.metadata import version

from benchmarks import (
    classifiers,
    curves,
    harness,
    linear,
    networks,
    regression,
    selection,
    sparse,
    unsupervised,
)

CASES = {
    case.__name__: case
    for module in (
        linear,
        networks,
        sparse,
        regression,
        curves,
        selection,
        classifiers,
        unsupervised,
    )
    for case in module.CASES
}


def import_seconds() -> float:
    script = "import time; t = time.perf_counter(); import jax; print(time.perf_counter() - t)"
    return statistics.median(
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(CASES))
    parser.add_argument("--only", nargs="+", metavar="LIBRARY", help="such as jaxml or glum")
    parser.add_argument("--time-limit", type=float, default=90, help="seconds for one fit")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    print(
        f"{os.cpu_count()} cores, jax {version('jax')}, scikit-learn {version('scikit-learn')}; "
        f"`import jax` takes {import_seconds():.2f} s"
    )
    for name in options.cases or CASES:
        race = CASES[name]()
        if options.only:
            chosen = [c for c in race.contenders if c.library.startswith(tuple(options.only))]
            race = harness.Race(race.data, chosen, race.judge, race.goal)
        results = harness.run(race, options.time_limit)
        print(f"\n### `{name}`: {CASES[name].__doc__}\n\n{harness.table(results)}", flush=True)


if __name__ == "__main__":
    main()
