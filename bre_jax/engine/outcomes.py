"""How a run can end, and what is kept of it."""

import enum
from typing import Any, NamedTuple

from bre_jax.base.types import Answer, ArmCounts, Count, Flag, Scalar


class Status(enum.IntEnum):
    """How a run of `run_one` ended.

    `Outcome.status` holds one of these numbers. `Results.status` has their names in lower case.

    Attributes:
        RUNNING: 0. The run is under way. No finished run has this status.
        STOPPED: 1. Its stopping rule was satisfied, or it used up its budget or its items.
        CUT_OFF: 2. It wanted more than `max_pulls`, or made no pull for about 17 million ticks.
        FAILED: 3. Its numbers turned NaN or infinite, or the algorithm broke the protocol.

    Example:
        >>> import bre_jax as bre
        >>> bre.Status(2).name
        'CUT_OFF'
    """

    RUNNING = 0
    STOPPED = 1
    CUT_OFF = 2
    FAILED = 3


# The reasons why a run can fail. Until its outcome is worked out, a failed run's status is FAILED
# plus the index of its reason.
FAILURES = (
    "its state turned NaN or infinite",
    "it asked for an arm that does not exist, as it does if a score is NaN",
    "it asked for more pulls in one slot than request_size allows",
    "a reward was NaN or infinite",
    "the target's admits refused its answer, which must be distinct arm numbers of the right "
    "count, or be filled up with -1 if the target has sizes_vary",
)
NOT_FINITE, NO_SUCH_ARM, EXCESSIVE, BAD_REWARD, NO_ANSWER = (
    Status.FAILED.value + place for place in range(len(FAILURES))
)


class Outcome(NamedTuple):
    """The result of one run, as `run_one` returns it. It is a named tuple of JAX arrays.

    Attributes:
        status: how the run ended, as the number of a `Status`.
        pulls: how many pulls it made.
        arm_pulls: (N,) the pulls of each arm.
        answer: (K,) sorted arm numbers. A smaller set is padded with -1, and a failed run's answer
            is all -1.
        regret: how far the answer's true value falls short of the best; NaN if the run failed.
        correct: whether the answer is ε-good. A failed run's is not.

    Example:
        >>> import bre_jax as bre
        >>> problem = bre.gaussian_problem([0.0, 5.0])
        >>> outcome = bre.run_one(problem, bre.sequential_halving(budget=10), bre.run_key(0, 0))
        >>> outcome.arm_pulls.tolist(), bool(outcome.correct)
        ([5, 5], True)
    """

    status: Count
    pulls: Count
    arm_pulls: ArmCounts
    answer: Answer
    regret: Scalar
    correct: Flag


class Ending(NamedTuple):
    """An `Outcome` with two more fields, which `Results` needs.

    On a device the fields are JAX arrays. On the host they are NumPy arrays with a row for each
    run, and in a `Plan` they are only shapes.
    """

    status: Any
    pulls: Any
    arm_pulls: Any
    answer: Any
    regret: Any
    correct: Any
    figures: dict[str, Any]  # the algorithm's own numbers, by name
    failure: Any  # an index into FAILURES, or -1 if the run did not fail
