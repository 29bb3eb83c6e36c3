"""Which sentence encoder a profile uses. With `auto` it keeps its first choice, unless there is good reason."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from dnrcli.briefing.meanings import Meanings
from dnrcli.errors import InputError
from dnrcli.text import pretrained
from dnrcli.text.encoder_spec import MULTILINGUAL, SMALL_ENGLISH
from dnrcli.text.languages import ENGLISH, main_language
from dnrcli.text.sentences import encoder_name

_FOREIGN_AT_FIRST = 0.02  # the share of articles in other languages from which the first choice is multilingual
_FOREIGN_FEED_ARTICLES = 5  # later it takes a feed with so many, which are most of its articles


@dataclass
class EncoderChoice:
    option: str  # a name, `none` or `auto`
    kept: str | None = None  # what `auto` has chosen
    notes: list[str] = field(default_factory=list)

    def meanings(
        self, news: pl.DataFrame, languages: np.ndarray, feeds: pl.Series, keywords: list[str]
    ) -> Meanings | None:
        """`languages` and `feeds` are those of the day's articles. `kept` and `notes` may change."""
        if self.option.lower() == "none":
            return None
        if self.option.lower() != "auto":
            return Meanings.of(encoder_name(self.option), news, keywords)
        if not pretrained.installed():
            return None
        name, reason = self._automatic(languages != ENGLISH, feeds, keywords)
        try:
            meanings = Meanings.of(name, news, keywords)
        except InputError:
            self.notes.append(f"{name} could not be loaded, so this list goes by words alone.")
            return None
        if self.kept and name != self.kept:
            self.notes.append(f"From now on the encoder is {name}, because {reason}. Scores will differ a little.")
        self.kept = name
        return meanings

    def _automatic(self, foreign: np.ndarray, feeds: pl.Series, keywords: list[str]) -> tuple[str, str]:
        """The encoder, and the reason if it is a change. A few English headlines are always taken for foreign ones."""
        if self.kept == MULTILINGUAL or (self.kept is None and foreign.mean() > _FOREIGN_AT_FIRST):
            return MULTILINGUAL, ""
        typed = pl.Series([" ".join(keywords)])
        if not typed.item().isascii() and main_language(typed) != ENGLISH:
            return MULTILINGUAL, "some keywords are not in English"
        by_feed = pl.DataFrame({"feed": feeds, "foreign": foreign}).group_by("feed", maintain_order=True)
        counts = by_feed.agg(foreign=pl.col("foreign").sum(), total=pl.len())
        for feed, foreign_count, total in counts.iter_rows():
            if foreign_count >= _FOREIGN_FEED_ARTICLES and foreign_count > total / 2:
                return MULTILINGUAL, f"{feed or 'the news'} is not in English"
        return SMALL_ENGLISH, ""
