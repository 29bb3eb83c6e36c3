"""The settings of the adaptive tag algorithm.

The algorithm scores each of a reader's tags by four terms: *history* (the tag in what the reader has read), *hot* (in
what other readers have read), *future* (in the candidates) and *graph* (in the tag graph). It then ranks the candidates
by their best tag. A tag's *share* is its weight in an article. A ranking is a *hit* if the reader clicks near its top,
and otherwise a *miss*.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from dnrcli.settings import setting
from dnrcli.tags.adaptive.rules import Rules


class Constants(NamedTuple):
    """`AdaptiveSettings` in a form that compiled code can read: only numbers and booleans.

    The fields without a comment are explained in `AdaptiveSettings` and in its base class `Rules`.
    """

    size: int
    crowd: int
    hottest: int
    top: int
    start_lambda: float
    start_beta: float
    delta: float
    alpha1: float
    alpha2: float
    alpha3: float
    balanced: bool  # whether the four terms are scaled to the same size before they are added
    low_first: bool  # among articles with the same best tag: whether the article with the lowest share comes first
    future: bool
    always_graph: bool  # if not, the graph term counts only after a miss


@dataclass(frozen=True)
class AdaptiveSettings(Rules):
    """The settings of the model, beyond those of `Rules`. "As printed" means as in the paper.

    Training chooses a value for each setting that is None. The arguments of `setting` are the default and the help.

    `first` orders the articles that have the same best tag: by that tag's share in them, high or low first.
    `hottest` is a number of extra tags to score besides the reader's own: the candidates' tags with the best hot term.
    `neighbours` is how many tags from the tag graph may be added for each of a new reader's tags.
    """

    scale: Literal["literal", "balanced"] | None = setting(None, "add the four terms as printed, or each scaled to 1")
    first: Literal["high", "low"] | None = setting(None, "which share of the tag puts an article first")
    crowd: int | None = setting(None, "the latest readers that the hot term sums over; 0 is all, as printed", low=0)
    hottest: int | None = setting(None, "the candidates' hottest tags that are scored too; 0 is as printed", low=0)
    future: bool | None = setting(None, "whether the future term counts, as printed")
    graph_term: Literal["always", "after-miss"] = setting("always", "after-miss is the paper's faster variant")
    top: int = setting(5, "K: a click among this many is a hit", low=1)
    neighbours: int = setting(5, "graph neighbours that follow each tag", low=0)

    def constants(self) -> Constants:
        """A setting that is still None gets the paper's value."""
        return Constants(
            size=self.size,
            crowd=self.crowd or 0,
            hottest=self.hottest or 0,
            top=self.top,
            start_lambda=self.start_lambda,
            start_beta=self.start_beta,
            delta=self.delta,
            alpha1=self.alpha1,
            alpha2=self.alpha2,
            alpha3=self.alpha3,
            balanced=self.scale == "balanced",
            low_first=self.first == "low",
            future=self.future is not False,  # None counts as True
            always_graph=self.graph_term == "always",
        )
