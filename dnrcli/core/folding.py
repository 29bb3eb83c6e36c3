"""Folding: one spelling for texts that a reader takes to be the same.

Each step exists for one text and for a column of them. A test checks that the two agree.

>>> without_accents(fold("Łódź"))
'lodz'
"""

import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Both Python and polars read these patterns.
_INVISIBLE = (
    "["
    r"\u00ad"  # soft hyphen
    r"\u034f"  # combining grapheme joiner
    r"\u061c"  # Arabic letter mark
    r"\u200b-\u200f"  # zero-width space and joiners, and marks of writing direction
    r"\u2060-\u2064"  # word joiner, and invisible mathematical operators
    r"\ufe00-\ufe0f"  # variation selectors
    r"\ufeff"  # byte order mark
    "]"
)
_ACCENTS = (
    "["
    r"\u0300-\u036f"  # combining accents
    r"\u0591-\u05c7"  # Hebrew accents and vowel marks
    r"\u064b-\u065f"  # Arabic vowel marks
    "]"
)
# Removing accents does not change these letters, so they are replaced one by one.
_PLAIN_LETTERS = {"ł": "l", "ı": "i", "ß": "ss", "ς": "σ", "đ": "d"}
_TO_PLAIN_LETTERS = str.maketrans(_PLAIN_LETTERS)


def normalise(text: str) -> str:
    """Unicode's NFKC form, with straight apostrophes. Capitals stay."""
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def normalise_column(texts: "pl.Series") -> "pl.Series":
    return texts.str.normalize("NFKC").str.replace_all("’", "'", literal=True)


def fold(text: str) -> str:
    """Normalised, and in lower case."""
    return normalise(text).lower()


def fold_column(texts: "pl.Series") -> "pl.Series":
    return normalise_column(texts).str.to_lowercase()


def fold_category(name: str) -> str:
    """A category's name as datasets store it: NFKC, in lower case. Unlike `fold`, it keeps curly apostrophes."""
    return unicodedata.normalize("NFKC", name).lower()


def fold_category_column(names: "pl.Series") -> "pl.Series":
    return names.str.normalize("NFKC").str.to_lowercase()


def visible(text: str) -> str:
    """The text without its zero-width characters."""
    return re.sub(_INVISIBLE, "", text)


def visible_column(texts: "pl.Series") -> "pl.Series":
    return texts.str.replace_all(_INVISIBLE, "")


def without_accents(text: str) -> str:
    """`é` becomes `e`, and `ł` becomes `l`. The text must be in lower case."""
    decomposed = unicodedata.normalize("NFD", text)  # each accent is now a character of its own
    bare = re.sub(_ACCENTS, "", decomposed)
    return unicodedata.normalize("NFC", bare.translate(_TO_PLAIN_LETTERS))


def without_accents_column(texts: "pl.Series") -> "pl.Series":
    bare = texts.str.normalize("NFD").str.replace_all(_ACCENTS, "")
    return bare.str.replace_many(_PLAIN_LETTERS).str.normalize("NFC")
