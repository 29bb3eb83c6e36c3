"""A story as a list or an edition holds it."""

from dataclasses import dataclass, field

from dnrcli.briefing.article import Article


@dataclass
class Story:
    """Articles about one event."""

    articles: list[Article]  # the first is the lead: the article whose headline is shown
    scores: list[float]  # of each article
    score: float = 0.0
    topic: str = ""
    reason: str = ""
    other_topics: list[str] = field(default_factory=list)  # further topics that some of its articles are on
    update: bool = False  # whether it continues a story of the last days
    placed: bool = True  # False if it got none of the list's places; it is then shown only on request
    claim: int = 0  # its rank in the contest for the list's places, from 0
    # When the reader first saw the story: 1 for their first look at the day's edition, 2 for the second, and so on.
    look: int | None = None  # None while the story is unseen
    seen_at: int | None = None  # the time of that look, in Unix seconds

    @property
    def lead(self) -> Article:
        return self.articles[0]

    @property
    def publishers(self) -> int:
        """How many different publishers report the story."""
        return len({article.publisher for article in self.articles})
