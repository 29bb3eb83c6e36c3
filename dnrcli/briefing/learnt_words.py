"""The words that each topic has learnt from likes, which the page offers as keywords.

Two settings of the archive hold them, by topic. Both know a word by its term, which is its stem, so that a refused word
does not come back in another form.
"""

from dnrcli.briefing.archive import LEARNT_WORDS, REFUSED_TERMS, Archive
from dnrcli.briefing.keywords import joined
from dnrcli.errors import InputError

_OFFERED = 5  # for each topic, at a time


def offered(archive: Archive) -> dict[str, list[str]]:
    """By topic, the words of the last ranking that the reader has neither accepted, refused nor excluded."""
    profile = archive.profile()
    learnt = archive.setting(LEARNT_WORDS) or {}
    refused = archive.setting(REFUSED_TERMS) or {}
    offers = {}
    for topic, keywords in profile.topics.items():
        known = {keyword.lower() for keyword in (*keywords, *profile.exclusions)}
        not_refused = [word for term, word in learnt.get(topic, {}).items() if term not in refused.get(topic, ())]
        words = [word for word in not_refused if word not in known]
        if words:
            offers[topic] = words[:_OFFERED]
    return offers


def accept(archive: Archive, topic: str, word: str) -> None:
    """Make the word a keyword of the topic."""
    with archive.editing() as profile:
        _term_of(archive, topic, word)  # it raises an error for a word that is not on offer
        profile.topics[topic] = joined(profile.topics[topic], [word])


def refuse(archive: Archive, topic: str, word: str) -> None:
    """Never offer the word for this topic again."""
    with archive.transaction():
        refused = archive.setting(REFUSED_TERMS) or {}
        refused[topic] = joined(refused.get(topic, []), [_term_of(archive, topic, word)])
        archive.set_setting(REFUSED_TERMS, refused)


def _term_of(archive: Archive, topic: str, word: str) -> str:
    learnt = archive.setting(LEARNT_WORDS) or {}
    terms = [term for term, its_word in learnt.get(topic, {}).items() if its_word == word]
    if not terms or topic not in archive.profile().topics:
        raise InputError(f"“{word}” is no longer on offer. Load the screen again.")
    return terms[0]
