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
from dataclasses import dataclass, replace
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any

import numpy as np

Data = tuple[Any, ...]
_SET_UP_SECONDS = 15  # for imports, loading and compiling
_LONG_SECONDS = 60  # a fit that takes longer is timed only once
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
    """The best result of each library. A fit is cut off at `time_limit` seconds, or once it is
    clearly slower than another of its library's."""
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


def fresh_process() -> Pool:
    return multiprocessing.get_context("spawn").Pool(1)


def _search(race: Race, contender: Contender, path: Path, time_limit: float) -> Result:
    tried: Attempts = []
    results = []
    with fresh_process() as process:
        while (setting := contender.next_setting(tried)) is not None:
            job = process.apply_async(_measure, (contender, setting, path, 0.25))
            try:
                answer, _, warm, _ = job.get(time_limit + _SET_UP_SECONDS)
            except multiprocessing.TimeoutError:
                results.append(Result(contender, setting, np.inf, False, time_limit))
                break
            error = race.judge(answer)
            results.append(Result(contender, setting, error, error <= race.goal, warm))
            tried.append((setting, error / race.goal))
            if error <= race.goal or warm > time_limit:
                break
    # One that stalls is credited with the quickest run that came near its best.
    least = min(result.error for result in results)
    least = race.goal if least <= race.goal else 1.1 * least
    return next(result for result in results if result.error <= least)


def _time(result: Result, path: Path) -> Result:
    if np.isinf(result.error) or result.warm > _LONG_SECONDS:
        return result
    with fresh_process() as process:
        _, first, warm, megabytes = process.apply(
            _measure, (result.contender, result.setting, path, 4)
        )
    return replace(result, first=first, warm=warm, megabytes=megabytes)


def _measure(
    contender: Contender, setting: Any, path: Path, seconds: float
) -> tuple[Any, float, float, float]:
    """The answer, the first call, the median of `seconds` of warm calls, and the peak memory added.

    A first call over 20 times as long as that stands for the warm ones too.
    """
    warnings.simplefilter("ignore")
    fit = contender.prepare(setting)
    with path.open("rb") as file:
        data = pickle.load(file)

    def timed() -> tuple[Any, float]:
        began = time.perf_counter()
        return fit(*data), time.perf_counter() - began

    before = memory("VmRSS")
    (answer, first), megabytes, warm = timed(), memory("VmHWM") - before, []
    while sum(warm) < seconds and first < 20 * seconds:
        warm.append(timed()[1])
    return answer, first, statistics.median(warm or [first]), megabytes


def memory(field: str) -> float:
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
    if np.isnan(seconds):
        return ""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
