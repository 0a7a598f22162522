"""Where to cut a column of numbers: where another column's categories change, then at quartiles."""

import heapq
import math

import numpy as np
from scipy.special import xlogy

_MOST_TRIED = 2048
_MOST_CLASSES = 16
_AS_GOOD = 3.0  # in log-likelihood: about a 95% interval for the place of a change


def thresholds(values: np.ndarray, targets: list[np.ndarray], most: int, least: int) -> list[float]:
    """Up to `most`, in order. Each is the roundest number that does about as well as the best.

    >>> age = np.arange(18.0, 70, 0.37)
    >>> thresholds(age, [(age < 30).astype(int)], most=1, least=5)
    [30.0]
    """
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values = values[order]
    codes = [_commonest(target[order]) for target in targets]
    cuts: dict[int, float] = {}
    spans = [(0.0, 0, len(values), 0.0)]
    while spans and len(cuts) < most:
        loss, start, stop, cut = heapq.heappop(spans)
        parts = [(start, stop)]
        if loss:
            cuts[place := int(np.searchsorted(values, cut))] = cut
            parts = [(start, place), (place, stop)]
        for start, stop in parts:
            if found := _best_cut(values[start:stop], [own[start:stop] for own in codes], least):
                heapq.heappush(spans, (-found[0], start, stop, found[1]))
    count = len(values)
    for share in (0.5, 0.25, 0.75):
        place = int(share * count)
        if len(cuts) < most and count and all(abs(place - other) > count / 10 for other in cuts):
            low, high = values[max(place - 1 - count // 50, 0)], values[place + count // 50]
            if low == high:  # a run of equal values: cut at its end, or else before it
                place = int(np.searchsorted(values, low, "right" if low < values[-1] else "left"))
                low, high = values[max(place - 1, 0)], values[place]
            if low < high:
                cuts.setdefault(int(np.searchsorted(values, cut := _roundest(low, high))), cut)
    return sorted(cuts.values())


def _commonest(codes: np.ndarray) -> np.ndarray:
    """Renumbered from 0, with all but the commonest as one."""
    ranks = np.argsort(-np.bincount(codes + 1), kind="stable").argsort()
    return np.minimum(ranks, _MOST_CLASSES - 1)[codes + 1]


def _best_cut(
    values: np.ndarray, targets: list[np.ndarray], least: int
) -> tuple[float, float] | None:
    """The gain in log-likelihood beyond what Schwarz's criterion charges, and the cut."""
    places = np.flatnonzero(values[1:] > values[:-1]) + 1
    if not (len(places) and targets) or len(values) <= least:
        return None
    coarse = places[:: -(-len(places) // _MOST_TRIED)]
    gains = np.array([_gains(target, coarse) for target in targets])
    if gains.max() <= 0:
        return None
    fine = _gains(targets[gains.max(1).argmax()], places)
    good = places[fine >= fine.max() - _AS_GOOD]
    cut = _roundest(values[good[0] - 1], values[good[-1]])
    if fine[np.searchsorted(places, np.searchsorted(values, cut))] < fine.max() - 2 * _AS_GOOD:
        best = places[fine.argmax()]  # the good places are two changes apart
        near = good[np.abs(good - best) <= len(good)]
        cut = _roundest(values[near[0] - 1], values[near[-1]])
    return fine.max(), cut


def _gains(codes: np.ndarray, places: np.ndarray) -> np.ndarray:
    classes, count = codes.max() + 1, len(codes)
    runs = np.repeat(np.arange(len(places) + 1), np.diff(places, prepend=0, append=count))
    counts = np.bincount(runs * classes + codes, minlength=(len(places) + 1) * classes)
    below = counts.reshape(-1, classes).cumsum(0)

    def fit(counts: np.ndarray) -> np.ndarray:
        return xlogy(counts, counts / counts.sum(-1, keepdims=True)).sum(-1)

    charge = (np.count_nonzero(below[-1]) + 1) / 2 * math.log(count)
    return fit(below[:-1]) + fit(below[-1] - below[:-1]) - fit(below[-1]) - charge


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`."""
    low, high = float(low), float(high)
    largest = math.ceil(math.log10(max(abs(low), abs(high))))
    for power in range(largest + 1, largest - 17, -1):
        for step in (10.0**power, 10.0**power / 2):
            middle = round((low + high) / 2 / step)
            for multiple in (middle, middle + 1):
                if low < (cut := round(multiple * step, 1 - power)) <= high:
                    return cut + 0.0
    return high
