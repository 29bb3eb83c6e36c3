"""One table, and its renderings as text. Whatever a cell holds stays text in each of them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

FORMULA_START = r"^[=+\-@]"  # of text that a spreadsheet would run
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ESCAPE_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
}


class Strong(str):
    """A cell to be set in bold."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    caption: str = ""
    text_columns: int = 1  # those after them hold numbers


def plain(text: str) -> str:
    """One line without escape codes and control characters."""
    return " ".join(_CONTROL.sub(" ", _ESCAPE_CODE.sub("", text)).split())


def web_link(url: str) -> str:
    """The address if it is a web address, with nothing in it that could end a link; otherwise empty."""
    url = url.strip()
    if not re.match(r"(?i)https?://[^\s/]", url):
        return ""
    return re.sub(r"[\x00-\x20\x7f-\x9f<>\"\\`()|]", lambda found: f"%{ord(found[0]):02X}", url)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>|~&$]|:(?=//)|(?<=www)\.", r"\\\g<0>", plain(text))
    return f"**{escaped}**" if isinstance(text, Strong) else escaped


def to_markdown(table: Table) -> str:
    rule = ["---" if place < table.text_columns else "--:" for place in range(len(table.columns))]
    head, *body = (map(markdown_text, row) for row in (table.columns, *table.rows))
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))
    return "\n\n".join(filter(None, (markdown_text(table.title), lines, markdown_text(table.caption)))) + "\n"


def to_latex(table: Table) -> str:
    def cell(text: str) -> str:
        escaped = plain(text).translate(str.maketrans(_LATEX))
        return rf"\textbf{{{escaped}}}" if isinstance(text, Strong) else escaped

    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (table.columns, *table.rows))
    align = "l" * table.text_columns + "r" * (len(table.columns) - table.text_columns)
    caption = cell(". ".join(filter(None, (table.title, table.caption))))
    start = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{align}}}", r"\hline"]
    return "\n".join([*start, head, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def to_csv(records: Sequence[Mapping[str, object]], columns: Iterable[str] = ()) -> str:
    """Numbers stay numbers. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        if not isinstance(value, str | list):
            return value
        text = plain("; ".join(map(str, value)) if isinstance(value, list) else value)
        return "'" + text if re.match(FORMULA_START, text) else text

    out = io.StringIO()
    writer = csv.DictWriter(
        out, dict.fromkeys([*columns, *(key for row in records for key in row)]), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows({key: cell(value) for key, value in row.items()} for row in records)
    return out.getvalue()
