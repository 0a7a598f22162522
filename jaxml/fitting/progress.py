"""A progress bar for long fits, where a person is watching."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

_QUIET_SECONDS = 2.0
T = TypeVar("T")


def progress_bar(progress: bool | None, total: int | None, unit: str) -> Any:
    """A bar, or None. By default, at a terminal or in a notebook, once a fit proves long."""
    if not (_is_watched() if progress is None else progress):
        return None
    from tqdm.auto import tqdm  # slow to import

    delay = 0 if progress else _QUIET_SECONDS
    return tqdm(total=total, desc="fit", unit=f" {unit}", delay=delay, leave=False, miniters=0)


def tracked(items: Iterable[T], progress: bool | None, total: int) -> Iterator[T]:
    """The items, each of which stands for a fit, counted on a bar."""
    bar = progress_bar(progress, total, "fits")
    if bar is None:
        yield from items
        return
    with bar:
        for item in items:
            yield item
            bar.update()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
