"""Freeze a battery by the registered rule, and write the plan that pins it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....schemas.contagion.plan import ContagionPlan, Matching, bare_id
from ....schemas.errors import InputError
from ....schemas.events import Question
from ....schemas.plan import MAX_QUESTIONS, Battery
from ...study.battery import fingerprint, write_battery
from ...study.plans import write_plan
from .sources import USUAL_LAYOUT, Layout, read_ids, read_items

DEMO_QUESTIONS = Path(__file__).with_name("demo_questions.csv")
_REGISTERED_POOL = 1200


@dataclass(frozen=True)
class Selection:
    questions: list[Question]
    excluded: int
    """Entries passed over because an earlier run had them."""
    repeated: int
    """Entries passed over because their id had come before."""
    warnings: list[str]
    matching: Matching


@dataclass(frozen=True)
class Frozen:
    battery: Path
    sha256: str
    selection: Selection


def select(
    source: Path,
    n: int = 60,
    exclude: Sequence[Path] = (),
    layout: Layout = USUAL_LAYOUT,
    matching: Matching | None = None,
) -> Selection:
    """The first n entries, in the file's order, whose id is in none of the `exclude` files.

    Unless `matching` names a rule, TriviaQA's own files get TriviaQA's, and any other gets "symbols".
    """
    if not 1 <= n <= MAX_QUESTIONS:
        raise InputError(f"A battery holds from 1 to {MAX_QUESTIONS:,} questions, not {n}. Change --n.")
    earlier = {path: set(map(bare_id, read_ids(path))) for path in exclude}
    used = set[str]().union(*earlier.values())
    seen: set[str] = set()
    chosen: dict[str, Question] = {}
    warnings: list[str] = []
    piped: list[str] = []
    excluded = repeated = 0
    for item in read_items(source, layout):
        matching = matching or item.matching()
        if (name := bare_id(item.task_id())) in seen:
            repeated += 1
            if name in chosen and item.text() != chosen[name].question:
                warnings.append(
                    f"{item.where}: the id {name} comes again with another question. The first counts."
                )
        elif name in used:
            excluded += 1
        else:
            chosen[name] = item.question(matching)
            if "|" in chosen[name].answer:
                piped.append(item.where)
        seen.add(name)
        if len(chosen) == n:
            break
    else:
        raise InputError(
            f"{source} has {len(chosen)} questions to choose from, after {excluded} excluded and {repeated} "
            f"repeated, and {n} are wanted. Lower --n, or add questions."
        )
    warnings += [
        f"{path} excluded no question. Check its ids." for path, ids in earlier.items() if not ids & seen
    ]
    if piped:
        warnings.append(
            f"{piped[0]}: an answer with | in it is kept whole ({len(piped)} in all). "
            "If these are alternatives, move them to a column named aliases."
        )
    if (read := n + excluded + repeated) > _REGISTERED_POOL and matching == "triviaqa":
        warnings.append(
            f"The choice ran to entry {read:,}. The registered study drew on the first {_REGISTERED_POOL:,}."
        )
    return Selection(list(chosen.values()), excluded, repeated, warnings, matching)


def init_contagion(
    plan_path: Path,
    questions: Path,
    n: int = 60,
    exclude: Sequence[Path] = (),
    layout: Layout = USUAL_LAYOUT,
    matching: Matching | None = None,
    model: Mapping[str, Any] | None = None,
) -> Frozen:
    """Write a plan with the registered values, and its battery beside it. Nothing is overwritten."""
    battery_path = plan_path.with_name(f"{plan_path.stem}.battery.jsonl")
    for path in (plan_path, battery_path):
        if path.exists():
            raise InputError(f"{path} exists already. Choose another name for the plan, or remove it.")
    selection = select(questions, n, exclude, layout, matching)
    sha256 = fingerprint(selection.questions)
    battery = Battery(file=battery_path.name, n=n, sha256=sha256)
    plan = ContagionPlan.model_validate(
        {"battery": battery, "matching": selection.matching, "model": model or {}}
    )
    heading = (
        "The contagion study, with its registered values. Once a run has registered this plan, only "
        "operational values can change.\n"
        f"The battery is the first {n} distinct questions of {questions.name!r} that no earlier run had "
        f"({selection.excluded} were excluded)."
    )
    write_battery(battery_path, selection.questions)
    try:
        write_plan(plan_path, plan, heading)
    except BaseException:
        battery_path.unlink()
        raise
    return Frozen(battery_path, sha256, selection)
