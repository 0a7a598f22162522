"""The sets of items that enough rows hold, by size, with the rows of each item as bits.

As in Zaki's (2000) Eclat, a set is extended by the last items of its later siblings. Its bits are
formed when needed and never kept, so that memory goes with the number of sets.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.memory import TooLarge, require_room
from jaxml.core.storage.base import slices
from jaxml.methods.rules.items import Items

_CHUNK_WORDS = 2**16
_CHUNK_CANDIDATES = 2**18


class Level(NamedTuple):
    """All frequent sets of one size, in lexicographic order."""

    #: (set, place)
    sets: np.ndarray
    counts: np.ndarray


def least_count(share: float, total: int) -> int:
    """The fewest rows with count / total ≥ share. share · total may be a hair too large."""
    near = math.ceil(share * total)
    return next(count for count in range(max(near - 1, 1), near + 2) if count / total >= share)


def frequent_sets(items: Items, least: int, longest: float, limit: int) -> list[Level]:
    counts = np.diff(items.holders.indptr)
    common = np.flatnonzero(counts >= least)
    common = common[np.argsort(counts[common], kind="stable")]  # rare first, for few candidates
    holders, kinds = items.holders[common], items.kinds[common]
    bits = _as_bits(holders)
    _refuse_past(limit, _surely_frequent(bits, kinds, least, longest), least)
    levels = [Level(np.arange(len(common), dtype=np.int32)[:, None], counts[common])]
    while len(levels[-1].sets) > 1 and len(levels) < longest:
        found = [Level(np.zeros((0, len(levels) + 1), np.int32), counts[:0])]
        total = sum(len(level.sets) for level in levels)
        is_sparse = len(levels) == 1 and holders.nnz * 64 < bits.size * 16
        for sets, tallies in _pairs(holders) if is_sparse else _extensions(levels[-1].sets, bits):
            is_kept = (tallies >= least) & (kinds[sets[:, -1]] != kinds[sets[:, -2]])
            found.append(Level(sets[is_kept], tallies[is_kept]))
            _refuse_past(limit, total := total + len(found[-1].sets), least)
        levels.append(Level(*map(np.concatenate, zip(*found, strict=True))))
    return [Level(common[level.sets], level.counts) for level in levels]


def _as_bits(holders: Any) -> np.ndarray:
    count, words = holders.shape[0], -(-holders.shape[1] // 64)
    require_room(8 * count * words, f"{count:,} frequent items", "raise min_support")
    bits, entries = np.zeros((count, words), np.uint64), holders.tocoo()
    np.add.at(
        bits, (entries.row, entries.col // 64), np.uint64(1) << (entries.col % 64).astype(np.uint64)
    )
    return bits


def _ones(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(-1, dtype=np.uint32)


def _pairs(holders: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Where most pairs never meet, a sparse product is quicker than bits."""
    holders = holders.astype(np.int32)
    by_row = holders.T.tocsr()
    for part in slices(holders.shape[0], 2**23 // holders.shape[0]):
        met = (holders[part] @ by_row).sorted_indices().tocoo()
        pairs = np.column_stack([met.row + part.start, met.col]).astype(np.int32)
        yield pairs[pairs[:, 0] < pairs[:, 1]], met.data[pairs[:, 0] < pairs[:, 1]]


def _extensions(sets: np.ndarray, bits: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set with the last item of each later sibling, and the rows that hold it."""
    ends = np.append(np.flatnonzero((sets[1:, :-1] != sets[:-1, :-1]).any(1)) + 1, len(sets))
    later = np.repeat(ends, np.diff(ends, prepend=0)) - np.arange(len(sets)) - 1
    firsts = np.cumsum(later) - later
    for chunk in slices(later.sum(), _CHUNK_CANDIDATES):
        numbers = np.arange(chunk.start, min(chunk.stop, later.sum()))
        parents = np.searchsorted(firsts, numbers, "right") - 1
        added = sets[parents + 1 + numbers - firsts[parents], -1]
        tallies = np.empty(len(numbers), np.int64)
        for part in slices(len(numbers), _CHUNK_WORDS // bits.shape[1]):
            own, which = np.unique(parents[part], return_inverse=True)
            held = np.bitwise_and.reduce(bits[sets[own].T])[which]
            tallies[part] = _ones(np.bitwise_and(held, bits[added[part]], out=held))
        yield np.column_stack([sets[parents], added]), tallies


def _surely_frequent(bits: np.ndarray, kinds: np.ndarray, least: int, longest: float) -> int:
    """The subsets of one long frequent set, found greedily."""
    size, held = 0, ~np.uint64(0)
    while len(bits) and size < 64:
        tallies = _ones(bits & held)
        if tallies[best := tallies.argmax()] < least:
            break
        is_left = (tallies >= least) & (kinds != kinds[best])
        size, held, bits, kinds = size + 1, held & bits[best], bits[is_left], kinds[is_left]
    return sum(math.comb(size, part) for part in range(1, int(min(size, longest)) + 1))


def _refuse_past(limit: int, count: int, least: int) -> None:
    if count > limit:
        raise TooLarge(
            f"at least {count:,} sets of items occur in {least} or more rows, and max_itemsets is "
            f"{limit:,}: raise min_support, or lower max_antecedent"
        )
