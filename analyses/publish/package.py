"""Writing a replication package. It is made beside its place, searched, and then given its name."""

import os
import re
import shlex
import shutil
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ...ledger.checkpoints.heads import checkpoint_of
from ...ledger.checkpoints.keys import read_signer, read_text
from ...ledger.checkpoints.notes import Signer
from ...ledger.log import disk
from ...ledger.log.reader import StrPath, read_lines
from ...ledger.log.stubs import closing_event
from ...ledger.log.verify import verify
from ...ledger.models.keys import known_keys
from ...ledger.study.code import StudyCode, StudySource, active, open_study
from ...ledger.study.files import write_files
from ...schemas.description import Description
from ...schemas.errors import CheckFailed, InputError
from ...schemas.wording import listed
from ..analysis import Examination, examine
from ..auditor.findings import Audit
from ..report.page import write_report
from . import leaks
from .check import STUDY, TABLES, study_files
from .checklist import checklist
from .document import Document
from .readme import FILES, readme
from .registration import RegistrationForm
from .tables import write_tables
from .withholding import WithholdingRequest, write_copy

_STOPS_PUBLICATION = ("checkpoint", "study_file")
_MOST_LISTED = 100
_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==[\w.!+-]+")


@dataclass(frozen=True)
class Published:
    status: int
    """Of the original ledger's audit."""
    command: str
    """What checks the package, from inside its folder."""
    remarks: Sequence[str]
    """What the publisher should look at before handing it over."""


def write_package(
    ledger: StrPath,
    out: StrPath,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
    key: StrPath | None = None,
    withhold: Sequence[str] = (),
    withhold_text: bool = False,
    reason: str = "",
    allow_unsalted: bool = False,
) -> Published:
    """Write the folder `out`, whole or not at all. `key` signs the checkpoints that are made for it."""
    path, target = Path(ledger), Path(out)
    wish = WithholdingRequest(withhold, withhold_text, reason.strip(), allow_unsalted)
    if (wish.reason or allow_unsalted) and not wish:
        raise InputError("Nothing is named to withhold. Add --withhold UNIT or --withhold-text.")
    if path.name.casefold() in ("readme.md", *FILES):
        raise InputError(f"A package has a {path.name} of its own. Give the ledger another name.")
    _require_vacant(target)
    signer, code = read_signer(key) if key else None, open_study(path, study, trust_code)
    with examine(path, study=code, checkpoints=checkpoints, public_keys=public_keys) as original:
        if stops := [each.text for each in original.audit.deviations if each.kind in _STOPS_PUBLICATION]:
            raise CheckFailed(f"Nothing was published. {stops[0]}")
        place = target.resolve()
        place.parent.mkdir(parents=True, exist_ok=True)
        (draft := place.with_name(f".studyledger-{os.urandom(8).hex()}.tmp")).mkdir()
        try:
            package = _Package(draft / path.name, signer)
            package.write(path, original, wish, checkpoints, public_keys)
            _require_vacant(target)
            draft.rename(place)  # This fails rather than replace a folder that holds anything.
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    disk.sync_name(place)
    return Published(original.audit.status, package.command, package.remarks)


def _require_vacant(target: Path) -> None:
    if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists already, and nothing is ever replaced. Name a new folder.")
    if target.resolve() == Path.cwd():
        raise InputError("A package cannot take the place of the current folder. Name a new one.")


