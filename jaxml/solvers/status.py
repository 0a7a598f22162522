"""How a solve ended."""

from enum import IntEnum


class Status(IntEnum):
    """The verdict. `CONVERGED` speaks of the gap J − J*, never of the size of the last step."""

    CONVERGED = 0
    PRECISION_LIMIT = 1
    MAX_STEPS = 2
    UNBOUNDED = 3
    NON_FINITE = 4
    STOPPED_EARLY = 5

    def __str__(self) -> str:
        return self.name

    @property
    def message(self) -> str:
        """What happened, and the remedy."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.CONVERGED: "J is within the tolerance of its minimum.",
    Status.PRECISION_LIMIT: (
        "No step lowers J in this precision, but the gap was not shown to be within the tolerance. "
        "Use float64, centre and scale the columns, or raise tol. "
        "A kink in J, or a start on a saddle, stops a solver in the same way."
    ),
    Status.MAX_STEPS: (
        "The steps ran out first. Raise max_steps (an estimator's max_iter), scale the columns, "
        "or try another solver."
    ),
    Status.UNBOUNDED: (
        "J has no finite optimum: it keeps falling as the parameters grow, as it does when classes "
        "can be separated. Add a penalty, such as penalties.L2(1.0)."
    ),
    Status.NON_FINITE: (
        "J or its gradient became NaN or infinite. Lower the learning rate, scale the columns, "
        "or write the loss in a form that does not overflow."
    ),
    Status.STOPPED_EARLY: "The validation loss stopped falling. These are its best parameters.",
}
