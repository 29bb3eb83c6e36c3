"""Splits a column of text, such as MIND's histories, into numbered words."""

import numpy as np
import polars as pl
import pyarrow as pa

from dnrcli.core.ragged import Ragged

_SPACE = ord(" ")


def split_into_words(text: pl.Series) -> tuple[Ragged, pl.Series]:
    """Split each row at its spaces. Give each row's words as places in a short series, which is returned too.

    Later steps then work on that series, and not on every word of every row. A word may be in it more than once,
    because the spaces after a word count while the words are numbered.
    For example, the rows "a b a b" and "b" give the lists [0, 1, 0, 2] and [2], and the series ["a", "b", "b"].
    """
    _, offset_buffer, byte_buffer = text.to_arrow().buffers()
    row_starts = np.frombuffer(offset_buffer, np.int64, count=len(text) + 1)  # the last is the end of the text
    is_space = np.frombuffer(byte_buffer, np.uint8, count=row_starts[-1]) == _SPACE

    is_word_start = np.empty(len(is_space) + 1, bool)  # the extra entry marks the end of the text
    is_word_start[1:] = is_space  # a word can start after a space, or where a row starts
    is_word_start[row_starts] = True
    is_word_start[:-1] &= ~is_space
    word_starts = np.flatnonzero(is_word_start)  # the last is the end of the text

    # Each word keeps the spaces after it. So the words lie end to end in the text, and no byte is copied.
    words = pa.LargeStringArray.from_buffers(len(word_starts) - 1, pa.py_buffer(word_starts), byte_buffer)
    numbered = words.dictionary_encode()
    places = Ragged(numbered.indices.to_numpy(), offsets=word_starts.searchsorted(row_starts))
    return places, pl.Series(numbered.dictionary).str.strip_chars_end(" ")
