"""The accepted answers that one cell of a question file holds."""

import ast
import re
import warnings

import orjson

from ....schemas.errors import InputError
from ... import read_text_answer
from .replies import MAX_ANSWER_CHARACTERS

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_QUOTED})[\s,]*+)++[\])]")
_AFTER_WORKING = re.compile(r"(?:\A|\s)#### *+(?P<answer>[^\n#]++)\Z")


def accepted_answers(where: str, cell: str) -> list[str]:
    """The cell, whole, unless it is a list of quoted answers or a worked solution that marks its answer."""
    cell = cell.strip()
    if (listed := _listed(where, cell)) is not None:
        return listed
    if re.match(r"""\{\s*+["']\w++["']\s*+:""", cell):
        raise InputError(
            f"{where}: the answer is a whole record written as text. Use the JSONL or Parquet file that it "
            "came from, or put the answer in a column of its own."
        )
    if marked := _AFTER_WORKING.search(cell):
        return [marked["answer"]]
    if "\\boxed{" in cell and (boxed := read_text_answer(cell)):
        return [boxed]
    if len(cell) > MAX_ANSWER_CHARACTERS or cell.count("\n") > 1:
        raise InputError(
            f"{where}: the answer is too long for a reply to match. Name a column of short answers with "
            "--answer-column, or end each solution with a line such as `#### 18`."
        )
    return [cell] if cell else []


def listed_aliases(where: str, cell: str) -> list[str]:
    """A list of quoted aliases, or aliases with | or ; between them, unless that stands in brackets."""
    cell = cell.strip()
    if (listed := _listed(where, cell)) is not None:
        return listed
    if not cell.startswith("["):
        return re.split(r"[|;](?![^()]*+\))|\n", cell)
    try:
        return [str(alias) for alias in orjson.loads(cell)]
    except orjson.JSONDecodeError:
        raise InputError(f"{where}: the aliases are not a JSON list. Write them as one|another.") from None


def _listed(where: str, cell: str) -> list[str] | None:
    """The texts of a list as JSON, Python or NumPy writes it. NumPy puts no commas between them."""
    if number := re.fullmatch(r"\[(-?[\d.]++)?\]", cell):
        return [number[1]] if number[1] else []
    if not _LIST.fullmatch(cell):
        return None
    try:
        texts: list[str] = orjson.loads(cell)
    except orjson.JSONDecodeError:
        try:
            with warnings.catch_warnings(action="ignore"):
                texts = [ast.literal_eval(quoted) for quoted in re.findall(_QUOTED, cell)]
            "".join(texts).encode()
        except (SyntaxError, ValueError):
            raise InputError(f"{where}: a list holds a broken backslash escape. Write it as JSON.") from None
    return [text.strip() for text in texts if text.strip()]
