"""Domains: what a name stands for, and which readers follow one."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Domain
from dnrcli.core.histories import Histories
from dnrcli.errors import InputError, nearest

PAPER_DOMAINS = {
    "national-politics": (
        *("northamerica-video", "newspolitics", "elections-2020-us", "newsopinion", "newsfactcheck", "indepth"),
        *("newselection2020", "factcheck", "newsworldpolitics"),
    ),
    "crime": ("newscrime",),
    "international-affair": ("middleeast-top-stories", "newsworld"),
}
PAPER_TEST_DAYS = 2


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def find_domain(name: str | None, news: pl.DataFrame, aliases: Mapping[str, str]) -> Domain:
    """One of the paper's, or a list of categories and subcategories. `aliases` are other names of categories."""
    if name is None:
        return Domain()
    known = {category: category for category in {*news["category"], *news["subcategory"]} - {""}} | dict(aliases)

    def matches(wanted: str) -> set[str]:
        return {category for spelling, category in known.items() if _key(spelling) == _key(wanted)}

    parts = [part.strip() for part in name.split(",") if part.strip()] or [name]
    categories = set()
    for part in parts:
        paper = next((key for key in PAPER_DOMAINS if _key(key) == _key(part).removesuffix("s") or key == part), "")
        found = {category for wanted in PAPER_DOMAINS.get(paper, ()) for category in matches(wanted)}
        if found and len(parts) == 1:
            name = paper
        found = found or matches(part)
        if not found:
            needs = f" It needs one of the subcategories {', '.join(PAPER_DOMAINS[paper])}." if paper else ""
            hint = f"The nearest are: {nearest(part, known)}." if known else "These articles have no categories."
            raise InputError(f"The domain {part!r} matches no category.{needs} {hint}")
        categories |= found
    return Domain(name, tuple(sorted(categories)))


def is_the_papers(domain: Domain) -> bool:
    return domain.name in PAPER_DOMAINS and set(domain.categories) <= set(PAPER_DOMAINS[domain.name])


def followers(histories: Histories, inside: np.ndarray, share: float) -> np.ndarray:
    """Whether more than `share` of each history is on articles `inside` the domain."""
    return histories.count(inside) > share * histories.lengths
