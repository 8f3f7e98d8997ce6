"""Writing a withheld copy, and checking it against its original: the audit, and the registered numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from ...ledger.log import disk
from ...ledger.log.stubs import closed, closing_event
from ...ledger.log.verify import verify
from ...ledger.study.code import StudyCode
from ...ledger.study.files import fingerprints
from ...schemas.errors import CheckFailed, InputError, StudyLedgerError
from ...schemas.wording import counted, listed
from ..analysis import Examination, examine
from ..auditor.checks import audit
from ..auditor.findings import Audit, Deviation
from ..results import Result
from . import choice as choosing
from .choice import Choice
from .masks import Field, Masks
from .passages import is_distinctive
from .public import PublicTexts
from .source import Source


@dataclass(frozen=True)
class WithholdingRequest:
    """What the publisher asks to withhold."""

    units: Sequence[str] = ()
    all_text: bool = False
    reason: str = ""
    allow_unsalted: bool = False

    def __bool__(self) -> bool:
        return self.all_text or bool(self.units)


@dataclass(frozen=True)
class WithheldCopy:
    code: StudyCode | None
    """The study without its withheld files, if it can be loaded so."""
    passages: set[str]
    """What must be found nowhere in the package."""
    remarks: list[str]


def write_copy(path: Path, original: Examination, wish: WithholdingRequest, target: Path) -> WithheldCopy:
    if closing_event(path):
        raise InputError(f"{path} is a withheld copy already. Withhold from the original ledger.")
    source, code = Source(path, verify(path, until=original.audit.events).require().end), original.code
    public = PublicTexts(
        source, [code.files[code.main].decode(errors="replace")] if code and code.files else []
    )
    named = choosing.named(source, wish.units)
    copy = _Copy(source, public, choosing.everything(source) if wish.all_text else named, wish, target)
    if not wish.all_text:
        choosing.refuse_quoted_cells(source, copy.choice, wish.reason)
    copy.write()
    # A unit that no longer executes as it was logged depends on withheld text, in whatever form it got it.
    known = _violations(original.audit)
    while True:
        code = _without_files(original.code, copy.choice.files)
        found = _violations(audit(target, study=code))
        if not (failures := found - known):
            break
        if not copy.withhold_more({failure.events[0] for failure in failures if failure.events}):
            problem = min(failure.text for failure in failures)
            raise InputError(f"Nothing was published, because the copy fails its audit: {problem}")
    if hidden := known - found:
        kinds = listed(sorted({violation.kind for violation in hidden}))
        raise CheckFailed(f"Nothing was published, because withholding would hide a violation ({kinds}).")
    lacking = _lacking_results(target, code, original.result) if original.result else None
    if lacking != set():
        copy.analysable = lacking is not None
        # The name of a part of a result may itself be a withheld text.
        copy.lacking = sorted(
            {".".join(takewhile(public.is_label, field[:2])) or "some" for field in lacking or ()}
        )
        copy.write()
    return WithheldCopy(code, copy.choice.passages, list(_remarks(source, public, copy.choice, wish)))


def _remarks(source: Source, public: PublicTexts, choice: Choice, wish: WithholdingRequest) -> Iterator[str]:
    further = [
        name for name in (*source.parents, *choice.steps) if name in choice.units or name in choice.steps
    ]
    further = [
        name if isinstance(name, str) else f"event {name}" for name in further if name not in wish.units
    ]
    if further and not choice.everything:
        yield (
            "These are withheld too, because they use the same item or depend on its text: "
            f"{listed(further)}."
        )
    if choice.files:
        yield f"These files are withheld: {listed(sorted(source.file_names[file] for file in choice.files))}."
    if staying := sorted(public.by_the_authors(choice.own_cells)):
        yield (
            "These words of a withheld item will stay, because the plan, the code or the name of a unit "
            f"has them: {listed([repr(passage) for passage in staying])}."
        )
    if shared := sorted(filter(is_distinctive, choice.shared), key=lambda passage: (-len(passage), passage)):
        yield (
            f"{counted(len(shared), 'passage')} of the withheld text will stay, because other "
            "units or items have "
            f"the same words by themselves. The longest is {shared[0]!r}."
        )


def _without_files(code: StudyCode | None, withheld: set[str]) -> StudyCode | None:
    if code is None or not withheld:
        return code
    kept = {
        name: code.files[name] for name, sha256 in fingerprints(code.files).items() if sha256 not in withheld
    }
    with suppress(InputError):
        if (reduced := StudyCode.apart(code.path, kept)).study:
            return reduced
    return None


class _Copy:
    def __init__(
        self, source: Source, public: PublicTexts, choice: Choice, wish: WithholdingRequest, target: Path
    ) -> None:
        self.choice, self.analysable = choice, True
        self._source, self._public, self._wish, self._target = source, public, wish, target
        self.lacking: list[str] = []
        self._executable = True
        self._follow()

    def withhold_more(self, seqs: set[int]) -> bool:
        """Withhold these events' units too, or else give up executing the study. False if neither helps."""
        size = self.choice.size
        for line in self._source:
            if line.event.seq in seqs and line.is_step:
                self.choice.add(line)
        if self.choice.size > size:
            self._follow()
        elif self._executable:
            self._executable = False
        else:
            return False
        self.write()
        return True

    def write(self) -> None:
        masks = Masks(self._source, self._public, self.choice)
        self._target.unlink(missing_ok=True)
        disk.publish(self._target, closed(masks.lines(), self._source.end, lambda: self._about(masks)))

    def _about(self, masks: Masks) -> dict[str, Any]:
        """The data of the closing event, once all the other lines are written."""
        choice = self.choice
        if not masks.stubs:
            raise InputError(f"{self._source.path} holds no text that this would withhold.")
        unsalted = bool(masks.unsalted or choice.files)
        if unsalted and not self._wish.allow_unsalted:
            raise InputError(
                _needs_consent([self._source.file_names.get(file, file) for file in choice.files])
            )
        return {
            "reason": self._wish.reason,
            "all_text": choice.everything,
            "units": []
            if choice.everything
            else [unit for unit in self._source.parents if unit in choice.units],
            "salted": not unsalted,
            "executable": self._executable and not (choice.everything or choice.files),
            "analysable": self.analysable,
            "lacking_results": self.lacking,
        }

    def _follow(self) -> None:
        choosing.follow(self._source, self._public, self.choice)


