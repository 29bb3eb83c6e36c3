"""The full-text index of the articles."""

import re
from collections.abc import Collection, Iterator

from dnrcli.briefing.archive.database import IN_LIST, Database, listed
from dnrcli.briefing.expressions import And, Expression, Not, Or, Phrase, needs_a_phrase, wanted_phrases
from dnrcli.core.folding import fold, visible, without_accents

# The indexed columns of the table `articles`. `folded` is a normalised copy of the text: see `folded_copy`.
_COLUMNS = "title, abstract, body, other_text, tags, versions, folded"
# English stems, without accents. Letters, numbers, private characters and combining marks make up words.
_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"

RUN_TOGETHER = re.compile(
    r"["
    r"\u0e00-\u0eff"  # Thai and Lao
    r"\u1000-\u109f"  # Burmese
    r"\u1780-\u17ff"  # Khmer
    r"\u3040-\u30ff"  # Japanese kana
    r"\u3400-\u9fff"  # Chinese characters
    r"\uac00-\ud7af"  # Korean
    r"]"
)
"""A character of a script that does not put a space between all words. Each is indexed as a word of its own."""

_NEEDS_FOLDING = re.compile(
    r"[^"  # any character except these, which SQLite's tokenizer reads well:
    r"\x00-\xac\xae-\xde\xe0-\xff"  # ASCII and Latin-1, without the soft hyphen and ß
    r"\u2010-\u2027"  # dashes, quotation marks and other common punctuation
    r"\u20ac"  # the euro sign
    r"]"
)
_POSSESSIVE_QUOTE_OR_NUL = re.compile(r"""'s\b|["\0]""")  # the 's of "Ann's", a double quote, or a NUL character


def _as_indexed(text: str) -> str:
    """In lower case, without accents or invisible characters. Articles and queries are both treated so."""
    plain = without_accents(fold(visible(text)))
    return RUN_TOGETHER.sub(r" \g<0> ", plain)  # puts spaces around each such character


def folded_copy(text: str) -> str:
    """The text for the column `folded`. It is empty if SQLite's own tokenizer reads the original well."""
    return _as_indexed(text) if _NEEDS_FOLDING.search(text) else ""


class Index:
    """An FTS5 index over the table of articles.

    It holds no text of its own, and needs an article's old text to remove it. So call `remove` before an article is
    changed or deleted. A `num` is an article's number in the table.

    An archive that is only in memory is never searched. It has no index, so `exists` is False.
    """

    def __init__(self, database: Database, exists: bool) -> None:
        self.database = database
        self.exists = exists

    def create(self) -> None:
        options = f'content=articles, content_rowid=num, columnsize=0, tokenize="{_TOKENIZER}"'
        self.database.execute(f"CREATE VIRTUAL TABLE search USING fts5({_COLUMNS}, {options})")

    def add(self, nums: Collection[int]) -> None:
        if self.exists and nums:
            # IN_LIST reads its values from one parameter: the JSON array that `listed` makes.
            rows = f"SELECT num, {_COLUMNS} FROM articles WHERE num IN {IN_LIST}"
            self.database.execute(f"INSERT INTO search (rowid, {_COLUMNS}) {rows}", [listed(nums)])

    def remove(self, nums: Collection[int]) -> None:
        if self.exists and nums:
            # FTS5 removes a row when it is sent the command 'delete' together with the row's indexed text.
            rows = f"SELECT 'delete', num, {_COLUMNS} FROM articles WHERE num IN {IN_LIST}"
            self.database.execute(f"INSERT INTO search (search, rowid, {_COLUMNS}) {rows}", [listed(nums)])

    def candidates(self, expression: Expression, first_num: int) -> Iterator[int]:
        """The articles from `first_num` on that have what the expression wants, the last fetched first.

        The caller must check the expression's NOTs. The index cannot, because it does not tell `US` from `us`.
        """
        found = "SELECT rowid FROM search WHERE search MATCH ? AND rowid >= ? ORDER BY rowid DESC"
        return (row[0] for row in self.database.execute(found, (_wanted_query(expression), first_num)))

    def having(self, phrase: str, first_num: int, last_num: int) -> set[int]:
        """The articles from `first_num` to `last_num` that have the phrase. A final * matches any ending."""
        found = "SELECT rowid FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?"
        return {row[0] for row in self.database.execute(found, (_quoted(phrase), first_num, last_num))}


def _wanted_query(expression: Expression) -> str:
    """An FTS5 query that finds every article that fits the expression, and perhaps others."""
    match expression:
        case Phrase(text):
            return _quoted(text)
        case And(operands):
            # An operand such as `NOT sport` fits without any phrase, so there is nothing to look up. It is left out.
            parts = [_wanted_query(operand) for operand in operands if needs_a_phrase(operand)]
            return "(" + " AND ".join(parts) + ")"
        case Or(operands):
            parts = [_wanted_query(operand) for operand in operands]
        case Not():  # only a double negation comes here, such as NOT (NOT a AND NOT b)
            parts = [_quoted(phrase) for phrase in wanted_phrases(expression)]
    return "(" + " OR ".join(parts) + ")"


def _quoted(phrase: str) -> str:
    """The phrase in double quotes, so that FTS5 reads no operators in it.

    A possessive 's is removed. So are double quotes and NUL characters, which would end the quoted string.
    """
    words = _POSSESSIVE_QUOTE_OR_NUL.sub(" ", _as_indexed(phrase))
    return f'"{words}"*' if phrase.endswith("*") else f'"{words}"'
