"""Random assignment in balanced blocks, as a logged step."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from ...schemas.errors import InputError

if TYPE_CHECKING:
    from .run import Run

Unit = TypeVar("Unit", str, int)
Arm = TypeVar("Arm")

_UNITS_PER_EVENT = 1000


async def assign(
    run: "Run",
    key: str,
    units: Iterable[Unit],
    arms: Sequence[Arm],
    strata: Mapping[Unit, object] | None = None,
) -> dict[Unit, Arm]:
    """Give each unit an arm, and log that in `arms.assigned` events. An arm is any JSON value.

    The units of a stratum are taken in the order given, in blocks that hold each arm once, in a drawn
    order. So the arms of a stratum differ in size by at most one, and a unit keeps its arm when others
    are added after it.
    """
    if not arms:
        raise InputError(f"The assignment {key} has no arms.")
    assigned: dict[Unit, Arm] = {}
    sizes, blocks = Counter[str](), dict[str, list[Arm]]()
    for unit in units:
        if unit in assigned:
            raise InputError(f"The assignment {key} lists the unit {unit} twice.")
        stratum = str(strata[unit]) if strata else ""
        block, place = divmod(sizes[stratum], len(arms))
        if not place:
            blocks[stratum] = run.draw(f"{key}/{stratum}/{block}", arms, len(arms))
        assigned[unit] = blocks[stratum][place]
        sizes[stratum] += 1
    pairs = [(str(unit), arm) for unit, arm in assigned.items()]
    for part, start in enumerate(range(0, len(pairs), _UNITS_PER_EVENT)):
        await run.log("arms.assigned", f"{key}/{part}", arms=dict(pairs[start : start + _UNITS_PER_EVENT]))
    return assigned
