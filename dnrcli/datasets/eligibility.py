"""Which articles may be listed: a table's `eligible` column, and the file given to `--eligible`."""

import re
from pathlib import Path

import polars as pl

from dnrcli.core.addresses import Addresses
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.columns import ColumnRules, key
from dnrcli.datasets.tables.reading import read_table
from dnrcli.datasets.tables.table import UserTable
from dnrcli.errors import InputError

_TICKS = ("✓", "✔", "☑", "✅")
_YES = ("yes", "y", "true", "t", "1", "on", "eligible", "x", *_TICKS)
_NO = ("no", "n", "false", "f", "0", "off", "ineligible", "not eligible", "✗", "✘", "❌", "☐")
_HIDING_NAMES = r"el+[ie]g[ai]b|embargo|^(is)?(deleted|hidden|withdrawn|retracted|unpublished|draft)$"
_EMOJI_STYLE = "\ufe0f"  # an invisible character that phones put after a tick


def eligibility(word: str) -> bool:
    """Raises ValueError for an unknown or blank word."""
    plain = _plain(word)
    if plain not in _YES + _NO:
        raise ValueError(f"{word[:40]!r} is neither yes nor no. Write yes or no, true or false, or 1 or 0.")
    return plain in _YES


def may_mean_eligibility(name: str) -> bool:
    """Whether a column or key that nothing reads looks as if it should keep an article out."""
    return bool(re.search(_HIDING_NAMES, key(name)))


def _plain(word: str) -> str:
    return word.replace(_EMOJI_STYLE, "").strip().lower()


def eligible_column(table: UserTable) -> pl.Series:
    """Whether each row is eligible. A blank among yes-words is a no. Among no-words it is null, and changes nothing."""
    cells = table.ids("eligible", filled=False)

    def refusal(word: str, cause: str) -> InputError:
        return table.complain((cells == word).arg_true()[0], f"in the column {table.source['eligible']}, {cause}")

    words = cells.unique(maintain_order=True).to_list()
    meanings: dict[str, bool | None] = {}
    for word in filter(None, words):
        try:
            meanings[word] = eligibility(word)
        except ValueError as error:
            raise refusal(word, str(error)) from None
    answers = set(meanings.values())
    if "" in words:
        if len(answers) != 1:
            others = "other cells say both yes and no" if answers else "so are all the others"
            raise refusal("", f"the cell is blank, and {others}. Write yes or no.")
        meanings[""] = False if answers.pop() else None
    elif answers == {True} and any(_plain(word) in _TICKS for word in words):
        for word in words:
            if _plain(word) == "x":
                raise refusal(word, f"{word!r} beside ticks could mean no. Write yes or no.")
    return cells.replace_strict(meanings, return_dtype=pl.Boolean).alias("eligible")


def read_eligible(path: Path, rules: ColumnRules, known: pl.DataFrame) -> pl.Series:
    """The ids that the file allows, as `known` spells them. An article with rows that disagree is not allowed."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. --eligible takes one table, with a column news_id.")
    table = read_table(InputFile.on_disk(path), rules)
    table.require("news_id")
    ids = table.ids("news_id")
    if ids.str.contains("/", literal=True).any():
        addresses = Addresses(known)
        ids = pl.Series("news_id", [addresses.resolve(text) for text in ids], pl.String)
    if table.has("eligible"):
        denied = ids.filter(~eligible_column(table))
        ids = ids.filter(~ids.is_in(denied.implode()))
    return ids.unique(maintain_order=True)
