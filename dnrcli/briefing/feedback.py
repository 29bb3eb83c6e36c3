"""Stores a reader's verdicts on articles, and describes what their profile has learnt from the verdicts.

In this module, `path` is the reader's archive: it holds their profile, feeds, articles and editions (past lists).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dnrcli.briefing.archive import Archive, open_archive
from dnrcli.briefing.article import Article, Verdict
from dnrcli.briefing.learnt import Learnt
from dnrcli.errors import UsageError
from dnrcli.tags.reader import TEXT_SOURCE

_LAST_LIKED = 3  # `describe_profile` names this many of the latest liked articles


def feedback(
    path: Path,
    liked: Sequence[str] = (),
    skipped: Sequence[str] = (),
    forget: Sequence[str] = (),
    knew: Sequence[str] = (),
    undo: Sequence[str] = (),
) -> None:
    """Store verdicts on articles, which are named by id or link. After an error, nothing at all is saved.

    `knew` names articles whose news the reader knew already, and `undo` names articles whose verdict is taken back.
    `forget` has the topics, keywords or exclusions to remove from the profile.
    """
    if not (liked or skipped or forget or knew or undo):
        raise UsageError("Say what to learn: --liked ID, --skipped ID, --knew ID, --undo ID or --forget WORDS.")
    names_by_verdict: dict[Verdict | None, Sequence[str]] = {
        None: undo,
        "knew": knew,
        "skipped": skipped,
        "liked": liked,
    }
    with open_archive(path) as archive, archive.editing() as profile:
        given: dict[str, Verdict | None] = {}  # by `article.id`, to notice conflicting verdicts on one article
        for verdict, names in names_by_verdict.items():
            for name in names:
                article = rate(archive, name, verdict)
                first_verdict = given.setdefault(article.id, verdict)
                if first_verdict != verdict:
                    raise UsageError(f"{article.id} is both {verdict} and {first_verdict or 'undone'}.")
        for word in forget:
            profile.forget(word)


def rate(archive: Archive, name: str, verdict: Verdict | None) -> Article:
    """Store a verdict, with the topic under which the article was listed. None removes the stored verdict.

    `name` is the article's short `id` as shown in a list, its link, or its `news_id`. `num` is its internal key.
    """
    with archive.transaction():
        article = archive.articles.find(name)
        archive.articles.rate(article.num, verdict, archive.editions.topic_of(article.num))
    return article


def describe_profile(path: Path) -> dict[str, Any]:
    with open_archive(path) as archive:
        profile = archive.profile()
        learnt = Learnt.of(archive.articles.rated())
        shown = archive.articles.count_shown()
        subscriptions = [feed.address for feed in archive.feeds.all()]
    chosen = {  # each of these is reported only if it is not empty
        "topics": profile.named_topics,
        "exclusions": profile.exclusions,
        "options": profile.options,
        "subscriptions": subscriptions,
    }
    return {
        "kind": "profile",
        "interests": profile.interests,
        **{name: value for name, value in chosen.items() if value},
        "counts": {"shown": shown, "liked": len(learnt.liked), "skipped": len(learnt.skipped)},
        "learnt_tags": learnt.tags,
        # Lambda and beta are the learnt weights of the Adaptive Tags model. It has a beta for each source of tags.
        "lambda": learnt.tag_model.lambda_,
        "beta": learnt.tag_model.betas[TEXT_SOURCE],
        "last_liked": [article.title for article in learnt.liked[-_LAST_LIKED:]],
    }
