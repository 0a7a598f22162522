"""A progress bar for long fits, where a person is watching."""

import sys
from typing import Any

from tqdm.auto import tqdm

_QUIET_SECONDS = 2.0


def progress_bar(progress: bool | None, total: int | None) -> Any:
    """A bar, or None. By default, at a terminal or in a notebook, once a fit proves long."""
    if progress is None and not _is_watched():
        return None
    if progress is not None and not progress:
        return None
    delay = 0 if progress else _QUIET_SECONDS
    unit = " steps" if total is None else " epochs"
    return tqdm(total=total, desc="fit", unit=unit, delay=delay, leave=False, miniters=0)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
