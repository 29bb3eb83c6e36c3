"""A reader's profile: one JSON file, replaced whole under a lock."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from dnrcli.errors import InputError
from dnrcli.store import artifacts
from dnrcli.store.files import beside, replacing
from dnrcli.tags.reader import Reader, Rules

KEPT = ("news_id", "title", "url", "abstract", "category", "subcategory")  # of a shown item
_TEXT = 0  # the source of a reading list's tags


@dataclass
class Profile:
    interests: list[str] = field(default_factory=list)  # as typed; feedback never changes them
    shown: dict[str, dict[str, Any]] = field(default_factory=dict)  # by short id
    verdicts: dict[str, bool] = field(default_factory=dict)  # liked or skipped, by short id, oldest first

    @classmethod
    def load(cls, path: Path) -> "Profile":
        if not path.exists():
            raise InputError(f"There is no profile {path}. `dnr recommend --profile {path}` makes it.")
        try:
            stored = json.loads(path.read_bytes())
            if stored["kind"] == "profile":
                artifacts.check_format(path, stored["format"])
                profile = cls(stored["interests"], stored["shown"], stored["verdicts"])
                if profile._is_whole():
                    return profile
        except (ValueError, KeyError, TypeError, AttributeError, IsADirectoryError):
            pass
        raise InputError(f"{path} is not a dnr profile, or is damaged. It was left alone.")

    def _is_whole(self) -> bool:
        texts = [*self.interests, *(item[key] for item in self.shown.values() for key in (*KEPT, "day"))]
        texts += [tag for item in self.shown.values() for tag in item["tags"]]
        return (
            isinstance(self.interests, list)
            and all(isinstance(text, str) for text in texts)
            and self.verdicts.keys() <= self.shown.keys()
        )

    def rated(self, liked: bool) -> list[dict[str, Any]]:
        return [self.shown[key] for key, verdict in self.verdicts.items() if verdict == liked]

    def find(self, name: str) -> str:
        """The short id of a shown item, given that id, its `news_id` or its link."""
        if name.lower() in self.shown:
            return name.lower()
        keys = [key for key, item in self.shown.items() if name in (item["news_id"], item["url"])]
        if len(keys) != 1:
            cause = f"is the news_id of several shown items: {', '.join(keys)}" if keys else "was never shown"
            raise InputError(f"{name!r} {cause}. Use the id from a list that was made with this profile.")
        return keys[0]

    def rate(self, key: str, liked: bool) -> None:
        if self.verdicts.get(key) != liked:
            self.verdicts.pop(key, None)
            self.verdicts[key] = liked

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
        return {
            "kind": "profile",
            "interests": self.interests,
            "counts": {"shown": len(self.shown), "liked": len(self.rated(True)), "skipped": len(self.rated(False))},
            "learnt_tags": sorted(weights, key=lambda tag: -weights[tag]),
            "lambda": reader.weight,
            "beta": reader.betas[_TEXT],
            "last_liked": [item["title"] for item in self.rated(True)[-3:]],
        }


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
            draft.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
