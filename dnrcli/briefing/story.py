"""A story as a list or an edition holds it."""

from dataclasses import dataclass, field

from dnrcli.briefing.article import Article


@dataclass
class Story:
    """Articles about one event."""

    articles: list[Article]  # the lead first
    scores: list[float]  # of each article
    score: float = 0.0
    topic: str = ""
    reason: str = ""
    other_topics: list[str] = field(default_factory=list)  # that some of its articles are on
    update: bool = False  # whether it continues a story of the last days
    placed: bool = True  # False if it got none of the list's places; it is then shown only on request
    claim: int = 0  # 0 for the story with the best claim to a place, 1 for the next
    look: int | None = None  # 1 if the day's first look at the edition found it, 2 for the second; None if none did
    seen_at: int | None = None  # the time of that look

    @property
    def lead(self) -> Article:
        return self.articles[0]

    @property
    def publishers(self) -> int:
        """How many different ones report it."""
        return len({article.publisher for article in self.articles})
