"""One table, and its renderings as text. Whatever a cell holds stays text in each of them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

FORMULA_START = r"^[=+\-@]"  # of text that a spreadsheet would run
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ESCAPE_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_ONE_COLUMN = 6  # table columns that fit one column of a two-column page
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
    groups: Sequence[tuple[str, int]] = ()  # headings over the columns, each with how many it spans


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
    over = [name for name, count in table.groups for _ in range(count)] or [""] * len(table.columns)
    columns = [f"{group} {name}" for group, name in zip(over, table.columns, strict=True)]
    head, *body = (map(markdown_text, row) for row in (columns, *table.rows))
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))
    return "\n\n".join(filter(None, (markdown_text(table.title), lines, markdown_text(table.caption)))) + "\n"


def to_latex(table: Table) -> str:
    """For the packages booktabs and graphicx. A table that is wider than its line shrinks to fit."""

    def escaped(text: str) -> str:
        return plain(text).translate(str.maketrans(_LATEX))

    def cell(text: str) -> str:
        figure = re.fullmatch(r"(\d\.\d+)(?: ±(\d\.\d+))?([*†]?)", text)
        written = figure[1] if figure else escaped(text)
        written = rf"\textbf{{{written}}}" if isinstance(text, Strong) else written
        if figure and (figure[2] or figure[3]):
            mark = {"*": "^{*}", "†": r"^{\dagger}", "": ""}[figure[3]]
            written += f"${mark}" + (rf"_{{\pm {figure[2].lstrip('0')}}}$" if figure[2] else "$")
        return written

    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (table.columns, *table.rows))
    over = []
    rules = []
    end = 0
    for name, count in table.groups:
        over.append(rf"\multicolumn{{{count}}}{{c}}{{{escaped(name)}}}")
        rules += [rf"\cmidrule(lr){{{end + 1}-{end + count}}}"] if name else []
        end += count
    marked = any("$" in line for line in body)  # figures with marks line up on their left
    align = "l" * table.text_columns + ("l" if marked else "r") * (len(table.columns) - table.text_columns)
    place = "table*" if len(table.columns) > _ONE_COLUMN else "table"
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        rf"\begin{{{place}}}",
        r"\centering\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escaped('. '.join(filter(None, (table.title, table.caption))))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{align}}}",
        r"\toprule",
        *([" & ".join(over) + r" \\", "".join(rules)] if over else []),
        *(head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\end{{{place}}}",
    ]
    return "\n".join(lines) + "\n"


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
