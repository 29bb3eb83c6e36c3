"""Keywords and topics as readers type them. A keyword is a phrase, or an expression such as `flood NOT sport`."""

import re
from collections.abc import Iterable, Sequence

from dnrcli.briefing.expressions import (
    COMMAS,
    Expression,
    ExpressionError,
    Phrase,
    has_a_word,
    has_operator,
    parse_keyword,
    phrases_of,
    printed,
    split_outside_brackets,
    wanted_phrases,
)
from dnrcli.errors import UsageError

Topics = dict[str, list[str]]
"""The keywords of each topic, by its name."""

UNNAMED = ""  # the name of the topic that holds the keywords given with `--interest`

_ACRONYM = re.compile("[A-Z]{2,3}")  # such as "US" or "WHO", which in small letters would be other words
# Matches a line such as "Cyber: ransomware, data breach". The colon may be the full-width one of Chinese.
# A name cannot contain quotes, so a colon inside a quoted phrase does not end a name.
_NAMED_LINE = re.compile(r'(?s)(?P<name>[^:："]*)[:：](?P<keywords>.*)')
_PLAIN_KEYWORD = re.compile(
    r'"[^"]+"'  # a phrase in double quotes,
    rf'|[^{COMMAS}"\n]+'  # or the text up to a comma, a quote or a line break
)
_MINUS_BEFORE_A_LETTER = r"^-[^\W\d]"  # as in "-sport", but not "-5"
_FINAL_STAR = r"\*$"  # as in "electr*"
_DASH_OR_EQUALS_SIGN = r" [-–=] "  # as in "Cyber - ransomware"
_MINUS_BEFORE_A_LATER_WORD = r" -[^\W\d]"  # as in "Apple -iPhone"
_SMALL_NOT = " not "  # as in "Ukraine not Zelensky"
_SMALL_OR_OR_BAR = r" or |\|"  # as in "flood or storm" and "flood|storm"
_AMPERSAND = " & |&&"  # as in "Google & lawsuit", but not "AT&T"
_MISUNDERSTANDINGS = {  # a pattern in a phrase, and what the reader is told of that phrase
    _MINUS_BEFORE_A_LETTER: "looks for this word. To leave it out, write NOT before it, or make it an exclusion.",
    _FINAL_STAR: "matches only the forms of this word, such as its plural. Add longer words as keywords of their own.",
    _DASH_OR_EQUALS_SIGN: "is taken as words in a row. A topic's name ends with a colon.",
    _MINUS_BEFORE_A_LATER_WORD: "also looks for the word after the minus. To leave it out, write NOT for the minus.",
    _SMALL_NOT: "also looks for the words after “not”. To leave them out, write NOT in capitals.",
    _SMALL_OR_OR_BAR: "is taken as words in a row. To find either part, write OR in capitals, or a comma.",
    _AMPERSAND: "is taken as words in a row. That suits a name. To find both parts anywhere, write AND.",
}


def straight_quotes(text: str) -> str:
    return re.sub("[“”„]", '"', text)


def split_keywords(text: str) -> list[str]:
    """Keywords are separated by commas. A keyword in double quotes is a phrase, and keeps its quotes.

    An expression is one keyword, with the commas inside its brackets. A mistake in it raises an `ExpressionError`.
    """
    keywords = []
    for part in split_outside_brackets(straight_quotes(text)):
        if has_operator(part):
            keyword = _single_spaced(part)
            parse_keyword(keyword)  # only to find mistakes
            keywords.append(keyword)
        else:
            keywords += [_single_spaced(plain) for plain in _PLAIN_KEYWORD.findall(part) if has_a_word(plain)]
    return joined([], keywords)


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def expression_of(keyword: str) -> Expression:
    """A stored keyword may be older than the operators. If it is a faulty expression, it is taken as words in a row."""
    try:
        return parse_keyword(keyword)
    except ExpressionError:
        return Phrase(keyword)


def fault_notes(keywords: Iterable[str]) -> list[str]:
    """A note on each stored keyword that is a faulty expression."""
    notes = []
    for keyword in keywords:
        try:
            parse_keyword(keyword)
        except ExpressionError as error:
            notes.append(f"A saved keyword is taken as words in a row, until you replace it. {error}")
    return notes


def wanted_words(keyword: str) -> str:
    """The keyword without its quotes, operators and negated parts: `Google lawsuit` for `Google AND lawsuit NOT ad`."""
    return " ".join(phrase.strip('"') for phrase in wanted_phrases(expression_of(keyword)))


def standard_spelling(keyword: str) -> str:
    """It is the same for keywords that differ only in letter case, or in how their operators are written."""
    return printed(expression_of(keyword), spell=str.lower)


def is_named_by(keyword: str, typed: str) -> bool:
    """Whether the reader means this keyword by `typed`. Case is ignored, and so are quotes: a shell drops them."""
    typed = _single_spaced(straight_quotes(typed))
    same_text = keyword.replace('"', "").lower() == typed.replace('"', "").lower()
    return same_text or standard_spelling(keyword) == standard_spelling(typed)


def joined(keywords: Sequence[str], more: Iterable[str]) -> list[str]:
    """`keywords`, followed by the items of `more` that repeat no earlier one. Letter case is ignored."""
    result = list(keywords)
    known = {standard_spelling(keyword) for keyword in keywords}
    for keyword in more:
        spelling = standard_spelling(keyword)
        if spelling not in known:
            known.add(spelling)
            result.append(keyword)
    return result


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
        name = _single_spaced(given_name)
        if not name:
            name = keywords[0].replace('"', "") if default_name is None else default_name
        name = known_name(name, topics)
        topics[name] = joined(topics.get(name, []), keywords)
    return topics


def typing_notes(keywords: Iterable[str], exclusions: Iterable[str]) -> list[str]:
    """Warnings about newly typed keywords and exclusions that probably do not mean what the reader thinks."""
    notes = [
        f"“{phrase}” {explanation}"
        for phrase in _unquoted_phrases(keywords)
        for pattern, explanation in _MISUNDERSTANDINGS.items()
        if re.search(pattern, phrase)
    ]
    return notes + [
        f"“{exclusion}” leaves out only articles with these words in a row. To leave out each word, add commas."
        for exclusion in exclusions
        if " " in exclusion and not exclusion.startswith('"') and not has_operator(exclusion)
    ]


def _unquoted_phrases(keywords: Iterable[str]) -> list[str]:
    phrases = [phrase for keyword in keywords for phrase in phrases_of(expression_of(keyword))]
    return [phrase for phrase in phrases if not phrase.startswith('"')]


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
