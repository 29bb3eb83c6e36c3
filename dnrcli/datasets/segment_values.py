"""One spelling for a segment's value, whether it comes from a table or is sent to the service."""

import re

import polars as pl

from dnrcli.core import segments
from dnrcli.datasets.tables.words import NO_VALUE

_MEANS_NO_VALUE = re.compile(NO_VALUE)
_WHOLE_NUMBER_WITH_POINT = re.compile(r"^(-?\d+)\.0+$")  # pandas and spreadsheets write 20 as 20.0


def segment_value(value: object) -> str:
    """The value as text. It is empty if the value is not known.

    >>> [segment_value(value) for value in (20, 20.0, " 20.0 ", None, "(not set)")]
    ['20', '20', '20', '', '']
    """
    text = str(value).strip()
    if _MEANS_NO_VALUE.match(text):
        return ""
    return _WHOLE_NUMBER_WITH_POINT.sub(r"\1", text)


def segment_codes(values: pl.Series) -> pl.Series:
    """The code of each value, or null if it is not known. Each distinct value is looked at only once."""
    texts = values.cast(pl.String)
    code_by_text = {}
    for text in texts.unique():
        code = segments.code_of(segment_value(text))
        if code != segments.NO_VALUE:
            code_by_text[text] = code
    if not code_by_text:
        return pl.repeat(None, len(texts), dtype=pl.UInt32, eager=True)
    return texts.replace_strict(code_by_text, default=None, return_dtype=pl.UInt32)
