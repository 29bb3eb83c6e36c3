"""A domain is a set of categories. This finds the categories that `--domain` names, and the readers who follow them."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Domain
from dnrcli.core.histories import Histories
from dnrcli.errors import InputError, nearest

# The three domains that the paper on the DNR model uses, each with its subcategories in the MIND dataset.
PAPER_DOMAINS = {
    "national-politics": (
        "northamerica-video",
        "newspolitics",
        "elections-2020-us",
        "newsopinion",
        "newsfactcheck",
        "indepth",
        "newselection2020",
        "factcheck",
        "newsworldpolitics",
    ),
    "crime": ("newscrime",),
    "international-affair": ("middleeast-top-stories", "newsworld"),
}
PAPER_TEST_DAYS = 2
_NOT_LETTER_OR_DIGIT = r"[\W_]"


def find_domain(name: str | None, news: pl.DataFrame, aliases: Mapping[str, str]) -> Domain:
    """`name` lists categories, subcategories or the paper's domains, with commas between them.

    `aliases` maps other names of categories, such as EB-NeRD's numbers, to the categories.
    """
    if name is None:
        return Domain()
    all_categories = {*news["category"], *news["subcategory"]} - {""}
    category_by_name = {category: category for category in all_categories} | dict(aliases)

    def categories_named(*wanted: str) -> set[str]:
        keys = set(map(_bare_name, wanted))
        return {category for spelling, category in category_by_name.items() if _bare_name(spelling) in keys}

    parts = [part.strip() for part in name.split(",") if part.strip()]
    if not parts:  # only commas or spaces; the loop looks this up as one name
        parts = [name]
    categories: set[str] = set()
    for part in parts:
        paper_domain = _paper_domain_named(part)
        matches = categories_named(*PAPER_DOMAINS[paper_domain]) if paper_domain else set()
        if matches and len(parts) == 1:
            name = paper_domain  # the domain is named in the paper's spelling
        if not matches:  # try it as the name of one category
            matches = categories_named(part)
        if not matches:
            raise _no_such_category(part, paper_domain, category_by_name)
        categories |= matches
    return Domain(name, tuple(sorted(categories)))


def _bare_name(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(_NOT_LETTER_OR_DIGIT, "", name.lower())


def _paper_domain_named(name: str) -> str | None:
    """The paper's domain of this name, or None. A final `s` does not matter, as in `International affairs`."""
    for domain in PAPER_DOMAINS:
        if name == domain or _bare_name(name).removesuffix("s") == _bare_name(domain).removesuffix("s"):
            return domain
    return None


def _no_such_category(name: str, paper_domain: str | None, known_names: Collection[str]) -> InputError:
    sentences = [f"The domain {name!r} matches no category."]
    if paper_domain:
        sentences.append(f"It needs one of the subcategories {', '.join(PAPER_DOMAINS[paper_domain])}.")
    if known_names:
        sentences.append(f"The nearest are: {nearest(name, known_names)}.")
    else:
        sentences.append("These articles have no categories.")
    return InputError(" ".join(sentences))


def is_the_papers(domain: Domain) -> bool:
    """Whether this is one of the paper's domains, and not a site's category of the same name, such as `crime`."""
    return domain.name in PAPER_DOMAINS and set(domain.categories) <= set(PAPER_DOMAINS[domain.name])


def followers(histories: Histories, inside: np.ndarray, share: float) -> np.ndarray:
    """Whether more than `share` of each history is in the domain. `inside[article]` is True in the domain."""
    return histories.count(inside) > share * histories.lengths
