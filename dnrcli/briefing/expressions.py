"""Expressions with AND, OR, NOT and brackets: their tree, and the parser that topics and searches share.

NOT binds tightest, then AND, then OR. `a NOT b` means `a AND NOT b`, and a comma means OR.
Words side by side are one phrase in a topic's keyword. In a search they must all occur, in any place.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from dnrcli.errors import UsageError

MAX_DEPTH = 10  # brackets and NOTs inside each other; SQLite's parser of full-text queries has a small stack
MAX_LENGTH = 2000  # characters; each phrase costs one pass over the articles
_SHOWN_CHARACTERS = 40  # an error shows this much of the text on each side of the mistake

COMMAS = ",，、;；"  # commas and semicolons, also the Chinese ones
_OPERATORS = ("AND", "OR", "NOT")
_ACRONYMS = ("AND", "OR")  # where one of these stands alone, as in "Portland, OR", it is no operator
_WORD_CHARACTER = rf'[^\s"()（）{COMMAS}]'
_TOKEN = re.compile(
    r'(?P<quoted>"[^"]+")'
    r'|(?P<lone_quote>")'
    r"|(?P<open>[(（])"
    r"|(?P<close>[)）])"
    rf"|(?P<comma>[{COMMAS}\n])"
    rf"|(?P<operator>AND|OR|NOT)(?!{_WORD_CHARACTER})"
    rf"|(?P<word>{_WORD_CHARACTER}+(?:\(\w+\){_WORD_CHARACTER}*)*)"  # it may have brackets of its own, as 401(k) has
)
_LETTER_OR_DIGIT = re.compile(r"\w")
_STARTS_OF_AN_OPERAND = ("word", "quoted", "open", "NOT")
_EDGES_BEFORE = ("start", "open", "comma")
_EDGES_AFTER = ("end", "close", "comma")


@dataclass(frozen=True)
class Phrase:
    text: str  # one or more words; a quoted phrase keeps its quotes


@dataclass(frozen=True)
class Not:
    operand: "Expression"


@dataclass(frozen=True)
class And:
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Or:
    operands: tuple["Expression", ...]


Expression = Phrase | Not | And | Or


class ExpressionError(UsageError):
    """A mistake in an expression. The message shows the text, with an arrow at the place."""

    def __init__(self, text: str, position: int, cause: str) -> None:
        before = text[:position]
        after = text[position:]
        if len(before) > _SHOWN_CHARACTERS:
            before = "…" + before[-_SHOWN_CHARACTERS:]
        if len(after) > _SHOWN_CHARACTERS:
            after = after[:_SHOWN_CHARACTERS] + "…"
        super().__init__(f"At the arrow in “{before}→{after}”: {cause}")


def holds(expression: Expression, has: Callable[[str], bool]) -> bool:
    """Whether an article fits the expression. `has` says whether the article has a phrase."""
    match expression:
        case Phrase(text):
            return has(text)
        case Not(operand):
            return not holds(operand, has)
        case And(operands):
            return all(holds(operand, has) for operand in operands)
        case Or(operands):
            return any(holds(operand, has) for operand in operands)


def needs_a_phrase(expression: Expression) -> bool:
    """False if an article with none of the phrases fits the expression, as it fits `NOT sport`."""
    return not holds(expression, has=lambda phrase: False)


def _signed_phrases(expression: Expression, is_wanted: bool = True) -> Iterator[tuple[str, bool]]:
    """Each phrase, and whether it is wanted. Each NOT around a phrase reverses that."""
    match expression:
        case Phrase(text):
            yield text, is_wanted
        case Not(operand):
            yield from _signed_phrases(operand, not is_wanted)
        case And(operands) | Or(operands):
            for operand in operands:
                yield from _signed_phrases(operand, is_wanted)


def phrases_of(expression: Expression) -> list[str]:
    """All the phrases, without repeats."""
    return list(dict.fromkeys(phrase for phrase, _ in _signed_phrases(expression)))


def wanted_phrases(expression: Expression) -> list[str]:
    """The phrases that are not negated, without repeats."""
    return list(dict.fromkeys(phrase for phrase, is_wanted in _signed_phrases(expression) if is_wanted))


def matching_phrases(expression: Expression, has: Callable[[str], bool]) -> list[str]:
    """The wanted phrases by which an article fits, without repeats. An alternative that fails gives none."""
    if not holds(expression, has):
        return []
    if isinstance(expression, And | Or):
        phrases = [phrase for operand in expression.operands for phrase in matching_phrases(operand, has)]
        return list(dict.fromkeys(phrases))
    return [phrase for phrase in wanted_phrases(expression) if has(phrase)]


def negated_parts(expression: Expression) -> list[Expression]:
    """What stands after each NOT, unless that NOT is itself inside another."""
    match expression:
        case Phrase():
            return []
        case Not(operand):
            return [operand]
        case And(operands) | Or(operands):
            return [part for operand in operands for part in negated_parts(operand)]


def printed(expression: Expression, spell: Callable[[str], str] = str) -> str:
    """The text that parses to this expression. `spell` may change how each phrase is written."""

    def printed_operand(operand: Expression, in_brackets: tuple[type, ...]) -> str:
        text = printed(operand, spell)
        return f"({text})" if isinstance(operand, in_brackets) else text

    match expression:
        case Phrase(text):
            return spell(text)
        case Not(operand):
            return "NOT " + printed_operand(operand, in_brackets=(And, Or))
        case And(operands):
            return " AND ".join(printed_operand(operand, in_brackets=(And, Or)) for operand in operands)
        case Or(operands):
            return " OR ".join(printed_operand(operand, in_brackets=(Or,)) for operand in operands)


@dataclass(frozen=True)
class _Token:
    kind: str  # the name of a group in _TOKEN, or the operator itself, or "start" or "end"
    text: str
    position: int


def _tokens(text: str) -> list[_Token]:
    """The tokens of the text, followed by one of the kind "end"."""
    tokens = [_Token("start", "", 0)]
    for found in _TOKEN.finditer(text):
        kind = found["operator"] or str(found.lastgroup)
        tokens.append(_Token(kind, found[0], found.start()))
    tokens.append(_Token("end", "", len(text)))
    for index in range(1, len(tokens) - 1):
        before, token, after = tokens[index - 1 : index + 2]
        stands_alone = before.kind in _EDGES_BEFORE and after.kind in _EDGES_AFTER
        if stands_alone and token.kind in _ACRONYMS:
            tokens[index] = replace(token, kind="quoted", text=f'"{token.text}"')
    return tokens[1:]


def has_operator(text: str) -> bool:
    """A text without an operator is no expression. Its brackets are then part of a name, as in `Amazon (company)`."""
    return any(token.kind in _OPERATORS for token in _tokens(text))


def split_outside_brackets(text: str) -> list[str]:
    """The parts of the text between its commas and line breaks. Those in brackets or quotes do not count."""
    parts = []
    start = 0
    depth = 0
    for token in _tokens(text):
        if token.kind == "open":
            depth += 1
        elif token.kind == "close":
            depth = max(depth - 1, 0)
        elif token.kind == "comma" and depth == 0:
            parts.append(text[start : token.position])
            start = token.position + 1
    return [*parts, text[start:]]


def parse_keyword(text: str) -> Expression:
    """One keyword of a topic, or one exclusion."""
    if not has_operator(text):
        return Phrase(text)
    return _Parser(text, is_search=False).whole_text()


def parse_search(text: str) -> Expression:
    """A search that has an operator. Outside brackets, its commas are only spaces."""
    parts = [f'"{part.strip()}"' if part.strip() in _ACRONYMS else part for part in split_outside_brackets(text)]
    return _Parser(" ".join(parts), is_search=True).whole_text()


def _combined(operator: type[And] | type[Or], operands: Sequence[Expression]) -> Expression:
    return operands[0] if len(operands) == 1 else operator(tuple(operands))


class _Parser:
    """A recursive-descent parser. `depth` counts the brackets and NOTs around the part that a method reads."""

    def __init__(self, text: str, is_search: bool) -> None:
        self.text = text
        self.is_search = is_search
        self.tokens = _tokens(text)
        if is_search:  # a search ignores signs that stand alone, such as the & of "Marks & Spencer"
            self.tokens = [token for token in self.tokens if token.kind != "word" or has_a_word(token.text)]
        self.index = 0  # of the next token

    @property
    def next(self) -> _Token:
        return self.tokens[self.index]

    def take(self) -> _Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def error(self, token: _Token, cause: str) -> ExpressionError:
        return ExpressionError(self.text, token.position, cause)

    def whole_text(self) -> Expression:
        if len(self.text) > MAX_LENGTH:
            cause = f"an expression may have at most {MAX_LENGTH:,} characters. Divide it into several."
            raise ExpressionError(self.text, MAX_LENGTH, cause)
        for token in self.tokens:
            if token.kind == "lone_quote":
                raise self.error(token, "this quote is never closed. Close it, or remove it.")
        expression = self.joined_by_or(depth=0)
        if self.next.kind == "close":
            raise self.error(self.next, "this bracket was never opened. Open it, or remove it.")
        return expression

    def joined_by_or(self, depth: int) -> Expression:
        operands = [self.joined_by_and(depth)]
        while self.next.kind in ("OR", "comma"):
            self.take()
            operands.append(self.joined_by_and(depth))
        return _combined(Or, operands)

    def joined_by_and(self, depth: int) -> Expression:
        """The operands between two ORs, which must all hold."""
        first_index = self.index
        operands = [self.operand(depth)]
        while self.next.kind in ("AND", *_STARTS_OF_AN_OPERAND):
            if self.next.kind == "AND":
                self.take()
            elif self.next.kind != "NOT" and not self.is_search:
                raise self.error(self.next, "AND, OR or NOT is missing. If it is all one name, put it in quotes.")
            operands.append(self.operand(depth))
        expression = _combined(And, operands)
        if depth == 0 and not needs_a_phrase(expression):
            first_not = next(token for token in self.tokens[first_index:] if token.kind == "NOT")
            raise self.error(first_not, "NOT alone would match nearly everything. Say what to find: flood NOT sport.")
        return expression

    def operand(self, depth: int) -> Expression:
        if self.next.kind not in _STARTS_OF_AN_OPERAND:
            raise self.missing_operand()
        if self.next.kind in ("word", "quoted"):
            return self.phrase()
        token = self.take()
        if depth == MAX_DEPTH:
            raise self.error(token, f"brackets and NOTs may be at most {MAX_DEPTH} deep. Remove some.")
        if token.kind == "NOT":
            return Not(self.operand(depth + 1))
        expression = self.joined_by_or(depth + 1)
        if self.take().kind != "close":
            raise self.error(token, "this bracket is never closed. Close it, or remove it.")
        return expression

    def phrase(self) -> Phrase:
        first = self.take()
        words = [first.text]
        joins_words = first.kind == "word" and not self.is_search
        while joins_words and self.next.kind == "word":
            words.append(self.take().text)
        text = " ".join(words)
        if not has_a_word(text):
            raise self.error(first, "this has no letter or digit to look for. Write a word, or remove it.")
        return Phrase(text)

    def missing_operand(self) -> ExpressionError:
        """The error names the operator that dangles, if there is one."""
        advice = "Add one, or put a name with this word in quotes."
        if self.index > 0:
            previous = self.tokens[self.index - 1]
            if previous.kind in _OPERATORS:
                return self.error(previous, f"{previous.text} needs a word after it. {advice}")
        if self.next.kind in _OPERATORS:
            return self.error(self.next, f"{self.next.text} needs a word before it. {advice}")
        return self.error(self.next, "a word is missing. Add one, or remove the bracket or comma.")


def has_a_word(text: str) -> bool:
    return _LETTER_OR_DIGIT.search(text) is not None
