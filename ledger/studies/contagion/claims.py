"""A claim is an answer in canonical form, so that surface variants of one answer are one claim."""

import hashlib
import re
import string
from collections.abc import Callable, Mapping

from ....schemas.contagion.plan import Matching
from ... import normal_form

_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + "\u2018\u2019\u00b4", " "))
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def normalise(text: str) -> str:
    """TriviaQA's normal form: lower case, no punctuation, no articles, single spaces. It may be empty."""
    lowered = text.replace("_", " ").lower()
    return " ".join(_ARTICLES.sub(" ", lowered.translate(_PUNCTUATION)).split())


NORMAL_FORMS: Mapping[Matching, Callable[[str], str]] = {"triviaqa": normalise, "symbols": normal_form}
"""For each rule of matching, the form in which equal answers are equal text."""


def claim_key(normal: str) -> str:
    """The first 16 hex digits of the SHA-256 of a normal form."""
    return hashlib.sha256(normal.encode()).hexdigest()[:16]
