"""A reader's profile: one JSON file, replaced whole under a lock."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from dnrcli.briefing.articles import item_keys
from dnrcli.briefing.rendering import Briefing
from dnrcli.core.news import as_news
from dnrcli.errors import InputError
from dnrcli.store import artifacts
from dnrcli.store.files import beside, replacing
from dnrcli.tags.reader import Reader, Rules

KEPT = ("news_id", "title", "url", "abstract", "category", "subcategory")  # of a shown item
UNNAMED = ""  # the topic of `--interest`
_TEXT = 0  # the source of a reading list's tags
_OPTIONS = {"top": int, "since": int | float, "min_score": int | float, "encoder": str}


@dataclass
class Profile:
    interests: list[str] = field(default_factory=list)  # as typed; feedback never changes them
    shown: dict[str, dict[str, Any]] = field(default_factory=dict)  # by short id
    verdicts: dict[str, bool] = field(default_factory=dict)  # liked or skipped, by short id, oldest first
    known: list[str] = field(default_factory=list)  # short ids of what the reader knew already
    named_topics: dict[str, list[str]] = field(default_factory=dict)
    exclusions: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # those that were given; `since` is in seconds
    subscriptions: list[str] = field(default_factory=list)
    covered: dict[str, list[str]] = field(default_factory=dict)  # each subscription's item keys at the last list
    last: dict[str, Any] | None = None  # that list

    @classmethod
    def load(cls, path: Path) -> "Profile":
        if not path.exists():
            raise InputError(f"There is no profile {path}. `dnr recommend --profile {path}` makes it.")
        try:
            stored = json.loads(path.read_bytes())
            if stored.pop("kind") == "profile":
                artifacts.check_format(path, version := stored.pop("format"))
                profile = cls(stored.pop("interests"), stored.pop("shown"), stored.pop("verdicts"), **stored)
                if version == 1:
                    profile._add_keys()
                if profile._is_whole():
                    return profile
        except (ValueError, KeyError, TypeError, AttributeError, IsADirectoryError, pl.exceptions.PolarsError):
            pass
        raise InputError(f"{path} is not a dnr profile, or is damaged. It was left alone.")

    def _add_keys(self) -> None:
        """Format 1 knew an item by its short id alone, and did not record its feed."""
        news = as_table(list(self.shown.values())).with_columns(feed=pl.row_index().cast(pl.String))
        for item, keys in zip(self.shown.values(), item_keys(news).to_list(), strict=True):
            item["keys"] = keys

    def _is_whole(self) -> bool:
        lists = [self.interests, self.known, self.exclusions, self.subscriptions, *self.named_topics.values()]
        lists += [*self.covered.values(), *(item[key] for item in self.shown.values() for key in ("tags", "keys"))]
        lists += [[item[key] for key in (*KEPT, "day")] for item in self.shown.values()]
        return (
            all(isinstance(texts, list) and all(isinstance(text, str) for text in texts) for texts in lists)
            and all(isinstance(value, _OPTIONS[name]) for name, value in self.options.items())
            and {*self.verdicts, *self.known} <= self.shown.keys()
            and (self.last is None or bool(Briefing.from_json(self.last)))
        )

    @property
    def topics(self) -> dict[str, list[str]]:
        return self.named_topics | ({UNNAMED: self.interests} if self.interests else {})

    def follow(self, topics: Mapping[str, list[str]]) -> None:
        """Replace the topics. What the feeds hold is then new again, unless it was shown."""
        if topics != self.topics:
            self.interests, self.covered = topics.get(UNNAMED, []), {}
            self.named_topics = {name: keywords for name, keywords in topics.items() if name != UNNAMED}

    def rated(self, liked: bool) -> list[dict[str, Any]]:
        return [self.shown[key] for key, verdict in self.verdicts.items() if verdict == liked]

    def remember(self, article: Mapping[str, Any], tags: list[str], day: str) -> None:
        """Note that an article was shown. One that has a verdict keeps the text that it was given for."""
        earlier = self.shown.get(article["id"], {"keys": []})
        if article["id"] not in self.verdicts:
            self.shown[article["id"]] = {key: article[key] for key in KEPT} | {"tags": tags, "day": day}
        self.shown[article["id"]]["keys"] = sorted({*earlier["keys"], *article["keys"]})

    def find(self, name: str) -> str | None:
        """The short id of a shown item, given that id, its `news_id` or its link."""
        if name.lower() in self.shown:
            return name.lower()
        keys = [key for key, item in self.shown.items() if name in (item["news_id"], item["url"])]
        if len({self.shown[key]["url"] or key for key in keys}) > 1:
            raise InputError(f"{name!r} is the news_id of several shown items: {', '.join(keys)}. Use one of those.")
        return keys[-1] if keys else None

    def verdict(self, key: str) -> str | None:
        if key in self.verdicts:
            return "liked" if self.verdicts[key] else "skipped"
        return "knew" if key in self.known else None

    def rate(self, key: str, verdict: str | None) -> None:
        """`liked`, `skipped`, `knew`, or None to take it back."""
        if verdict == self.verdict(key):
            return
        self.verdicts.pop(key, None)
        self.known = [other for other in self.known if other != key]
        if verdict == "knew":
            self.known.append(key)
        elif verdict:
            self.verdicts[key] = verdict == "liked"

    def reader(self) -> Reader[str]:
        """The adaptive tags that the verdicts lead to. They are replayed, so a changed verdict leaves no trace."""
        rules = Rules()
        reader: Reader[str] = Reader.new(rules)
        for key, liked in self.verdicts.items():
            tags, weights = self.shown[key]["tags"], tag_weights(reader)
            best = max((tag for tag in tags if tag in weights), key=weights.__getitem__, default=None)
            source = None if best is None else _TEXT
            if liked:
                reader.add(((tag, _TEXT, -math.log(len(tags))) for tag in tags), rules.size)
                reader.hit(best, source, rules.delta)
            else:
                reader.miss(best, source, rules.delta)
        return reader

    def describe(self) -> dict[str, Any]:
        reader = self.reader()
        weights = tag_weights(reader)
        chosen = {"topics": self.named_topics, "exclusions": self.exclusions, "options": self.options}
        chosen |= {"subscriptions": self.subscriptions}
        return {
            "kind": "profile",
            "interests": self.interests,
            **{name: value for name, value in chosen.items() if value},
            "counts": {"shown": len(self.shown), "liked": len(self.rated(True)), "skipped": len(self.rated(False))},
            "learnt_tags": sorted(weights, key=lambda tag: -weights[tag]),
            "lambda": reader.weight,
            "beta": reader.betas[_TEXT],
            "last_liked": [item["title"] for item in self.rated(True)[-3:]],
        }


def as_table(items: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Shown items as rows of a news table."""
    return as_news(pl.DataFrame([{key: item[key] for key in KEPT} for item in items], dict.fromkeys(KEPT, pl.String)))


def private_folder(path: Path) -> Path:
    """Beside a profile, for what can be made again: the last copy of each feed, and the last list's articles."""
    folder = beside(path.resolve(), "cache")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def tag_weights(reader: Reader[str]) -> dict[str, float]:
    """Equation 1 for each of the reader's tags, with its sign turned as in equation 5."""
    return {tag: -total for tag, total in zip(reader.interests, reader.log_shares(Rules().alpha1), strict=True)}


@contextmanager
def editing(path: Path, create: bool = False) -> Iterator[Profile]:
    """The profile, held against other commands and saved when the block ends without error."""
    fresh = create and not (path.exists() and path.stat().st_size)
    if not fresh:
        Profile.load(path)  # before a lock file appears beside something that is no profile
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(beside(path.resolve(), "lock")):
        profile = Profile.load(path) if path.exists() and path.stat().st_size else Profile()
        yield profile
        stored = {"kind": "profile", "format": artifacts.FORMAT, **vars(profile)}
        with replacing(path) as draft:
            draft.chmod(0o600)  # what someone reads is private
            draft.write_text(json.dumps(stored, ensure_ascii=False) + "\n", encoding="utf-8")