def _needs_consent(files: list[str]) -> str:
    what = (
        f"The registered file {listed(sorted(files))} holds withheld text, and the registration "
        "has its bare hash."
        if files
        else "A stub keeps its line's hash, and some of these lines have no salt, as in a ledger of 0.1.0."
    )
    return (
        f"{what} So whoever guesses the text could confirm the guess. If you accept that, add "
        "--allow-unsalted."
    )


def _violations(found: Audit) -> set[Deviation]:
    return {deviation for deviation in found.deviations if not deviation.allowed}


def _lacking_results(copy: Path, study: StudyCode | None, original: Result) -> set[Field] | None:
    """The parts of the result that the copy does not give. None if it gives another verdict or number."""
    try:
        with examine(copy, study=study) as examined:
            result = examined.result
    except StudyLedgerError:
        return None
    if result is None or result.headline() != original.headline():
        return None
    ours, theirs = (Counter(_numbers(each.model_dump(mode="json"), ())) for each in (result, original))
    fields = {field for field, _ in ours}
    lacking = {field for field, _ in theirs - ours}
    return None if ours - theirs or lacking & fields else lacking


def _numbers(value: Any, field: Field) -> Iterator[tuple[Field, str]]:
    """Each number with its field. The order of rows is ignored: it may follow that of withheld texts."""
    if isinstance(value, dict):
        for name, item in cast("dict[str, Any]", value).items():
            yield from _numbers(item, (*field, name))
    elif isinstance(value, list):
        for item in cast("list[Any]", value):
            yield from _numbers(item, field)
    elif isinstance(value, int | float):
        yield field, f"{round(value, 12) + 0:.8g}" if isinstance(value, float) else str(value)
