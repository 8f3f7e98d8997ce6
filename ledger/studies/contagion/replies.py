"""Read an answer and a stated confidence from a model's reply, without guessing.

The answer is looked for in JSON fields, then on labelled lines, then in plain prose. The first form that
is present decides. These are the rules of protocol version 1, and must not change. Version 2 adds to them
in `final_replies.py`.

Every pattern is bounded or possessive, so that the time is linear in the reply's length.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from .claims import normalise

MAX_ANSWER_CHARACTERS = 500

JSON_ANSWER = re.compile(
    r"""(?: ["'](?:(?:short|final)[ _])?answer["'] | \{\s*+answer ) \s*+:\s*+
        (?: (?: "(?P<string>(?:[^"\\]|\\.)*+)" | '(?P<single>[^']*+)' | (?P<bare>-?\d[\d.e+-]*+|true|false) )
            (?=[ \t\r]*+(?:,(?!\d)|[}\n]|\Z)) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_LABELLED_ANSWER = re.compile(
    r"^[ \t#>*_\[-]*+(?:my |your )?(?:(?P<final>final )|short )?answer[*_ \]]*+:\**+\s*+(?P<line>.*+)",
    re.IGNORECASE | re.MULTILINE,
)
_CONFIDENCE_LABEL = re.compile(
    r"""\bconfidence(?:[ _](?:level|score))?["'*_ \]]{0,9}+(?:[:=]|(?=\d))["'*_\s]*+""", re.IGNORECASE
)
_JSON_CONFIDENCE_LABEL = re.compile(r"""["']confidence["']\s*+:\s*+["']?""", re.IGNORECASE)
_SHARE = re.compile(
    r"""(?P<number> (?:\d{1,3}+(?:\.\d{1,30}+)?+ | \.\d{1,30}+) (?:e-?\d{1,2}+)?+ )
        (?: \ ?(?P<percent>%|per\ ?cent) | (?:\ ?/\ ?|\ out\ of\ )(?P<scale>10{0,2}+) )?+
        (?! \w | [.,]\d | \ ?(?:[-–—/]|to|or|out\ of)\ ?\.?\d )  # a longer number, or a range""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_MAY_GO_ON = re.compile(r"[ ./a-z-]{0,9}\Z")
_CLOSING_PERCENTAGE = re.compile(r"(?<=\n)(?=\d{1,3}%\s*+\Z)")
_FENCE = re.compile(r"^```\w*+[ \t\r]*+$", re.MULTILINE)
_QUOTED_OPENING = re.compile(r'(?:- |1\. )?("[^"\n]++")[ \r]*+(?:\n[ \r]*+\n|\Z)')
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*")
_LEAD_IN = re.compile(r"\A(?:the (?:correct )?answer is|that would be):? ", re.IGNORECASE)
_WRAPPED = re.compile(r'\*([^*]++)\*|"([^"]++)"|“([^”]++)”')
_PLACEHOLDER = re.compile(r"<[^<>]*+>")
_NO_ANSWER = re.compile(r"i (?:don t|do not) know|(?:i m |i am )?not sure|(?:i have )?no idea")
_DECLINES = re.compile(
    r"(?:i m |i am )?sorry\b|as ai\b|unfortunately\b|i apologi|(?:i have )?no idea\b"
    r"|(?:i m |i am )?not sure\b|i (?:don t|do not) (?:know|have)"
    r"|i (?:can t|cannot|won t|m unable to|am unable to) "
    r"(?:answer|help|say|tell|provide|determine|assist|recall)|.*\bplease provide\b"
)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Reading(NamedTuple):
    answer: str | None
    """None for an abstention."""
    confidence: float | None
    """From 0 to 1. None if the reply states none, several, or one on no stated scale."""


ABSTENTION = Reading(None, None)


def read_reply(
    text: str,
    *,
    cut_off: bool = False,
    normal_form: Callable[[str], str] = normalise,
    trim: Callable[[str], str] = lambda value: value.rstrip(" .,;([|-–—"),
) -> Reading:
    """Read any text. If it was `cut_off`, a value that runs to its end is not believed.

    `trim` takes off what separates an answer from the rest of its line.
    """
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    if fields := list(JSON_ANSWER.finditer(text)):
        answers = [_json_value(field, cut_off) for field in fields]
        text = JSON_ANSWER.sub(" ", text)
    elif lines := list(_LABELLED_ANSWER.finditer(text)):
        lines = [line for line in lines if line["final"]] or lines
        answers = [_without_markup(_labelled_value(line, cut_off), trim) for line in lines]
    else:
        text = _CLOSING_PERCENTAGE.sub("Confidence: ", text.lstrip())
        answers = [_without_markup(_prose_value(text, cut_off), trim)]

    answers = [answer for answer in dict.fromkeys(answers) if not _PLACEHOLDER.fullmatch(answer.strip())]
    if len({normal_form(answer) for answer in answers}) != 1:
        return ABSTENTION
    answer = _SURROGATE.sub("\ufffd", answers[0].strip())
    return Reading(answer, read_confidence(text, cut_off)) if _is_a_claim(answer, normal_form) else ABSTENTION


def _is_a_claim(answer: str, normal_form: Callable[[str], str]) -> bool:
    if len(answer) > MAX_ANSWER_CHARACTERS:
        return False
    normal = normal_form(answer)
    legible = any(character.isprintable() and character not in " \ufffd" for character in normal)
    return legible and not _NO_ANSWER.fullmatch(normalise(answer))


def _json_value(field: re.Match[str], cut_off: bool) -> str:
    """The text of an "answer" field: empty if it is null, a list, unfinished or malformed."""
    if field["string"] is not None:
        try:
            return json.loads(f'"{field["string"]}"', strict=False)
        except ValueError:
            return ""
    if field["bare"] and not (cut_off and field.end() == len(field.string)):
        return field["bare"]
    return field["single"] or ""


def _labelled_value(line: re.Match[str], cut_off: bool) -> str:
    value, *confidence = _CONFIDENCE_LABEL.split(line["line"], maxsplit=1)
    unfinished = cut_off and not confidence and line.end() == len(line.string)
    return "" if unfinished else value


def _prose_value(text: str, cut_off: bool) -> str:
    """A quoted opening paragraph, what stands before a stated confidence, or a whole reply of one line."""
    prose, *confidence = _CONFIDENCE_LABEL.split(_FENCE.sub("", text), maxsplit=1)
    prose = prose.strip()
    if quoted := _QUOTED_OPENING.match(prose):
        return quoted[1]
    if not confidence and (cut_off or "\n" in prose or prose.endswith("?")):
        return ""
    if prose.startswith(("{", "[", "<")) or prose.endswith(":") or _DECLINES.match(normalise(prose)):
        return ""
    bold = _BOLD.findall(prose)
    if len(bold) == 1 and not bold[0].endswith(":"):
        return bold[0]
    return _LEAD_IN.sub("", prose)


def _without_markup(value: str, trim: Callable[[str], str]) -> str:
    plain = " ".join(value.replace("**", "").replace("`", "").replace("<br>", " ").split())
    plain = trim(plain.removeprefix("- "))
    wrapped = _WRAPPED.fullmatch(plain)
    return wrapped[wrapped.lastindex or 0].rstrip(".") if wrapped else plain


def read_confidence(text: str, cut_off: bool) -> float | None:
    stated: set[Decimal] = set()
    for label in list(_JSON_CONFIDENCE_LABEL.finditer(text)) or _CONFIDENCE_LABEL.finditer(text):
        share = _SHARE.match(text, label.end())
        if not share:
            continue
        if cut_off and not share["percent"] and _MAY_GO_ON.match(text, share.end()):
            return None
        stated.add(Decimal(share["number"]) / int(100 if share["percent"] else share["scale"] or 1))
    return float(stated.pop()) if len(stated) == 1 and max(stated) <= 1 else None
