"""Executing a study again on several cores, each of which takes a share of the units.

A share executes all that is outside any unit, every unit that holds others or has not ended, and its part
of the rest. The other units give it their logged results, as in a resume.

Shares can only confirm. If one finds anything wrong, or two disagree, the study is executed in one piece.
So the findings and their order never depend on the number of cores.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from ...ledger.steps.history import History
from ...ledger.steps.reexecution import Reexecution
from .forks import cores_for, end_unless_called_again, forked

PATIENCE_SECONDS = 60
"""A share that spends longer than this on one unit is given up."""

Repeats = Callable[[str], bool]


def in_shares(execute: Callable[[Repeats], Reexecution], history: History, repeats: Repeats) -> Reexecution:
    """What `execute(repeats)` gives."""
    state = history.state
    innermost = [unit for unit in state.units if unit not in state.outer_units]
    shares = min(cores_for(history.end.seq), len(innermost))
    if shares < 2 or not history.has_steps_apart():
        return execute(repeats)
    share_of = {unit: position % shares for position, unit in enumerate(innermost)}

    def execute_share(share: int) -> Reexecution:
        def is_own(unit: str) -> bool:
            end_unless_called_again(PATIENCE_SECONDS)
            return share_of.get(unit, share) == share and repeats(unit)

        end_unless_called_again(PATIENCE_SECONDS)
        history.reopen()
        return execute(is_own)

    with ExitStack() as stack:
        waits = [stack.enter_context(forked(partial(execute_share, share))) for share in range(shares)]
        first = waits[0]()
        if first and not first.mismatch and all(wait() == first for wait in waits[1:]):
            return first
    return execute(repeats)
