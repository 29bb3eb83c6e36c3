"""Keywords and topics as readers type them."""

import re
from collections.abc import Iterable, Sequence

from dnrcli.errors import UsageError

Topics = dict[str, list[str]]
"""The keywords of each topic, by its name."""

UNNAMED = ""  # the name of the topic that holds the keywords given with `--interest`

_ACRONYM = re.compile("[A-Z]{2,3}")  # such as "US" or "WHO", which in small letters would be other words
# Matches a line such as "Cyber: ransomware, data breach". The colon may be the full-width one of Chinese.
# A name cannot contain quotes, so a colon inside a quoted phrase does not end a name.
_NAMED_LINE = re.compile(r'(?s)(?P<name>[^:："]*)[:：](?P<keywords>.*)')
_KEYWORD = re.compile(
    r'"[^"]+"'  # a phrase in double quotes,
    r'|[^,，、;；"\n]+'  # or the text up to a comma or semicolon (also a Chinese one), a quote or a line break
)
_LETTER_OR_DIGIT = re.compile(r"\w")
_BOOLEAN_OPERATOR = r" (?:AND|OR|NOT) "  # as in "bus OR tram"
_MINUS_BEFORE_A_LETTER = r"^-[^\W\d]"  # as in "-sport", but not "-5"
_FINAL_STAR = r"\*$"  # as in "electr*"
_DASH_OR_EQUALS_SIGN = r" [-–=] "  # as in "Cyber - ransomware"
_MISUNDERSTANDINGS = {  # a pattern in a keyword, and what the reader is told of that keyword
    _BOOLEAN_OPERATOR: "is taken as words in a row. Put commas between keywords: any one of them is enough.",
    _MINUS_BEFORE_A_LETTER: "looks for this word. To leave it out, make it an exclusion.",
    _FINAL_STAR: "matches only the forms of this word, such as its plural. Add longer words as keywords of their own.",
    _DASH_OR_EQUALS_SIGN: "is taken as words in a row. A topic's name ends with a colon.",
}


def straight_quotes(text: str) -> str:
    return re.sub("[“”„]", '"', text)


def split_keywords(text: str) -> list[str]:
    """Keywords are separated by commas. A keyword in double quotes is a phrase, and keeps its quotes."""
    parts = _KEYWORD.findall(straight_quotes(text))
    keywords = [" ".join(part.split()) for part in parts if _LETTER_OR_DIGIT.search(part)]
    return list(dict.fromkeys(keywords))


def joined(keywords: Sequence[str], more: Iterable[str]) -> list[str]:
    """`keywords`, followed by the items of `more` that are not among them. Letter case is ignored."""
    known = {keyword.lower() for keyword in keywords}
    return [*keywords, *(keyword for keyword in more if keyword.lower() not in known)]


def known_name(name: str, topics: Iterable[str]) -> str:
    """If one of `topics` differs from `name` only in letter case, return its spelling. Otherwise return `name`."""
    return next((known for known in topics if known.lower() == name.lower()), name)


def parse_topics(lines: Iterable[str], default_name: str | None = None) -> Topics:
    """Each line is `NAME: KEYWORDS`. Lines with the same name are merged into one topic.

    A line without a name belongs to the topic `default_name`. If that is None, its first keyword becomes its name.
    """
    topics: Topics = {}
    for line in lines:
        named = _NAMED_LINE.fullmatch(line)
        given_name, keyword_text = named.groups() if named else ("", line)
        keywords = split_keywords(keyword_text)
        if not keywords:
            raise UsageError(f'The topic {line!r} has no keywords. Write it as "Cyber: ransomware, data breach".')
        name = " ".join(given_name.split())
        if not name:
            name = keywords[0].strip('"') if default_name is None else default_name
        name = known_name(name, topics)
        topics[name] = joined(topics.get(name, []), keywords)
    return topics


def typing_notes(keywords: Iterable[str], exclusions: Iterable[str]) -> list[str]:
    """Warnings about newly typed keywords and exclusions that probably do not mean what the reader thinks."""
    notes = [
        f"“{keyword}” {explanation}"
        for keyword in keywords
        for pattern, explanation in _MISUNDERSTANDINGS.items()
        if re.search(pattern, keyword) and not keyword.startswith('"')
    ]
    return notes + [
        f"“{exclusion}” leaves out only articles with these words in a row. To leave out each word, add commas."
        for exclusion in exclusions
        if " " in exclusion and not exclusion.startswith('"')
    ]


def is_literal(keyword: str) -> bool:
    """A quoted phrase, or an acronym in capitals, must occur as written."""
    return keyword.startswith('"') or _ACRONYM.fullmatch(keyword) is not None


def literal_pattern(phrase: str) -> str:
    """A pattern for the phrase as written. Its small letters match capitals too, and its spaces match hyphens."""

    def pattern_of(letter: str) -> str:
        if letter.isspace():
            return r"[\s-]+"
        return f"(?i:{letter})" if letter.islower() else re.escape(letter)

    return "".join(map(pattern_of, phrase))
