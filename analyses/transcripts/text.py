"""A transcript for a terminal. Each line that is quoted starts with a bar, so none can pass for a heading."""

from collections.abc import Iterator, Sequence

from ...ledger.models.turns import Part, Turn
from ...schemas.wording import clip, counted, printable
from .model import Call, ShownEvent, Transcript


def as_text(transcript: Transcript, *, simulated: bool) -> str:
    unit = transcript.unit
    lines = ["SIMULATED: these replies come from the sandbox."] * simulated
    lines.append(f"Unit {unit.name}: {unit.status}" if unit.status else f"Step {unit.name}")
    for entry in transcript.entries:
        lines += ["", *(_call(entry) if isinstance(entry, Call) else [_note(entry)])]
    return "\n".join(map(printable, lines))


def _note(note: ShownEvent) -> str:
    return f"{note.type} (event {note.seqs[0]}{', text withheld' * note.withheld}): {note.fields or note.key}"


def _call(call: Call) -> Iterator[str]:
    yield f"== {call.key}{f': {call.target}' if call.target else ''} (event {call.seqs[0]})"
    if call.settings:
        yield f"Settings: {call.settings}"
    if call.withheld:
        yield "The request is withheld."
    if call.earlier:
        yield f"It continues {call.continues}, after the {counted(len(call.earlier), 'turn')} shown above."
    yield from _turns(call.turns)
    for attempt in call.attempts:
        facts = f" ({attempt.facts})" if attempt.facts else ""
        yield f"-- Attempt {attempt.number}: {attempt.outcome}{facts}"
        if attempt.withheld:
            yield "The reply is withheld."
        yield from _turns(attempt.reply)
        if attempt.body:
            yield from _quoted(attempt.body)
    for note in call.readings:
        yield f"Read by the study: {_note(note)}"


def _turns(turns: Sequence[Turn]) -> Iterator[str]:
    for turn in turns:
        for part in turn.parts:
            kind = "" if part.kind in ("text", "other") else f", {part.kind} {part.name}".rstrip()
            yield f"[{turn.role}{kind}]"
            yield from _quoted(_image(part) if part.kind == "image" else part.text)


def _image(part: Part) -> str:
    return f"{clip(part.text, 200 if '://' in part.text else 40)} (`studyledger view` shows embedded images)"


def _quoted(text: str) -> Iterator[str]:
    return (f"  | {line}" for line in text.split("\n"))
