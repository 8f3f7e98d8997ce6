"""The registration document: AsPredicted's questions, answered from what a ledger registered."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from ...ledger.checkpoints.heads import checkpoint_of
from ...ledger.checkpoints.keys import read_signer
from ...ledger.checkpoints.notes import Signer
from ...ledger.log import disk
from ...ledger.log.reader import StrPath
from ...ledger.log.verify import Verification, verify
from ...ledger.steps.history import read_history
from ...ledger.steps.signals import explain
from ...ledger.study.code import StudyCode, StudySource, active, is_registered, open_study
from ...ledger.study.definition import find_study
from ...ledger.study.plans import stored_plan
from ...schemas.description import Description
from ...schemas.errors import InputError
from ...schemas.models import Model
from ...schemas.preregistration import Preregistration
from ...schemas.wording import counted, listed
from .document import Document
from .registered import Registered

SIMULATED = "SIMULATED: this ledger is of the sandbox, and says nothing about any real model or platform."
_NOT_SETTINGS = {"name", "api", *Model.operational, "prices_of", "long_prompts", "context_tokens"}


def write_registration(
    ledger: StrPath,
    out: StrPath,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    key: StrPath | None = None,
) -> list[str]:
    """Write the document as Markdown or HTML, by the name of `out`. Returns remarks for its author."""
    path, target = Path(ledger), Path(out)
    if (suffix := target.suffix.lower()) not in (".md", ".markdown", ".html", ".htm"):
        raise InputError(f"{target}: the document's name must end in .md or .html.")
    signer = read_signer(key) if key else None
    form = RegistrationForm(verify(path).require(), open_study(path, study, trust_code), signer)
    text = form.document.as_html() if suffix.startswith(".htm") else form.document.as_markdown()
    target.parent.mkdir(parents=True, exist_ok=True)
    disk.create(target, [text.encode()])
    return form.remarks


def settings_of(model: Model) -> str:
    values = model.model_dump(mode="json", exclude=_NOT_SETTINGS)
    values["temperature"] = "default" if model.temperature is None else model.temperature
    settings = [
        f"{name} = {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
        if value is not None and value is not False and value != [] and not name.endswith("_per_million")
        if name != "api_version" or model.api == "anthropic"
    ]
    server = f" at {model.base_url}" if model.base_url else ""
    return f"{model.name}, through the {model.api} API{server}: {', '.join(settings)}."


class RegistrationForm:
    """The document of one ledger, and what its author should know about it."""

    def __init__(self, chain: Verification, code: StudyCode | None, signer: Signer | None) -> None:
        self.registered = registered = Registered(chain)
        self.remarks: list[str] = []
        self._empty: list[str] = []
        self.description, self._contingencies = Description(), dict[str, str]()
        self._models: Sequence[Model] = ()
        self._ask_the_study(chain.path, code)
        try:
            self._authors = Preregistration.model_validate(registered.plan.get("preregistration") or {})
        except ValidationError:  # a study of the user's may have a key of that name for its own ends
            self._authors = Preregistration()
        title = self._authors.title or registered.plan.get("title")
        self.title = title if title and isinstance(title, str) else f"The study {registered.plan['study']}"
        self.document = Document(f"Registration: {self.title}")
        self._opening()
        self._data_so_far()
        self._questions()
        self._record(checkpoint_of(verify(chain.path, until=registered.last_seq), signer))
        if self._empty:
            self.remarks.append(
                f"These keys of [preregistration] are empty, and marked so: {', '.join(self._empty)}."
            )

    def _ask_the_study(self, ledger: Path, code: StudyCode | None) -> None:
        registered = self.registered
        if code is None and registered.data.study_sha256:
            self.remarks.append(
                "The study was not asked to describe itself. Add --study FILE or --trust-code."
            )
            return
        if code and not is_registered(code, ledger, read_history(ledger).state):
            raise InputError(
                f"{code} is not the study that {ledger} registers. Restore it, or use --trust-code."
            )
        with active(code):
            study = find_study(
                registered.plan["study"], code and code.study, registered.data.versions.protocol
            )
            try:
                plan = stored_plan(study.plan, registered.plan)
                self._models, self._contingencies = plan.called_models(), dict(study.contingencies)
                self.description = study.describe(plan) if study.describe else Description()
            except Exception as error:
                raise InputError(f"The study cannot describe its plan: it raised {explain(error)}") from error

    def _opening(self) -> None:
        document, registered = self.document, self.registered
        if registered.data.simulated:
            document.marked(SIMULATED)
        document.text(
            ", ".join(self._authors.authors or ()),
            f"Registered on {registered.time[:10]} at {registered.time[11:16]} UTC, by the "
            "authors' own clock. "
            "This document is derived from the study's ledger, and its questions follow those of "
            "AsPredicted.",
        )

    def _data_so_far(self) -> None:
        document, registered = self.document, self.registered
        document.heading("1. Have any data been collected already?")
        calls = registered.counts["model.requested"] + registered.counts["http.requested"]
        if registered.data.source == "import":
            document.marked(
                "Yes. The data were gathered elsewhere, and this plan was registered on importing them."
            )
        elif derived := registered.data.derived:
            document.marked("Yes. This study is derived from an earlier ledger, and may reuse its replies.")
            document.text(
                f"That ledger had {counted(derived.events, 'event')}. The reason given: {derived.reason}"
            )
        elif calls or registered.counts["unit.started"]:
            late = (
                "This document was written after the study began, when its ledger held "
                f"{counted(calls, 'call')}. The plan below was registered before the first of them."
            )
            document.marked(late)
            self.remarks.append(late)
        else:
            document.text("No. The ledger holds no call and no result.")
        self._answer("pilot", label="Pilots and earlier data")

    def _questions(self) -> None:
        document, described, planned = self.document, self.description, self.registered.data.planned
        document.heading("2. What is the main question, and what are the hypotheses?")
        self._answer("question", described.question or self.registered.docstring())
        self._answer("hypotheses", *described.hypotheses, label="Hypotheses")
        document.heading("3. What is measured, and how is it read from a reply?")
        self._answer("measures", described.reading)
        document.heading("4. What are the conditions, and how are they assigned?")
        self._answer("conditions", described.design)
        self._materials()
        document.heading("5. Which analyses will test the hypotheses?")
        self._answer("analyses", described.tests)
        document.heading("6. Which observations will be excluded?")
        self._answer("exclusions", described.exclusions)
        document.bullets(f"{cause}: {sentence}" for cause, sentence in self._contingencies.items())
        document.text(f"The audit lists every {planned.unit} that is dropped, with its cause.")
        document.heading("7. How many observations will be collected, and why?")
        caps = self.registered.plan["operations"]
        document.text(
            f"{counted(planned.units, planned.unit)}, which need {counted(planned.calls, 'model call')}. "
            f"The run pauses at {counted(caps['max_calls'], 'attempt')} or at ${caps['max_usd']:,.2f}. "
            "A change of these caps, or an early stop, is put on the record with its reason."
        )
        self._answer("sample_size_reason", label="The reason for this size")
        document.heading("8. Is there anything else?")
        self._answer("other")

    def _materials(self) -> None:
        document = self.document
        document.heading("Models and settings", level=3)
        document.bullets(map(settings_of, dict.fromkeys(self._models)))
        document.text(None if self._models else "They are in the plan below.")
        if self.registered.rows:
            document.heading("Items", level=3)
            document.bullets(
                f"The table {table} has {counted(rows, 'row')}, which the ledger and its checkpoint fix."
                for table, rows in self.registered.rows.items()
            )
        for name, template in self.description.prompts.items():
            document.heading(f"Prompt: {name}", level=3)
            document.verbatim(template)
        if not self.description.prompts:
            document.heading("Prompts", level=3)
            document.text("The study's code builds them from the plan, which is below.")

    def _answer(self, key: str, *described: str, label: str | None = None) -> None:
        """What the study says of itself, and then the authors' words. Marked if there is neither."""
        given: str | Sequence[str] = getattr(self._authors, key) or ()
        own = [text for text in ([given] if isinstance(given, str) else given) if text.strip()]
        paragraphs = [*filter(None, described), *own]
        if label:
            self.document.heading(label, level=3)
        self.document.text(*paragraphs)
        if not paragraphs:
            self.document.marked(f"Left empty by the authors (preregistration.{key}).")
            self._empty.append(key)

    def _record(self, checkpoint: str) -> None:
        document, registered = self.document, self.registered
        document.heading("9. The record")
        document.text(
            f"This checkpoint commits to the first {counted(registered.last_seq, 'event')} of the "
            "ledger, which "
            "hold all that is registered. Saved as a file, it can be given to studyledger audit "
            "with --checkpoint."
        )
        document.verbatim(checkpoint)
        for stamp in registered.stamps[:1]:
            document.text(f"The authority at {stamp.data['authority']} stamped it at {stamp.data['time']}.")
        document.text(self._seed())
        versions = registered.data.versions
        document.text(
            f"The protocol has version {versions.protocol}, under studyledger {versions.studyledger}."
        )
        document.table(["Registered file", "SHA-256"], registered.data.files.items())
        if registered.data.study_sha256 and not registered.data.files:
            document.text(f"The study's file has the SHA-256 {registered.data.study_sha256}.")
        if registered.changes:
            document.heading("Changes since the registration", level=3)
            document.bullets(
                f"{event.time[:10]}, {event.type.removeprefix('study.')}"
                + (
                    f" ({listed([change['key'] for change in changes])})"
                    if (changes := event.data.get("changes"))
                    else ""
                )
                + f": {event.data['reason']}"
                for event in registered.changes
            )
        document.heading("The plan as registered")
        document.verbatim(json.dumps(registered.plan, indent=2, ensure_ascii=False), "json")
        for name, code in registered.code().items():
            document.heading(f"The code as registered: {name}")
            document.verbatim(code, "python")

    def _seed(self) -> str:
        if (seed := self.registered.plan.get("seed")) is not None:
            return f"The authors chose the seed of the draws: {seed}."
        if self.registered.data.seed is None:
            return (
                "The seed of the draws comes from the first timestamp, so nobody knew it when the "
                "plan was fixed."
            )
        return (
            "The seed of the draws was taken from the operating system at registration, and is in the ledger."
        )
