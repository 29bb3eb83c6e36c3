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
_INVISIBLE = r"[\u00ad\u034f\u061c\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]"  # soft hyphens, joiners and the like
_ACCENTS = r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]"  # combining accents, and Hebrew and Arabic vowel marks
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
    """Without the characters that take no space."""
    return re.sub(_INVISIBLE, "", text)


def visible_column(texts: "pl.Series") -> "pl.Series":
    return texts.str.replace_all(_INVISIBLE, "")


def without_accents(text: str) -> str:
    """`é` becomes `e`, and `ł` becomes `l`. The text must be in lower case."""
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare.translate(_TO_PLAIN_LETTERS))


def without_accents_column(texts: "pl.Series") -> "pl.Series":
    bare = texts.str.normalize("NFD").str.replace_all(_ACCENTS, "")
    return bare.str.replace_many(_PLAIN_LETTERS).str.normalize("NFC")
