"""A story is one item of a reading list, or of an edition. An edition has all of one day's stories."""

from dataclasses import dataclass, field

from dnrcli.briefing.article import Article


@dataclass
class Story:
    """Articles about one event."""

    articles: list[Article]  # the first is the lead: the article whose headline is shown
    scores: list[float]  # one for each of `articles`
    score: float = 0.0  # the score of the story as a whole
    topic: str = ""  # which of the reader's topics it is listed under
    reason: str = ""  # tells the reader why it was chosen
    other_topics: list[str] = field(default_factory=list)  # further topics that some of its articles are on
    update: bool = False  # whether it continues a story of the last days
    # A list has a limited number of places. They go to the stories with the lowest `claim`, which is a rank from 0.
    placed: bool = True  # False if the story got no place; it is then shown only on request
    claim: int = 0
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
