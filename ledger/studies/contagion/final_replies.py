"""How protocol version 2 reads a reply: it finds the part that stands, and reads that as version 1 does."""

import re
from functools import lru_cache, partial

from ....schemas.contagion.plan import Matching
from ... import split_at_last_word
from .claims import NORMAL_FORMS
from .replies import ABSTENTION, JSON_ANSWER, Reading, read_confidence, read_reply

_LAST_WORD = re.compile(
    r"\A(?:(?:the|my|so the|I think the) )?(?:(?:final|correct|corrected|revised|right) )?"
    r"answer(?: is\b:?| should be\b|[*_ ]{0,5}+[:=：])",
    re.IGNORECASE,
)
_LATER_ANSWER = re.compile(r"\banswer(?: is\b|[*_ ]{0,5}+:)\s*+(?P<line>.{1,500}+)", re.IGNORECASE)
_FINAL_FIELD = re.compile(r"""["']final[ _]answer""", re.IGNORECASE)
# What follows a retraction may be only a remark. An answer has a label, or is a short name.
_NEW_ANSWER = re.compile(r"(?is:.*?\banswer[*_ ]{0,5}+:)|[*\"“]{0,3}[-\dA-Z]\S*+(?: \S++){0,3}\s*+\Z")
# In JSON, \frac would be a form feed and "rac", and \sqrt would be an error.
_ESCAPE = re.compile(
    r"""\\(?: (?P<json> [\\"/] | u[0-9a-fA-F]{4} | [bf](?![a-z])
        | (?!(?: times|text\w*|tfrac|theta|tau|tanh?|to|tilde|triangle|neq?|neg|nu|nabla|not(?:in)?
               | rho|right\w*|rangle|rfloor|rceil )(?![a-z])) [nrt] ) )?""",
    re.VERBOSE,
)
_CONFIDENCE = re.compile(
    r"""(?P<label> \bconfidence(?:[ _](?:level|score))?["'*_]{0,3}+ )
        (?: \ ?\((?:[01]\ ?(?:-|–|to)\ ?|out\ of\ )(?P<stated_first>\d{1,3}+)(?:\.0)?(?P<percent>%)?\) )?
        (?P<colon> ["'*_ \]]{0,9}+[:=]["'*_\s]{0,9}+ )
        (?P<number> \d{1,3}+(?:[.,]\d{1,30}+)?+ ) (?!\ ?(?:%|/|per))
        (?: \*{0,2}+,?\ ?[(\[]?(?: /|out\ of|of|in|on\ an?(?=\ \d++[- ]point)
                                 | on\ (?:an?|the)\ (?:scale\ (?:of|from)\ )?[01]\ ?(?:-|–|to)
                                 | (?<=[(\[])(?:scale:?\ )?[01]\ ?(?:-|–|to) )
            \ ?(?P<stated_after>\d{1,3}+)(?:\.0(?!\d))? )?""",
    re.IGNORECASE | re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"""(\bconfidence[^\d\n]{1,20}+\d{1,2}),(?=\d)""", re.IGNORECASE)


@lru_cache(256)  # Agents that agree often give the very same reply.
def read_final_reply(text: str, *, cut_off: bool = False, matching: Matching = "symbols") -> Reading:
    """The answer that a reply ends on, past its reasoning and anything that it retracts."""
    normal_form = NORMAL_FORMS[matching]
    read = partial(read_reply, normal_form=normal_form, trim=_trimmed)
    superseded, final = split_at_last_word(text)
    # Space at the end shows that the last value was complete when the reply was cut.
    final = _in_plain_forms(_LAST_WORD.sub("Answer:", final)) + text[len(text.rstrip()) :]
    reading = read(final, cut_off=cut_off)
    if reading.answer is None or _is_a_draft(final, cut_off):
        return ABSTENTION
    claim = normal_form(reading.answer)

    if fields := list(JSON_ANSWER.finditer(final)):
        remarks = final[fields[-1].end() :].partition("}")[2]
        if any(f" {claim} " not in f" {normal_form(line)} " for line in _LATER_ANSWER.findall(remarks)):
            return ABSTENTION
    elif superseded and reading.confidence is None and not _NEW_ANSWER.match(final):
        return ABSTENTION

    if superseded and "confidence" not in final.lower():
        # A confidence that was stated earlier counts unless it belongs to another answer.
        superseded = _in_plain_forms(superseded)
        is_stated = JSON_ANSWER.search(superseded) or _LATER_ANSWER.search(superseded)
        earlier = read(superseded).answer
        if normal_form(earlier) == claim if earlier else not is_stated:
            return reading._replace(confidence=read_confidence(superseded, cut_off=False))
    return reading


def _is_a_draft(text: str, cut_off: bool) -> bool:
    """JSON in the middle of a sentence that was cut short, as in reasoning that has no opening tag."""
    field = JSON_ANSWER.search(text) if cut_off else None
    before = text[: field.start()].rpartition("{")[0].rpartition("\n")[2] if field else ""
    return bool(before.strip(" `").removeprefix("json").strip()) and not before.rstrip().endswith(":")


def _in_plain_forms(text: str) -> str:
    """Rewrite LaTeX in JSON, and confidences with a comma or a scale, into forms that version 1 reads."""
    has_final = any(_FINAL_FIELD.match(field[0]) for field in JSON_ANSWER.finditer(text))

    def field(found: re.Match[str]) -> str:
        if has_final and not _FINAL_FIELD.match(found[0]):
            return " "
        return (
            _ESCAPE.sub(lambda escape: escape[0] if escape["json"] else "\\\\", found[0])
            if found["string"]
            else found[0]
        )

    def confidence(found: re.Match[str]) -> str:
        scale = found["stated_after"] or found["stated_first"]
        return f"{found['label']}{found['colon']}{found['number']}" + (f"/{scale}" if scale else "")

    return _CONFIDENCE.sub(confidence, _DECIMAL_COMMA.sub(r"\1.", JSON_ANSWER.sub(field, text)))


def _trimmed(value: str) -> str:
    """A sign or a bar that touches the answer is part of it, as in O- and |x|."""
    bare = value.rstrip(" .,;([|-–—")
    return value[: len(bare) + 1] if bare and value[len(bare) :].startswith(("-", "|")) else bare
