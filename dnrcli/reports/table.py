"""A table, and how it is written as Markdown, LaTeX or CSV.

Cells often hold text from outside, such as headlines. Each format escapes it, so that it cannot act as markup or code.
"""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

FORMULA_START = r"^[=+\-@]"  # A spreadsheet runs text as a formula if it starts with =, +, - or @.

_CONTROL = re.compile(
    r"""
      [\x00-\x08\x0b-\x1f\x7f-\x9f]  # a control character other than tab and newline
    | [\u202a-\u202e\u2066-\u2069]   # a Unicode mark that changes the direction of text
    """,
    re.VERBOSE,
)
# A terminal's escape code. \x1b is the character ESC, and \x07 is BEL.
_ESCAPE_CODE = re.compile(
    r"""
    # A code that changes a colour or moves the cursor, such as ESC[31m for red:
    \x1b\[
    [0-9:;<=>?]*    # its parameters
    [\x20-\x2f]*    # optional modifiers: a space, or punctuation up to "/"
    [@-~]           # one last character, usually a letter, which names the action
    |
    # A code that sets the window's title or makes a link, such as ESC]0;Title BEL:
    \x1b\]
    [^\x07\x1b]*    # its text
    (\x07|\x1b\\)   # its end: BEL, or ESC and a backslash
    """,
    re.VERBOSE,
)
_WEB_ADDRESS = re.compile(r"https?://[^\s/]", re.IGNORECASE)  # the scheme and the host's first character: "https://e"
_UNSAFE_IN_LINK = re.compile(
    r"""
      [\x00-\x20\x7f-\x9f]  # a control character or a space
    | [<>"\\`()|]           # punctuation that could end a link in HTML or Markdown
    """,
    re.VERBOSE,
)
_SPECIAL_IN_MARKDOWN = re.compile(
    r"""
      [\\`*_\[\]<>|~&$]  # a character of Markdown's syntax
    | :(?=//)            # the colon of "https://", from which Markdown would make a link
    | (?<=www)\.         # the dot of "www.", for the same reason
    """,
    re.VERBOSE,
)

_MATH_MODE = re.compile(r"(?<!\\)\$")  # a dollar sign without a backslash before it
_MOST_COLUMNS_IN_HALF_A_PAGE = 6  # a LaTeX table with more columns spans both halves of a two-column paper
# A cell with a result, such as "0.6412 ±0.004†".
_RESULT = re.compile(
    r"""
    (?P<mean>\d\.\d+)
    (?:[ ]±(?P<spread>\d\.\d+))?  # the spread between seeds, if there is one
    (?P<mark>[*†]?)               # the mark of a significant difference, if there is one
    """,
    re.VERBOSE,
)
_LATEX_MARKS = {"*": "^{*}", "†": r"^{\dagger}", "": ""}
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After the \\ that ends a row, LaTeX would read a bare [ or * as an option of that command.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "†": r"\dag{}",
    }
)


