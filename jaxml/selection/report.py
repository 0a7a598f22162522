"""One warning for all the fits of a search that did not converge."""

import warnings
from collections.abc import Iterable
from typing import Any

from jaxml.fitting.fit import ConvergenceWarning


def warn_of_failures(outcomes: Iterable[tuple[Any, str]]) -> None:
    """Each `Outcome` or `Trial` comes with where it belongs."""
    pairs = list(outcomes)
    if failed := [(outcome.status, where) for outcome, where in pairs if outcome.has_failed]:
        cases = "; ".join(f"{status} at {where}" for status, where in failed[:3])
        message = (
            f"{len(failed)} of {len(pairs)} fits did not converge: {cases}"
            f"{'; and others' * (len(failed) > 3)}. {failed[0][0].message}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
