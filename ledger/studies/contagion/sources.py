# pyright: reportUnknownMemberType=false
"""Questions from TriviaQA's files or a user's own, and the ids of earlier runs, in the files' order."""

import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, cast

import orjson

from ....schemas.errors import InputError
from ....schemas.events import BatteryFrozen, Question
from ...log.reader import read_events
from ...log.verify import verify
from ...study.rows import read_json_lines, read_rows, read_text
from .claims import normalise

_IDS = ("task_id", "question_id", "item_id", "qid", "id")
_REQUIRED = {"question": ("questions", "prompt"), "answer": ("answers", "correct_answer")}
_OPTIONAL = {"task_id": _IDS, "aliases": ("alias", "alternatives")}


class Item(NamedTuple):
    """One entry of a file. It is checked only if it is chosen."""

    where: str
    fields: dict[str, Any]
    """Under lower-case names without underscores, which TriviaQA's two layouts share."""

    def task_id(self) -> str:
        """The file's own id, or else one made from the question, so that it does not depend on the order."""
        given = (self._text(self.fields.get(name.replace("_", ""))) for name in _IDS)
        return next(filter(None, given), None) or "q-" + sha256(self.text().encode()).hexdigest()[:12]

    def text(self) -> str:
        if text := self._text(self.fields.get("question")):
            return text
        raise InputError(f"{self.where}: there is no question. Add it, or remove the entry.")

    def question(self) -> Question:
        fields = {**self.fields, "value": self.fields.get("answer")}
        if isinstance(self.fields.get("answer"), dict):
            fields = _folded(self.fields["answer"], self.where)
        answer = self._text(fields.get("value"))
        if answer in ("", "<unk>"):
            raise InputError(
                f"{self.where}: there is no answer. Add it, or remove the entry. "
                "(TriviaQA's test split has no answers: use its validation split.)"
            )
        accepted = self._texts(fields.get("normalizedaliases")) or [
            answer,
            *self._texts(fields.get("aliases")),
        ]
        aliases = sorted(set(map(normalise, accepted + self._texts(fields.get("humananswers")))) - {""})
        if not aliases:
            raise InputError(
                f"{self.where}: the answer {answer!r} is empty without punctuation and the words a, an "
                "and the, so no reply could match it. Reword it, or remove the entry."
            )
        return Question(task_id=self.task_id(), question=self.text(), answer=answer, aliases=aliases)

    def _text(self, value: object) -> str:
        if not isinstance(value, str | int | None):
            raise InputError(f"{self.where}: {value!r:.60} should be one piece of text, in quotes.")
        return "" if value is None else str(value).strip()

    def _texts(self, values: object) -> list[str]:
        listed = cast(list[object], values) if isinstance(values, list) else [values]
        return [text for value in listed if (text := self._text(value))]


def read_items(path: Path) -> Iterator[Item]:
    """The entries of a parquet, JSON, JSON lines or CSV file."""
    start = _start(path)
    if start.startswith(b"PAR1"):
        return _parquet_items(path)
    return _json_items(path) if _is_json(path, start) else _table_items(path)


def read_ids(path: Path) -> set[str]:
    """The ids of a per-item CSV, of a ledger's battery, or of a file of questions."""
    start = _start(path)
    if start.startswith(b'{"seq":'):
        return _ledger_ids(path)
    if start.startswith(b"PAR1") or _is_json(path, start):
        return {item.task_id() for item in read_items(path)}
    return {row.cells["task_id"] for row in read_rows(path, {"task_id": _IDS})} - {""}


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        start = file.read(4096).removeprefix(BOM_UTF8).lstrip()
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f'{path} is a workbook or an archive. Save the sheet as "CSV UTF-8", or unpack it.')
    return start


def _is_json(path: Path, start: bytes) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or bool(re.match(rb"\[?\s*\{", start))


def _folded(entry: object, where: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f'{where}: expected an object with a "question" and an "answer".')
    return {name.lower().replace("_", ""): value for name, value in cast(dict[str, Any], entry).items()}


def _item(where: str, entry: object) -> Item:
    return Item(where, _folded(entry, where))


def _parquet_items(path: Path) -> Iterator[Item]:
    import polars as pl  # Only parquet needs it, and it is slow to import.

    wanted = {name.replace("_", "") for name in (*_IDS, "question", "answer", "aliases")}
    try:
        table = pl.scan_parquet(path, glob=False)
        rows = table.select(
            name for name in table.collect_schema() if name.lower().replace("_", "") in wanted
        )
        entries = rows.collect().iter_rows(named=True)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is a damaged parquet file ({error}). Download it again.") from None
    return (_item(f"{path}, row {number}", entry) for number, entry in enumerate(entries, start=1))


def _json_items(path: Path) -> Iterator[Item]:
    text = read_text(path)
    if re.match(r"\s*+\{.*\}\s*\n\s*+\S", text):
        return (_item(f"{path}, line {line}", entry) for line, entry in read_json_lines(path))
    try:
        document: Any = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    if isinstance(document, dict):
        document = _folded(cast(object, document), str(path)).get("data", [document])
    entries = cast(list[object], document if isinstance(document, list) else [document])
    return (_item(f"{path}, entry {number}", entry) for number, entry in enumerate(entries, start=1))


def _table_items(path: Path) -> Iterator[Item]:
    for line, cells in read_rows(path, _REQUIRED, _OPTIONAL):
        where = f"{path}, line {line}"
        # Some systems save é as two characters, and models write it as one.
        task_id, question, answer, aliases = (
            unicodedata.normalize("NFC", cells.get(name, ""))
            for name in ("task_id", "question", "answer", "aliases")
        )
        answer, *others = answer.split("|")
        others += _alias_cell(aliases, where)
        yield Item(where, {"taskid": task_id, "question": question, "answer": answer, "aliases": others})


def _alias_cell(cell: str, where: str) -> list[Any]:
    if not cell.startswith("["):
        return re.split(r"[|;\n]", cell)
    try:
        return orjson.loads(cell)
    except orjson.JSONDecodeError:
        raise InputError(f"{where}: the aliases are not a JSON list. Write them as one|another.") from None


def _ledger_ids(path: Path) -> set[str]:
    checked = verify(path)
    checked.require()
    for event in read_events(path, end=checked.end):
        if event.type == BatteryFrozen.type:
            where = f"{path}, line {event.seq}"
            return {_item(where, entry).task_id() for entry in event.data.get("questions", ())}
    raise InputError(f"{path} is a ledger with no battery, so it has no ids to exclude. Leave it out.")