class _Package:
    def __init__(self, ledger: Path, signer: Signer | None) -> None:
        self._ledger, self._folder, self._signer = ledger, ledger.parent, signer
        self._notes: list[Path] = []
        self._keys: list[Path] = []
        self._names = set[str]()
        self.command = ""
        self.remarks: list[str] = []

    def write(
        self,
        source: Path,
        original: Examination,
        wish: WithholdingRequest,
        notes: Sequence[StrPath],
        keys: Sequence[StrPath],
    ) -> None:
        code, passages = original.code, set[str]()
        if wish:
            copy = write_copy(source, original, wish, self._ledger)
            code, passages = copy.code, copy.passages
            self.remarks += copy.remarks
        else:
            lines = read_lines(source, end=verify(source, until=original.audit.events).end)
            disk.publish(self._ledger, (line + b"\n" for _, line in lines))
        self._write_checkpoints(notes, keys)
        with ExitStack() as stack:
            shown = stack.enter_context(examine(self._ledger, study=code)) if wish else original
            self._write_documents(shown, original if wish else None)
        with active(original.code):
            known = known_keys(original.plan)
        found = leaks.search(self._folder, self._ledger.name, known, passages)
        self.remarks += [f"Look at this before you publish: {each}" for each in found[:_MOST_LISTED]]
        self.remarks += [f"There are {len(found) - _MOST_LISTED:,} more such places."] * (
            len(found) > _MOST_LISTED
        )

    def _write_checkpoints(self, notes: Sequence[StrPath], keys: Sequence[StrPath]) -> None:
        (self._folder / "checkpoints").mkdir()
        self._notes = [self._add_note(Path(note).name, read_text(note)) for note in notes]
        self._keys = [self._add_note(Path(key).name, read_text(key)) for key in keys]
        published = self._add_note("published.note", checkpoint_of(verify(self._ledger), self._signer))
        if self._signer:
            own = f"{self._signer.verifier.encode()}\n"
            if own not in map(read_text, keys):
                added = self._add_note("publisher.pub", own)
                # A command that names a key wants every checkpoint signed, which only the given keys promise.
                self._keys += [added] if keys or not notes else []
        self._notes += [published] if self._signer or not keys else []

    def _add_note(self, name: str, text: str) -> Path:
        stem, suffix = os.path.splitext(name)
        while (name := stem + suffix).casefold() in self._names:
            stem += "_"
        self._names.add(name.casefold())
        (file := self._folder / "checkpoints" / name).write_bytes(text.encode())
        return file

    def _write_documents(self, shown: Examination, original: Examination | None) -> None:
        folder, ledger, code = self._folder, self._ledger, shown.code
        audit, result = write_report(
            ledger, folder / "report.html", study=code, checkpoints=self._notes, public_keys=self._keys
        )
        closing, marks = closing_event(ledger), _marks(audit)
        title, description, packages = ledger.stem, Description(), {"studyledger": version("studyledger")}
        if audit.study is not None:
            form = RegistrationForm(verify(ledger), code, self._signer)
            title, description, packages = form.title, form.description, form.registered.packages
            self._save("registration.md", form.document)
            write_files(folder / STUDY, study_files(ledger, code))
            for stamp in form.registered.stamps:
                note = self._add_note(f"stamp-{stamp.seq}.note", stamp.data["checkpoint"])
                note.with_suffix(".tsr").write_bytes(b64decode(stamp.data["token"]))
        (folder / "requirements.txt").write_bytes(_requirements(packages).encode())
        if left_out := write_tables(shown.db, folder / TABLES, marks, original.db if original else None):
            self.remarks.append(f"The tables leave out {listed(left_out)}. The codebook says why.")
        self._save("checklist.md", checklist(shown, description, marks, withheld=closing is not None))
        self.command = self._command(code)
        verdict = result.announcement() if result else None
        self._save("README.md", readme(ledger, title, marks, audit, verdict, self.command))
        self.remarks[:0] = [audit.summary]
        if audit.study and shown.study is None and not closing:
            self.remarks.append(
                "The study's own tables and results are missing. Add --study FILE or --trust-code."
            )

    def _command(self, code: StudyCode | None) -> str:
        name = self._ledger.name
        words = ["studyledger", "audit", f"./{name}" if name.startswith("-") else name]
        if code and code.files:
            words += ["--trust-code"] if code.folder else ["--study", f"{STUDY}/{code.main}"]
        for option, files in (("--checkpoint", self._notes), ("--public-key", self._keys)):
            words += [word for file in files for word in (option, f"checkpoints/{file.name}")]
        return shlex.join([*words, "--package", "."])

    def _save(self, name: str, document: Document) -> None:
        (self._folder / name).write_bytes(document.as_markdown().encode())


def _marks(audit: Audit) -> list[str]:
    """What no file of the package may be read without."""
    return [
        line
        for line in audit.summary.split("\n")
        if line.startswith(("AUDIT FAILED", "SIMULATED", "WITHHELD"))
    ]


def _requirements(registered: Mapping[str, str]) -> str:
    """The registered versions, and this machine's for the packages that the results rest on."""
    own = {name: version(name) for name in ("duckdb", "numpy", "polars", "scipy", "statsmodels")}
    groups = {
        "The release that wrote this package": {"studyledger": version("studyledger")},
        "As the study was registered": {name: v for name, v in registered.items() if name != "studyledger"},
        "As the results were computed": {name: v for name, v in own.items() if name not in registered},
    }
    lines: list[str] = []
    for heading, packages in groups.items():
        # A name from a ledger must not become an option or an address for pip.
        pins = [
            pin for name, number in sorted(packages.items()) if _PIN.fullmatch(pin := f"{name}=={number}")
        ]
        lines += [f"# {heading}", *pins] if pins else []
    return "\n".join(lines) + "\n"
