"""The README of a package: what it is, and how a stranger checks it."""

from importlib.metadata import version
from pathlib import Path

from ...ledger.log.format import Event
from ...ledger.log.stubs import closing_event
from ...schemas.wording import counted
from ..auditor.findings import Audit
from ..auditor.timestamps import TIMESTAMPS
from .document import Document

FILES = {
    "checkpoints": "Checkpoints of the ledger, with any public keys and timestamps",
    "study": "The plan, code, files and items that the ledger registered, with any amendments",
    "requirements.txt": "The versions of the packages, for pip",
    "tables": "Each table as CSV and Parquet, and codebook.md, which explains their columns",
    "report.html": "The audit, the results and the transcripts, for a browser",
    "registration.md": "What was registered, as answers to AsPredicted's questions",
    "checklist.md": "The items of the GUIDE-LLM reporting checklist",
}
_STATUSES = {
    0: "0: the audit executed the whole study again, and found no violation",
    1: "1: the audit found a violation",
    4: "4: the audit found no violation, but could not execute all of the study again",
}


def readme(
    path: Path, title: str, marks: list[str], audit: Audit, verdict: str | None, command: str
) -> Document:
    """For the ledger at `path`, once the other files stand beside it."""
    ledger, closing, document = path.name, closing_event(path), Document(f"Replication package: {title}")
    for mark in marks:
        document.marked(mark)
    document.text(
        f"The ledger {ledger} is a hash-chained log of {counted(audit.events, 'event')}. It holds "
        "the plan and "
        "all that happened. Everything else here is derived from it.",
        *(line for line in audit.summary.split("\n") if line not in marks),
        verdict,
    )
    document.heading("Check it")
    document.text(
        f"Install studyledger {version('studyledger')}, which needs Python 3.11 or later. Then "
        "run this command in this folder. "
        "It needs no key and no network."
    )
    document.verbatim(command, "sh")
    if " --trust-code " in command or " --study " in command:
        document.marked("This executes the study's code. Read it first: the folder study has the same code.")
        document.text("It also needs the packages in requirements.txt.")
    document.text(
        "It verifies the chain and the checkpoints, executes the study again against the "
        "recorded replies, and "
        "compares the tables and the study's files with the ledger. "
        f"For the package as it was published, its exit status is {_STATUSES[audit.status]}. "
        f"It names this as the ledger's head hash: {audit.head}.",
        "Anyone can make up a ledger with checkpoints to match. So compare the files in the "
        "folder checkpoints "
        "with those that the authors deposited elsewhere.",
    )
    if any(check.name == TIMESTAMPS for check in audit.checks):
        document.text(
            "The ledger has timestamps. To check who signed them, get the root certificate from "
            "the authority "
            "that the audit names, and add --timestamp-root with that file."
        )
    if closing is None or closing.data["analysable"]:
        document.text(
            "The audit does not compare the report or the documents. To compute the results and "
            "the report again, "
            "put analyse or report in the place of audit, and leave out --package."
        )
    if closing:
        _withheld(document, closing)
    document.heading("Files")
    document.table(
        ["Name", "Content"],
        [(ledger, "The ledger"), *(row for row in FILES.items() if (path.parent / row[0]).exists())],
    )
    return document


def _withheld(document: Document, closing: Event) -> None:
    document.heading("What is withheld")
    document.text(
        f"{counted(closing.data['stubs'], 'line')} of the ledger are stubs. A stub keeps its "
        "line's place and hash, "
        "so the checkpoints of the original still verify. The numbers and labels in a stub are the authors' "
        "word. Whoever has the original ledger can confirm them, by giving the command verify "
        "this ledger, and "
        "--original with the other.",
        "The registered analysis gives the same verdict on this copy, and no number that differs, by the "
        "authors' check."
        if closing.data["analysable"]
        else "The registered analysis cannot be repeated on this copy.",
    )
