"""A number in a range, a choice among options, or a short answer. None whenever a reply leaves doubt."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import TypeVar, cast

from .normal import normal_form
from .statements import final_part, stated_values

T = TypeVar("T")

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGITS = (
    r"[-−+]?(?:[1-9]\d{0,2}(?:,\d{3}){1,6}(?!\d)(?:\.\d{1,30}+)?"
    r"|0,\d{1,30}+|\d{1,30}+(?:\.\d{1,30}+)?+|\.\d{1,30}+)"
)
_PRONOUN = r"(?:(?<=this\ )|(?<=that\ ))one|one(?=[,:])"
_NUMBER = (
    rf"[$€£]?(?!{_PRONOUN})(?P<number>{_DIGITS}|(?a:{'|'.join(_WORDS)}))(?![.,:]\d|\w)\**+"
    rf"(?:\ ?(?P<percent>%|per\ ?cent)|\ ?\(?(?:/|out\ of)\ ?(?P<scale>{_DIGITS})\)?)?+"
    r"(?:\ (?:stars?|points?|dollars?))?+"
)
_SCALE = re.compile(
    r"\bscale (?:of |from )?[-−]?\d{1,9}(?: ?\([^()\n]{1,40}+\))? ?(?:[-–]|to) ?(?P<top>\d{1,9})"
    r"|\b\d{1,9} ?(?:[-–]|to) ?(?P<top_before>\d{1,9}) scale\b|\b(?P<points>\d{1,9})[- ]point scale\b",
    re.IGNORECASE,
)
_OPENING = r"""(?:[\s*_`"'“‘(\[#]|>(?!\d)){0,9}+"""
_CLOSING = r"""[*_`"'”’)\]]{0,9}+"""
_CLAUSE_END = (
    r"(?=[ \t\r]{0,9}+(?:[\n.,;:!(}。]|[-–—]\s|—|\Z)|(?<=[*)\]])\s"
    r"|\ (?:because|since|as|on|given|here|over)\b"
    r"|\ is\ (?:the\ )?(?:correct|right|better|best|my\ (?:answer|choice|rating))\b)"
)
_ALTERNATIVE = re.compile(
    r"[\s,.;(]{0,5}+(?:(?:or|and|to|but|maybe|perhaps|possibly|even|also|an?|option"
    r"|actually|ultimately|really|rather|instead|however|probably|on balance|in the end)\b,?\s"
    r"|[-–—/]\s?){0,3}+",
    re.IGNORECASE,
)
_LEAD = (
    r"(?:\b(?:is|be|say|choose|chose|pick|select|prefer|with|rate|give|it|this|that|myself|them|I|an?|as|at"
    r"|about|around|think|(?:rating|score|probability|likelihood)(?:\ of|\ [-–])?|option)\ |['’]s\ |:\s?)"
)
_DECLARES = (
    r"\b(?:I(?:['’](?:d|ll)| would| will)? (?:choose|pick|select|go with|say)"
    r"|(?:answer|rating|choice) is) "
)
_UNSURE = re.compile(
    r"\b(?:not|never|cannot|unable|neither|either|whether|if|unless|between|than|least|most\ \d|others?|some"
    r"|where|were)\b|n['’]t\b|\?",
    re.IGNORECASE | re.VERBOSE,
)
_DISOWNED = re.compile(
    r"""\b(?: (?:reject|avoid|eliminat|exclud|disagree|dislike|rule\ out|compared|unlike|against)\w*+
            | (?:wrong|incorrect|worst|worse|weakest|weaker)(?:\ \w++)?\ is
            | (?:people|humans?|person|they|he|she|many|most|\w++-\w++)\ (?:would|might|may|could)
        ) (?:\ (?!I\b)\w++){0,2}+ [\ *]*+ \Z""",
    re.IGNORECASE | re.VERBOSE,
)
"""The words before a value that a reply turns down, or gives as someone else's."""
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_CONFIDENCE = re.compile(
    r"""["'*]{0,2}\bconfidence(?: level| score)?["'*]{0,2}+(?::| is)[^\n,}]{0,40}+""", re.I
)
_LIST_MARKER = re.compile(r"^[ *]{0,4}+(\d{1,2})[.)](?= \S)", re.MULTILINE)
_KINDS_OF_OPTION = "(?:option|choice|answer|letter|plan|program|programme|treatment|candidate|response)"
_LONGEST_ANSWER = 500


def read_number(text: str, low: float, high: float) -> float | None:
    """The number that a reply gives, as in `5`, `**5**`, `Rating: 5`, `5/7` or "I would say 5."

    None if it gives none, several, one outside `low` to `high`, or one on another scale.
    """

    def meaning(match: re.Match[str]) -> float | None:
        number = _decimal(match["number"])
        if match["scale"] and float(_decimal(match["scale"])) != high:
            return None
        if match["percent"] and high != 100:
            if high != 1:
                return None
            number /= 100
        return float(number) + 0.0 if low <= float(number) <= high else None

    ends = [re.escape(f"{end:g}") + r"(?:\ ?\([^()\n]{1,40}+\))?" for end in (low, high)]
    scale = (
        rf"(?:(?:on\ )?(?:an?|the)\ scale\ (?:of|from)\ )?(?<![\d.]){ends[0]}\ ?(?:-|–|to)\ ?{ends[1]}(?!\d)"
    )
    legend = rf"\b(?:where|with)\ {ends[0]}\ (?:is|being|means|=)[^\d\n]{{1,80}}+{ends[1]}[^\d\n,.)]{{1,80}}+"
    text = re.sub(f"{scale}|{legend}", "", final_part(text), flags=re.IGNORECASE).replace("()", "")
    if any(_is_another_scale(named, low, high) for named in _SCALE.finditer(text)):
        return None
    if {"1", "2"} <= set(_LIST_MARKER.findall(text)):
        text = _LIST_MARKER.sub("-", text)
    return _read(text, _NUMBER, meaning)


def _is_another_scale(named: re.Match[str], low: float, high: float) -> bool:
    if named["points"]:
        return int(named["points"]) not in (high, high - low + 1)
    return int(named["top"] or named["top_before"]) != high


def read_choice(text: str, options: Iterable[str] | Mapping[str, str]) -> str | None:
    """The option that a reply chooses, spelled as in `options`. None if it chooses none or several.

    With a mapping such as {"A": "Paris"}, a reply may give the label or its text, and the label is returned.
    """
    labels = list(options)
    texts = cast(Mapping[str, str], options) if isinstance(options, Mapping) else dict[str, str]()
    spellings: dict[str, set[str]] = {}
    for label, spelling in (*texts.items(), *zip(labels, labels, strict=True)):
        if folded := _folded(spelling):
            spellings.setdefault(folded, set()).add(label)
    if not spellings:
        return None

    def meaning(match: re.Match[str]) -> str | None:
        meant = spellings.get(_folded(match["option"]), set())
        exact = meant & {match["option"]} or meant
        return next(iter(exact)) if len(exact) == 1 else None

    longest_first = sorted(spellings, key=len, reverse=True)
    names = "|".join(r"\s".join(map(re.escape, name.split())) for name in longest_first)
    pattern = rf"(?:{_KINDS_OF_OPTION}\ \(?)??(?P<option>{names})(?![\w+#]|[.,]\d|['’.]\w)"
    return _read(final_part(text).replace("’", "'"), pattern, meaning)


def read_text_answer(text: str) -> str | None:
    """A short answer in free text: what follows `Answer:`, or else a whole reply of one line."""
    text = final_part(text)
    answers = stated_values(text) or [_CONFIDENCE.sub("", text).strip()]
    lead_in = r"\A(?:the )?(?:final |correct )?answer is:? "
    answers = [re.sub(lead_in, "", _CONFIDENCE.sub("", answer), flags=re.I) for answer in answers]
    answer = answers[0].replace("**", "").strip(' \t\r"“”`,').removesuffix(".")
    if "\n" in answer or len(answer) > _LONGEST_ANSWER or answer == "null" or not normal_form(answer):
        return None
    return answer if len(set(map(normal_form, answers))) == 1 else None


def _read(text: str, value: str, meaning: Callable[[re.Match[str]], T | None]) -> T | None:
    """Look under labels, at the start of a line, in bold, and in prose. The first found decides."""
    mention = re.compile(_OPENING + value + _CLOSING + _CLAUSE_END, re.IGNORECASE)
    bare = re.compile(_OPENING + value, re.IGNORECASE)

    def meant(match: re.Match[str]) -> T | None:
        """None where another value follows as an alternative: "2, maybe 6"."""
        link = _ALTERNATIVE.match(match.string, match.end())
        pattern = bare if link and link[0].strip(" \t\r\n,.;(-–—") else mention
        other = link and pattern.match(match.string, link.end())
        return None if other and meaning(other) != meaning(match) else meaning(match)

    def following(lead: str, text: str, *, in_prose: bool) -> list[T | None]:
        starts = (found.end() for found in re.finditer(lead, text, re.IGNORECASE | re.MULTILINE))
        matches = [match for start in starts if (match := mention.match(text, start))]
        return [meant(match) for match in matches if not (in_prose and _is_unsure(match))]

    def in_passing(text: str) -> list[T | None]:
        """The weakest evidence, which does not stand if the reply goes on to end on another value."""
        readings = following(_LEAD, text, in_prose=True)
        ending = rf"(?<=\ )(?<!over\ )(?<!\ of\ ){value}{_CLOSING}[.!]?\s*+\Z"
        last = re.search(ending, text, re.IGNORECASE) if readings else None
        rival = meaning(last) if last and not _is_unsure(last) else None
        return readings if rival is None else [*readings, rival]

    def unlabelled(text: str) -> list[T | None]:
        opening = following(r"^(?=.)", text, in_prose=False)
        declared = following(_DECLARES, text, in_prose=True)
        # Lines that open with different values only go through the options.
        return (
            (declared if declared and len(set(opening)) > 1 else opening + declared)
            or following(r"(?<![\w*])(?=\*\*)", text, in_prose=True)
            or in_passing(text)
        )

    text = _CONFIDENCE.sub("", text)
    stated = stated_values(text)
    # "Decision: gamble" beside "Rating: 5" is about something else.
    relevant = [line for line in stated if re.search(rf"(?<!\w){value}", line, re.IGNORECASE)]
    found = (
        {reading for line in relevant for reading in unlabelled(line) or [None]}
        if stated
        else set(unlabelled(text))
    )
    return found.pop() if len(found) == 1 else None


def _is_unsure(match: re.Match[str]) -> bool:
    """Whether the sentence denies the value, asks about it, only supposes it, or disowns it."""
    before = _SENTENCE_END.split(match.string[max(0, match.start() - 200) : match.start()])[-1]
    return bool(_UNSURE.search(before.rpartition(", but ")[2]) or _DISOWNED.search(before))


def _decimal(number: str) -> Decimal:
    if (word := number.casefold()) in _WORDS:
        return Decimal(_WORDS.index(word))
    return Decimal(re.sub(r"^([-+]?0),", r"\1.", number.replace("−", "-")).replace(",", ""))


def _folded(option: str) -> str:
    return " ".join(option.replace("’", "'").lower().split()).rstrip(".")
