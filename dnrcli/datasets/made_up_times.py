"""Times for a file in MIND's layout that has none. Its lines are spread evenly over some days, in their order."""

import re
from dataclasses import dataclass

import polars as pl

from dnrcli.core import ages
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.words import holds_word

_FIRST_DAY = 946_684_800  # 2000-01-01, in Unix seconds
# A file that names no split is split later, by time. By default, validation and test then get one day each.
# With ten days, that is a tenth of the lines each.
_DAYS_OF_WHOLE_LOG = range(10)
_NOT_LETTER_OR_DIGIT = r"[\W_]"
# A file may hold one split alone. These days keep such files in order: training, then validation, then test.
# Each key is a pattern for a word in the file's name, or for the last word in its folder's name.
_DAYS_OF_SPLITS = {"train": range(9), "(dev|val|valid|validation)": range(9, 10), "test": range(10, 11)}


@dataclass(frozen=True)
class MadeUpTimes:
    days: range  # counted from _FIRST_DAY
    line_count: int

    @classmethod
    def for_file(cls, file: InputFile) -> "MadeUpTimes":
        # The file is read in blocks of whole lines. `first_line` is the number of a block's first line.
        last_lines_of_blocks = (first_line + block.rstrip().count(b"\n") for first_line, block in file.blocks())
        line_count = max(last_lines_of_blocks)
        return cls(_days_of(file), line_count)

    def of_lines(self, line_numbers: pl.Series) -> pl.Series:
        """Unix seconds as text, as if the file held them. The first line has the number 1."""
        start = _FIRST_DAY + self.days.start * ages.DAY
        duration = len(self.days) * ages.DAY
        lines_before = line_numbers.cast(pl.Int64) - 1
        seconds_after_start = lines_before * duration // self.line_count
        return (start + seconds_after_start).cast(pl.String)


def _days_of(file: InputFile) -> range:
    """A file of one split, such as `MINDsmall_dev/behaviors.tsv`, gets that split's days."""
    folder_name = file.path.absolute().parent.name.removesuffix(".zip")
    last_word_of_folder = re.split(_NOT_LETTER_OR_DIGIT, folder_name)[-1]
    for name in (file.name, last_word_of_folder):
        for split_pattern, days in _DAYS_OF_SPLITS.items():
            if holds_word(name, split_pattern):
                return days
    return _DAYS_OF_WHOLE_LOG
