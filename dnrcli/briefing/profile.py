"""What a reader has chosen: topics, exclusions and options."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from dnrcli.briefing.keywords import UNNAMED, Topics, fault_notes, is_named_by, joined, typing_notes
from dnrcli.errors import InputError

DEFAULT_TOP = 10
_SHARE_OF_A_SUCCESSOR = 0.5  # a topic with this share of a removed topic's keywords is that topic under a new name


class Options(TypedDict, total=False):
    """The options of the reader's list of articles. A key is present only if the reader has set that option."""

    top: int  # how many articles are listed
    since: float  # the greatest age of an article, in seconds
    min_score: float  # the lowest score that is listed. Without it, a reader with topics gets only articles on those.
    encoder: str  # the name of the model that turns texts into vectors


@dataclass
class Profile:
    topics: Topics = field(default_factory=dict)
    exclusions: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)

    @property
    def top(self) -> int:
        return self.options.get("top", DEFAULT_TOP)

    @property
    def interests(self) -> list[str]:
        """The keywords of the topic that has no name."""
        return self.topics.get(UNNAMED, [])

    @property
    def named_topics(self) -> Topics:
        return {name: keywords for name, keywords in self.topics.items() if name != UNNAMED}

    @property
    def keywords(self) -> list[str]:
        """The keywords of all topics, without repeats."""
        all_keywords = [keyword for keywords in self.topics.values() for keyword in keywords]
        return list(dict.fromkeys(all_keywords))

    def selects_like(self, other: "Profile") -> bool:
        """Whether the topics and the exclusions are the same."""
        return self.topics == other.topics and self.exclusions == other.exclusions

    def renamed_since(self, before: "Profile") -> dict[str, str]:
        """The new name of each topic of `before` that is gone, but whose keywords live on in another topic."""
        new_names = {}
        for old_name, old_keywords in before.topics.items():
            if old_name in self.topics or not self.topics:
                continue
            shared = {name: len(set(old_keywords) & set(keywords)) for name, keywords in self.topics.items()}
            new_first = sorted(self.topics, key=lambda name: name in before.topics)  # a new topic wins a tie
            successor = max(new_first, key=shared.__getitem__)
            if shared[successor] >= _SHARE_OF_A_SUCCESSOR * len(old_keywords):
                new_names[old_name] = successor
        return new_names

    def typing_notes(self, before: "Profile") -> list[str]:
        """Warnings on the keywords and exclusions that are new since `before`, if they look like misunderstandings."""
        keywords = [keyword for keyword in self.keywords if keyword not in before.keywords]
        return typing_notes(keywords, [word for word in self.exclusions if word not in before.exclusions])

    def fault_notes(self) -> list[str]:
        """Notes on the stored keywords and exclusions that are faulty expressions."""
        return fault_notes([*self.keywords, *self.exclusions])

    def follow(self, topics: Topics) -> None:
        """Replace the topics. A topic without keywords is dropped, and the unnamed topic comes last."""
        names = sorted(topics, key=lambda name: name == UNNAMED)  # False sorts first; the order is otherwise kept
        self.topics = {name: topics[name] for name in names if topics[name]}

    def forget(self, word: str) -> None:
        """Remove the topic named `word`, or if there is none, the keyword `word`. Also remove it as an exclusion."""

        def without_it(words: Sequence[str]) -> list[str]:
            return [other for other in words if not is_named_by(other, word)]

        topics = {name: self.topics[name] for name in without_it(list(self.topics))}
        if topics == self.topics:  # no topic has this name
            topics = {name: without_it(keywords) for name, keywords in topics.items()}
        if topics == self.topics and without_it(self.exclusions) == self.exclusions:
            named = ", ".join([*self.named_topics, *self.interests, *self.exclusions]) or "there are none"
            raise InputError(f"{word!r} is not one of the interests, topics or exclusions: {named}.")
        self.follow(topics)
        self.exclusions = without_it(self.exclusions)

    def merge(self, before: "Profile", after: "Profile") -> None:
        """Apply to this profile the edits that turned `before` into `after`.

        This profile may itself have been edited since `before`, for example in another window. Those edits are kept.
        A topic that either side has renamed gets the edits of both. If both have renamed it, the name in `after` wins.
        """
        renamed_elsewhere = self._new_names_since(before)
        renamed_here = after._new_names_since(before)
        final_names = renamed_elsewhere | renamed_here
        overruled_names = {new_name: final_names[old_name] for old_name, new_name in renamed_elsewhere.items()}
        current = _renamed(self.topics, final_names | overruled_names)
        original = _renamed(before.topics, final_names)
        edited = _renamed(after.topics, final_names)
        topics = {
            name: _merged(current.get(name, []), original.get(name, []), edited.get(name, []))
            for name in dict.fromkeys([*edited, *current])
        }
        self.follow(topics)
        self.exclusions = _merged(self.exclusions, before.exclusions, after.exclusions)

    def _new_names_since(self, before: "Profile") -> dict[str, str]:
        """Like `renamed_since`, but without the topics whose keywords live on in a topic that `before` had too."""
        return {old: new for old, new in self.renamed_since(before).items() if new not in before.topics}


def _renamed(topics: Topics, new_names: dict[str, str]) -> Topics:
    """Topics that get the same name are joined."""
    renamed: Topics = {}
    for old_name, keywords in topics.items():
        name = new_names.get(old_name, old_name)
        renamed[name] = joined(renamed.get(name, []), keywords)
    return renamed


def _merged(current: list[str], before: list[str], after: list[str]) -> list[str]:
    """A three-way merge: the words of `after`, minus those removed in `current`, plus those added in `current`."""
    kept = [word for word in after if word in current or word not in before]
    added_elsewhere = [word for word in current if word not in before]
    return joined(kept, added_elsewhere)
