"""Stores a reader's verdicts on articles, and describes what their profile has learnt from the verdicts.

In this module, `path` is the reader's archive: it holds their profile, feeds, articles and editions (past lists).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnrcli import progress
from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive, open_archive
from dnrcli.briefing.article import Article, Stance, Verdict
from dnrcli.briefing.keywords import known_name
from dnrcli.briefing.learnt import Learnt
from dnrcli.briefing.phrases import counted, quoted
from dnrcli.briefing.profile import Profile
from dnrcli.errors import InputError, UsageError
from dnrcli.tags.reader import TEXT_SOURCE

if TYPE_CHECKING:
    from dnrcli.briefing.arrivals import GivenNews

_LAST_LIKED = 3  # `describe_profile` names this many of the latest liked articles


def feedback(
    path: Path,
    liked: Sequence[str] = (),
    skipped: Sequence[str] = (),
    forget: Sequence[str] = (),
    knew: Sequence[str] = (),
    undo: Sequence[str] = (),
    like_all: Sequence[Path] = (),
    topic: str | None = None,
    follow: Sequence[str] = (),
    mute: Sequence[str] = (),
) -> None:
    """Store verdicts on articles, which are named by id or link. After an error, nothing at all is saved.

    `knew` names articles whose news the reader knew already, and `undo` names articles whose marks are taken back.
    `follow` and `mute` name articles whose story's updates are to come first, or to get no place.
    `forget` has the topics, keywords or exclusions to remove from the profile.
    `like_all` has files whose articles are all liked. With `topic`, the verdicts teach that topic, wherever they stood.
    """
    if not (liked or skipped or forget or knew or undo or like_all or follow or mute):
        raise UsageError(
            "Say what to learn: --liked, --skipped, --knew, --follow, --mute or --undo with an ID, "
            "--like-all FILE or --forget WORDS."
        )
    news = None
    if like_all:
        from dnrcli.briefing.arrivals import read_news  # imported late, because a plain verdict needs no parser

        news = read_news(like_all, option="--like-all")
    names_by_verdict: dict[Verdict | None, Sequence[str]] = {
        None: undo,
        "knew": knew,
        "skipped": skipped,
        "liked": liked,
    }
    confirmations = []
    with open_archive(path) as archive, archive.editing() as profile:
        if topic is not None:
            topic = _existing_topic(topic, profile)
        if news:
            _like_all(archive, news, topic)
        _undo_stances(archive, undo)
        given: dict[str, Verdict | None] = {}  # by `article.id`, to notice conflicting verdicts on one article
        for verdict, names in names_by_verdict.items():
            for name in names:
                article = rate(archive, name, verdict, topic)
                first_verdict = given.setdefault(article.id, verdict)
                if first_verdict != verdict:
                    raise UsageError(f"{article.id} is both {verdict} and {first_verdict or 'undone'}.")
                if verdict:
                    confirmations.append(f"{verdict.capitalize()}: {quoted(article.title)}")
        _set_stances(archive, {"followed": follow, "muted": mute})
        for word in forget:
            profile.forget(word)
    for confirmation in confirmations:
        progress.note(confirmation)


def _undo_stances(archive: Archive, names: Sequence[str]) -> None:
    """One undo takes back one mark. So an article that has a verdict loses only that."""
    for article in map(archive.articles.find, names):
        stance = archive.threads.story_of(article).stance
        if stance and not article.verdict:
            archive.threads.set_stance(article, None)
            progress.note(f"No longer {stance}: {quoted(article.title)}")


def _set_stances(archive: Archive, names_by_stance: dict[Stance, Sequence[str]]) -> None:
    given: dict[int, Stance] = {}  # by the number of the story's lead
    for stance, names in names_by_stance.items():
        for article in map(archive.articles.find, names):
            if given.setdefault(archive.threads.story_of(article).lead.num, stance) != stance:
                raise UsageError(f"The story of {article.id} cannot be both followed and muted.")
            archive.threads.set_stance(article, stance)
            progress.note(f"{stance.capitalize()}: {quoted(article.title)}")


def _existing_topic(name: str, profile: Profile) -> str:
    topic = known_name(name.strip(), profile.topics)
    if topic not in profile.topics:
        names = ", ".join(profile.named_topics) or "there are none"
        raise InputError(f"{name!r} is not one of the topics: {names}. `dnr recommend --topic` or the page adds one.")
    return topic


def _like_all(archive: Archive, news: "GivenNews", topic: str | None) -> None:
    """Store the articles, and like them. The newest is liked last, because only the latest likes count."""
    from dnrcli.briefing.arrivals import from_news

    articles = archive.articles.get(from_news(archive, news).nums)
    if not articles:
        raise InputError("--like-all found no articles. Give a feed, or a table with a column of titles.")
    for article in sorted(articles, key=lambda article: article.time or 0):
        rate(archive, article.id, "liked", topic)
    progress.note(f"Liked {counted(len(articles), 'article')}.")


def rate(archive: Archive, name: str, verdict: Verdict | None, topic: str | None = None) -> Article:
    """Store a verdict for `topic`, or else for the topic under which the article was listed. None removes the verdict.

    `name` is the article's short `id` as shown in a list, its link, or its `news_id`. `num` is its internal key.
    """
    with archive.transaction():
        article = archive.articles.find(name)
        if topic is None:
            topic = _implied_topic(archive, article)
        elif topic != article.verdict_topic:  # the same verdict for another topic is a new verdict
            archive.articles.rate(article.num, None, None, local_time.now())
        archive.articles.rate(article.num, verdict, topic, local_time.now())
        if verdict != article.verdict:
            archive.editions.count_a_mark()
    return article


def _implied_topic(archive: Archive, article: Article) -> str | None:
    """The topic under which the article was listed. If that is none of today's, an earlier verdict's topic stays."""
    listed_under = archive.present_topic_of(article.num)
    if article.verdict_topic is None or listed_under in archive.profile().topics:
        return listed_under
    return article.verdict_topic


def describe_profile(path: Path) -> dict[str, Any]:
    with open_archive(path) as archive:
        profile = archive.profile()
        learnt = Learnt.of(archive.articles.rated())
        shown = archive.articles.count_shown()
        subscriptions = [feed.address for feed in archive.feeds.all()]
        marked = archive.threads.with_a_stance()
    chosen = {  # each of these is reported only if it is not empty
        "topics": profile.named_topics,
        "exclusions": profile.exclusions,
        "options": profile.options,
        "subscriptions": subscriptions,
        "followed": {each.id: each.title for each in marked if each.stance == "followed"},
        "muted": {each.id: each.title for each in marked if each.stance == "muted"},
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
