"""Times jaxml and each peer on the same J, to the same accuracy, from NumPy in to NumPy out.

Each contender gets the cheapest of its settings that reaches the accuracy, as a judge outside all
of them measures it. That setting is then timed in a fresh process. Of a library's contenders, the
fastest stands for it.
"""

import importlib.util
import multiprocessing
import pickle
import re
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

Data = tuple[Any, ...]
Attempts = list[tuple[Any, float]]  # each setting tried, with its error over the goal


def defaults(tried: Attempts) -> Any:
    return None if tried else "defaults"


def tolerances(tried: Attempts) -> float | None:
    """Tighten by what is missing, as a gap goes with the square of a gradient. Stop at a stall."""
    if not tried:
        return 1e-1
    tol, excess = tried[-1]
    has_stalled = len(tried) > 3 and tol < 1e-5 and excess > 0.9 * tried[-3][1]
    return None if has_stalled else float(f"{tol * np.clip(0.9 / excess**0.5, 0.1, 0.7):.2g}")


def epochs(tried: Attempts) -> int | None:
    return len(tried) + 1 if len(tried) < 20 else None


@dataclass(frozen=True)
class Contender:
    library: str
    method: str
    #: Imports what it needs, and turns a setting into `fit(*data)`. It must pickle.
    prepare: Callable[[Any], Callable[..., Any]]
    next_setting: Callable[[Attempts], Any] = defaults
    #: The module without which it is left out.
    requires: str = "jaxml"


@dataclass(frozen=True)
class Race:
    data: Data
    contenders: Sequence[Contender]
    #: The error of what a contender's `fit` returns.
    judge: Callable[[Any], float]
    goal: float = 1e-6


@dataclass(frozen=True)
class Result:
    contender: Contender
    setting: Any
    error: float
    reached: bool
    warm: float
    first: float = np.nan
    megabytes: float = np.nan


def run(race: Race, time_limit: float) -> list[Result]:
    """The best result of each library. No setting is tried after one that took `time_limit`."""
    best: dict[str, Result] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.pickle")
        path.write_bytes(pickle.dumps(race.data, protocol=5))
        for contender in race.contenders:
            if importlib.util.find_spec(contender.requires) is None:
                continue
            rival = best.get(contender.library)
            limit = rival.warm if rival and rival.reached else time_limit
            result = _search(race, contender, path, limit)
            best[contender.library] = min(result, rival or result, key=_rank)
        return [_time(result, path) for result in best.values()]


def _rank(result: Result) -> tuple[bool, float]:
    return not result.reached, result.warm if result.reached else result.error


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _search(race: Race, contender: Contender, path: Path, time_limit: float) -> Result:
    tried: Attempts = []
    results = []
    with _process() as process:
        while (setting := contender.next_setting(tried)) is not None:
            answer, _, warm, _ = process.submit(_measure, contender, setting, path, 1).result()
            error = race.judge(answer)
            results.append(Result(contender, setting, error, error <= race.goal, warm))
            tried.append((setting, error / race.goal))
            if error <= race.goal or warm > time_limit:
                break
    # One that stalls is credited with the quickest run that came near its best.
    least = max(min(result.error for result in results) * 1.1, race.goal)
    return next(result for result in results if result.error <= least)


def _time(result: Result, path: Path) -> Result:
    with _process() as process:
        job = process.submit(_measure, result.contender, result.setting, path, 30)
        _, first, warm, megabytes = job.result()
    return replace(result, first=first, warm=warm, megabytes=megabytes)


def _measure(
    contender: Contender, setting: Any, path: Path, patience: float
) -> tuple[Any, float, float, float]:
    """The answer, the first call, the median of the warm calls, and the peak memory added.

    A call longer than `patience` seconds is not repeated.
    """
    warnings.simplefilter("ignore")
    fit = contender.prepare(setting)
    with path.open("rb") as file:
        data = pickle.load(file)
    before, times = _memory("VmRSS"), []
    while len(times) < 2 or (len(times) < 200 and sum(times[1:]) < patience / 4):
        began = time.perf_counter()
        answer = fit(*data)
        times.append(time.perf_counter() - began)
        if len(times) == 1:
            megabytes = _memory("VmHWM") - before
        if times[-1] > 3 * patience:
            break
    return answer, times[0], statistics.median(times[1:] or times), megabytes


def _memory(field: str) -> float:
    """Megabytes, on Linux."""
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else np.nan


def table(results: list[Result]) -> str:
    """Markdown. Ratios are against the first row's warm call."""
    lines = [
        "| Library | Method | Setting | Error | First call | Warm | Ratio | Peak MB |",
        "|---|---|---|--:|--:|--:|--:|--:|",
    ]
    for result in results:
        cells = (
            result.contender.library,
            result.contender.method,
            result.setting,
            f"{result.error:.2g}" + ("" if result.reached else " (missed)"),
            _seconds(result.first),
            _seconds(result.warm),
            f"{result.warm / results[0].warm:.2f}",
            f"{result.megabytes:.0f}",
        )
        lines.append("| " + " | ".join(map(str, cells)) + " |")
    return "\n".join(lines)


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
