"""Figures as inline SVG. Text stays text, so the browser's fonts draw any script."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import polars as pl
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dnrcli.reports.metrics import label
from dnrcli.reports.table import plain

_BLUE, _ORANGE, _GREY, _GREEN = "#1f5fa8", "#c8571b", "#6b7280", "#2e7d4f"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dnr",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _svg(figure: Figure) -> Markup:
    out = io.StringIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs that only the browser needs
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Markup(out.getvalue()[out.getvalue().index("<svg") :])


@matplotlib.rc_context(_STYLE)
def intervals(rows: Sequence[Mapping[str, Any]], metrics: Sequence[str]) -> Markup:
    rows = sorted(rows, key=lambda row: row["auc"])
    figure = Figure((10, 0.9 + 0.26 * len(rows)), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(metrics), sharey=True), metrics, strict=True):
        for place, row in enumerate(rows):
            p = row.get(f"{metric}_p")
            untested = _BLUE if row[f"{metric}_low"] is None else _ORANGE
            colour = untested if p is None else _GREY if p < 0.05 else _BLUE
            if row[f"{metric}_low"] is not None:
                axes.plot([row[f"{metric}_low"], row[f"{metric}_high"]], [place, place], color=colour)
            axes.plot(row[metric], place, "o", color=colour, markersize=4)
        axes.set(title=label(metric), ylim=(-0.6, len(rows) - 0.4))
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="x", alpha=0.25)
    return _svg(figure)


@matplotlib.rc_context(_STYLE)
def learning_curves(curves: Mapping[str, Sequence[Sequence[Mapping[str, float]]]]) -> Markup:
    """One panel a model, one line a seed."""
    columns = 5
    rows = -(-len(curves) // columns)
    figure = Figure((10, 0.3 + 1.7 * rows), layout="constrained")
    shared = None
    for place, (model, seeds) in enumerate(curves.items()):
        shared = axes = figure.add_subplot(rows, columns, place + 1, sharey=shared)
        for curve in seeds:
            axes.plot([p["epoch"] for p in curve], [p["auc"] for p in curve], ".-", color=_BLUE, alpha=0.7)
        axes.set(title=model, xlabel="epoch", ylabel="" if place % columns else "validation AUC")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.grid(alpha=0.25)
    return _svg(figure)


@matplotlib.rc_context(_STYLE)
def surroundings(tag: str, near: pl.DataFrame) -> Markup:
    """Tags that come before on the left, those that come after on the right, similar ones above and below."""
    figure = Figure((10, 7.5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1.4, 1.4), ylim=(-1.25, 1.25), frameon=False, xticks=[], yticks=[])
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white"}
    for relation, colour, arrow in (("precedes", _GREY, "->"), ("follows", _GREEN, "<-"), ("similar", _BLUE, "-")):
        part = near.filter(pl.col("relation") == relation)
        for place, (name, _, weight) in enumerate(part.iter_rows()):
            if relation == "similar":
                column = (0, -1, 1, -2, 2)[place // 2 % 5]
                x = 0.3 * column
                y = (-1) ** place * (1.12 - 0.17 * abs(column))
            else:
                x = 1.1 if relation == "follows" else -1.1
                y = 0.135 * ((part.height - 1) / 2 - place)
            line = {"arrowstyle": arrow, "color": colour, "linewidth": 0.5 + 1.5 * weight / part["weight"].max()}
            text = f"{plain(name)[:24]}  {weight:{'.2f' if relation == 'similar' else '.0f'}}"
            shrink = {"shrinkB": 45 if relation != "similar" else 18, "alpha": 0.55}
            axes.annotate(
                text,
                (0, 0),
                (x, y),
                ha="center",
                va="center",
                bbox=box | {"edgecolor": colour},
                arrowprops=line | shrink,
            )
    axes.text(0, 0, plain(tag)[:30], ha="center", va="center", size=14, bbox=box | {"edgecolor": _ORANGE}, zorder=9)
    return _svg(figure)