class Strong(str):
    """A cell that is shown in bold."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    caption: str = ""
    text_column_count: int = 1  # The columns after these hold numbers.
    groups: Sequence[tuple[str, int]] = ()  # headings above the columns, each with the number of columns that it spans


def safe_line(text: str) -> str:
    """The text on one line, without escape codes and control characters."""
    text = _ESCAPE_CODE.sub("", text)
    text = _CONTROL.sub(" ", text)
    return " ".join(text.split())


def web_link(url: str) -> str:
    """The address, with every character that could end a link encoded. Empty if it is not a web address."""
    url = url.strip()
    if not _WEB_ADDRESS.match(url):
        return ""
    return _UNSAFE_IN_LINK.sub(_percent_encoded, url)


def _percent_encoded(match: re.Match[str]) -> str:
    """For example, a space becomes "%20"."""
    code = ord(match.group())
    return f"%{code:02X}"


def markdown_text(text: str) -> str:
    escaped = _SPECIAL_IN_MARKDOWN.sub(lambda match: "\\" + match.group(), safe_line(text))
    return f"**{escaped}**" if isinstance(text, Strong) else escaped


def to_markdown(table: Table) -> str:
    columns = table.columns
    if table.groups:  # Markdown has only one row of headings, so each column's name begins with its group's.
        group_of_column: list[str] = []
        for group, span in table.groups:
            group_of_column += [group] * span
        columns = [f"{group} {name}" for group, name in zip(group_of_column, columns, strict=True)]
    alignments = ["---" if place < table.text_column_count else "--:" for place in range(len(columns))]
    lines = [
        _markdown_line(map(markdown_text, columns)),
        _markdown_line(alignments),
        *(_markdown_line(map(markdown_text, row)) for row in table.rows),
    ]
    paragraphs = [markdown_text(table.title), "\n".join(lines), markdown_text(table.caption)]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"


def _markdown_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def to_latex(table: Table) -> str:
    """The table in LaTeX. It needs the packages booktabs and graphicx. If it is too wide, it shrinks to fit."""
    body = [_latex_line(map(_latex_cell, row)) for row in table.rows]
    has_marks = any(_MATH_MODE.search(line) for line in body)  # `_latex_cell` writes marks and spreads in math mode
    number_alignment = "l" if has_marks else "r"  # Marks differ in width, so marked numbers line up on the left.
    number_column_count = len(table.columns) - table.text_column_count
    alignments = "l" * table.text_column_count + number_alignment * number_column_count  # such as "lrr"
    needs_whole_page_width = len(table.columns) > _MOST_COLUMNS_IN_HALF_A_PAGE
    environment = "table*" if needs_whole_page_width else "table"
    caption = ". ".join(part for part in (table.title, table.caption) if part)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        _latex_command("begin", environment),
        r"\centering\setlength{\tabcolsep}{4pt}",
        _latex_command("caption", _latex_text(caption)),
        # The box's width is the table's or the line's, whichever is less. "!" keeps the table's proportions.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        _latex_command("begin", "tabular", alignments),
        r"\toprule",
        *_latex_group_lines(table.groups),
        _latex_line(map(_latex_cell, table.columns)),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",  # The second brace closes \resizebox.
        _latex_command("end", environment),
    ]
    return "\n".join(lines) + "\n"


def _latex_group_lines(groups: Sequence[tuple[str, int]]) -> list[str]:
    """A line with the groups' headings, and a line that underlines them."""
    if not groups:
        return []
    headings = []
    underlines = []
    first_column = 1
    for name, span in groups:
        headings.append(_latex_command("multicolumn", str(span), "c", _latex_text(name)))
        if name:
            underlines.append(_latex_command("cmidrule(lr)", f"{first_column}-{first_column + span - 1}"))
        first_column += span
    return [_latex_line(headings), "".join(underlines)]


def _latex_cell(text: str) -> str:
    """In a result such as "0.6412 ±0.004†", the mark becomes a superscript and the spread a subscript."""
    result = _RESULT.fullmatch(text)
    cell = result["mean"] if result else _latex_text(text)
    if isinstance(text, Strong):
        cell = _latex_command("textbf", cell)
    if not result:
        return cell
    sub_and_superscript = _LATEX_MARKS[result["mark"]]
    if result["spread"]:
        short_spread = result["spread"].lstrip("0")  # "0.004" becomes ".004"
        sub_and_superscript += r"_{\pm " + short_spread + "}"
    return f"{cell}${sub_and_superscript}$" if sub_and_superscript else cell


def _latex_text(text: str) -> str:
    return safe_line(text).translate(_LATEX_ESCAPES)


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_command(name: str, *arguments: str) -> str:
    r"""For example, \begin{tabular}{lrr}."""
    return "\\" + name + "".join("{" + argument + "}" for argument in arguments)


def to_csv(records: Sequence[Mapping[str, object]], columns: Iterable[str] = ()) -> str:
    """`columns` come first, and then every other key of the records."""
    all_keys = [key for record in records for key in record]
    header = list(dict.fromkeys([*columns, *all_keys]))  # each name once, in order
    out = io.StringIO()
    writer = csv.DictWriter(out, header, lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerow({key: _csv_cell(value) for key, value in record.items()})
    return out.getvalue()


def _csv_cell(value: object) -> object:
    """A number stays a number. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = safe_line(value)
    return "'" + text if re.match(FORMULA_START, text) else text
