"""A normal form in which two spellings of an answer are equal, and two different answers are not."""

import re
import unicodedata
from functools import lru_cache

_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]++")
_FRACTION = re.compile("[¼-¾⅐-⅞]")
_SAME = str.maketrans(
    {**dict.fromkeys("‐‑‒–—−", "-"), **dict.fromkeys("‘’´ʼ", "'"), "⁄": "/", "♯": "#", "×": "*", "`": " "}
)
_WRAPPED = re.compile(r"(\*{1,3}|\${1,2})([^*$]++)(?<!\s)\1\.?|\(([^(),]++)\)\.?")
_LATEX_DELIMITERS = re.compile(r"\\[()\[\]]|\\(?=[%$])")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\w++)\}\{(\w++)\}")
_INITIALS = re.compile(r"(?<![\w.])(?:[^\W\d_]\. ?)++(?:[^\W\d_]\b)?")
_TOKEN = re.compile(
    r"""(?P<dotted> \d++(?:\.\d++){2,}+ )
      | (?P<number> [1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d++)? | \d++(?:\.\d++)? | (?<![\w.])\.\d++ )
      | (?P<sign> (?<![\w)])-(?=[$€£]?\.?\d|\w\b) | (?<=\w)-(?![\w\ ]) | (?<=\d)\ ?-\ ?(?=\d)
                | (?<=\b\w)-(?=\w\b) | (?<=\d):(?=\d) )
      | (?P<silent> (?<=\w)'(?=\w) | ^\+(?=\d) )
      | (?P<other> [\W_] )""",
    re.VERBOSE,
)
_SYMBOLS = "#%‰/*@\\′"
_ARTICLE = re.compile(r"\A(?:the|an?) (?=[^\W\d_]{2})(?!(?:major|minor|flat|sharp|positive|negative)\b)")


@lru_cache(256)
def normal_form(text: str) -> str:
    """Lower case, without sentence punctuation or a leading article, and with each number in one spelling.

    Signs and symbols count: -273 is not 273, and C# is not C++. But 1,000 is 1000, and 2.50 is 2.5.
    """
    text = _FRACTION.sub(r" \g<0>", _SUPERSCRIPT.sub(r"^\g<0>", text)).translate(_SAME)
    text = unicodedata.normalize("NFKC", text).translate(_SAME).casefold().strip()
    text = _LATEX_DELIMITERS.sub("", text).strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[2] or wrapped[3]
    text = _LATEX_FRACTION.sub(r"\1/\2", text).replace("&", " and ")
    text = _INITIALS.sub(lambda initials: re.sub(r"[. ]", "", initials[0]) + " ", text)
    brackets = "" if re.search(r"[^\W\d_]{3}", text) else "()[]"

    def spelled(token: re.Match[str]) -> str:
        if token["number"]:
            whole, _, decimals = token[0].replace(",", "").partition(".")
            return f" {whole or 0}.{decimals.rstrip('0')}".removesuffix(".") + " "
        if token["silent"]:
            return ""
        if not token["other"] or token[0] in _SYMBOLS + brackets:
            return f" {token[0]} "
        # A mark, such as a vowel sign, is part of its word.
        return {"M": token[0], "S": f" {token[0]} "}.get(unicodedata.category(token[0])[0], " ")

    return _ARTICLE.sub("", " ".join(_TOKEN.sub(spelled, text).split()))
