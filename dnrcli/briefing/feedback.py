"""Telling a profile what was worth reading."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from dnrcli.briefing.last_articles import find_article, last_articles
from dnrcli.briefing.profile import Profile, editing
from dnrcli.errors import InputError, UsageError
from dnrcli.text.tokens import Tokenizer


def feedback(
    path: Path,
    liked: Sequence[str] = (),
    skipped: Sequence[str] = (),
    forget: Sequence[str] = (),
    knew: Sequence[str] = (),
    undo: Sequence[str] = (),
) -> Profile:
    """Either all of it is saved or, after an error, none."""
    if not (liked or skipped or forget or knew or undo):
        raise UsageError("Say what to learn: --liked ID, --skipped ID, --knew ID, --undo ID or --forget WORDS.")
    with editing(path) as profile:
        verdicts: dict[str, str | None] = {}
        for verdict, names in ((None, undo), ("knew", knew), ("skipped", skipped), ("liked", liked)):
            for name in names:
                key = profile.find(name) or _adopt(profile, path, name)
                if verdicts.setdefault(key, verdict) != verdict:
                    raise UsageError(f"{key} is both {verdict} and {verdicts[key] or 'undone'}.")
                profile.rate(key, verdict)
        for word in forget:
            _forget(profile, word)
    return profile


def _adopt(profile: Profile, path: Path, name: str) -> str:
    """An article that the last list read, but had no place for."""
    articles = last_articles(path)
    row = find_article(articles, name)
    if articles is None or row is None:
        raise InputError(f"{name!r} was never shown, and is not among the last list's articles. Use an id or a link.")
    article = articles.row(row, named=True)
    tags = Tokenizer.of(articles[row]).content_words(articles[row]["title"])[0].unique(maintain_order=True)
    profile.remember(article, tags.to_list(), date.today().isoformat())
    return article["id"]


def _forget(profile: Profile, word: str) -> None:
    """A topic by its name, or else a keyword or an exclusion."""

    def kept(words: Sequence[str]) -> list[str]:
        return [other for other in words if other.strip('"').lower() != word.strip('"').lower()]

    topics = {name: profile.topics[name] for name in kept(list(profile.topics))}
    if topics == profile.topics:
        topics = {name: kept(keywords) for name, keywords in topics.items() if kept(keywords)}
    if topics == profile.topics and kept(profile.exclusions) == profile.exclusions:
        named = ", ".join([*profile.named_topics, *profile.interests, *profile.exclusions]) or "there are none"
        raise InputError(f"{word!r} is not one of the interests, topics or exclusions: {named}.")
    profile.follow(topics)
    profile.exclusions = kept(profile.exclusions)
