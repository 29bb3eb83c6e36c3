"""A ranker for one kind of protocol, and the session that feeds it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged, appended, spans
from dnrcli.core.ranking import best_of
from dnrcli.core.requests import Requests
from dnrcli.models.plus.blend import Blend
from dnrcli.models.plus.features.group import Feature
from dnrcli.models.plus.features.popularity import Popularity
from dnrcli.models.plus.features.retrieval import retrieval_scores
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.stack import FeatureStack, features_of, source_of
from dnrcli.models.plus.features.trails import Trails
from dnrcli.models.plus.trees import Trees
from dnrcli.models.stateful import StatefulSession

PRIOR = "click prior"
_NOT_RETRIEVED = -1000.0  # is added to the cheap score of the rest of a pool, which follows in that order
# Beside its share of the clicks near an article, a related one gets these times its cosine and its trending shares.
_RELATED_TEXT = np.float32(0.1)
_RELATED_TRENDING = np.array([0, 0.01, 0, 0, 0])
_AT_ONCE = 2**15  # candidates


@dataclass(frozen=True)
class Inputs:
    """What a ranker reads."""

    groups: list[str]
    retrieved: int  # articles of a pool that get features; 0 is all
    sees: str  # nothing, lists, or events

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for group in self.groups for feature in features_of(group)]

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]


@dataclass(frozen=True)
class Ranker:
    inputs: Inputs
    blend: Blend
    trees: Trees | None = None

    def score(self, features: np.ndarray, prior: np.ndarray) -> np.ndarray:
        scores = self.blend.score(features) + prior
        return scores + self.trees.score(features) if self.trees else scores

    def contributions(self, features: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """[features + 1, candidates], with the prior last. A feature's gap counts as that feature."""
        parts = self.blend.contributions(features) + (self.trees.contributions(features) if self.trees else 0)
        return np.vstack([self._merging @ parts, prior])

    @cached_property
    def _merging(self) -> np.ndarray:
        """Adds each gap to its feature, and drops what is the same for a whole list and so ranks nothing."""
        names = self.inputs.names
        merging = np.zeros((len(self.inputs.names),) * 2, np.float32)
        for row, feature in enumerate(self.inputs.features):
            merging[names.index(source_of(feature.name)), row] = feature.phrase is not None
        return merging

    def reasons(self, features: np.ndarray, prior: np.ndarray) -> list[str]:
        """For each candidate, the value of the feature that raised its score most."""
        contributions = self.contributions(features, prior)
        found = []
        for place, row in enumerate(contributions.argmax(axis=0).tolist()):
            if contributions[row, place] <= 0:
                found.append("nothing speaks for it")
            elif row == len(features):
                found.append("articles on such subjects are often clicked")
            else:
                phrase = self.inputs.features[row].phrase
                found.append(phrase(float(features[row, place])) if phrase else "")
        return found

    def importance(self, features: np.ndarray, prior: np.ndarray, lists: Ragged) -> dict[str, float]:
        """Each feature's share of what tells the candidates of a list apart, the largest first."""
        parts = self.contributions(features, prior)
        means = np.add.reduceat(parts, lists.offsets[:-1], axis=1) / lists.lengths
        sizes = np.abs(parts - means.repeat(lists.lengths, axis=1)).mean(axis=1)
        shares = dict(zip([*self.inputs.names, PRIOR], (sizes / (sizes.sum() or 1)).round(3).tolist(), strict=True))
        return dict(sorted(((name, share) for name, share in shares.items() if share), key=lambda pair: -pair[1]))


class FeatureSession(StatefulSession):
    """Training logs its features, and `PlusSession` scores the very same."""

    def __init__(self, descriptions: Descriptions, inputs: Inputs, history: int) -> None:
        self.stack = FeatureStack(descriptions.catalogue, inputs.groups, descriptions, history)
        super().__init__(descriptions.catalogue, self.stack, adapts=inputs.sees != "nothing")
        self.descriptions = descriptions
        self.inputs = inputs
        self.history = history
        if inputs.retrieved:
            self.stack.group("popularity")

    def expect(self, articles: np.ndarray) -> None:
        self.descriptions.encodings.rows(articles)

    def observe(self, events: Events) -> None:
        self.keep_up()
        if self.inputs.sees == "lists":
            events = Events(events.shown.unlabelled(), events.clicks.take(slice(0)))
        self.stack.observe(events)

    def features(self, requests: Requests) -> np.ndarray:
        self.keep_up()
        return self.stack.compute(requests)

    def score(self, requests: Requests) -> np.ndarray:
        raise NotImplementedError("it has no ranker yet")

    def retrieve(self, requests: Requests, pool: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """Each request's candidates, and the cheap score of the whole pool."""
        self.keep_up()
        popularity = self.stack.groups["popularity"]
        trails = self.stack.groups.get("trails")
        assert isinstance(popularity, Popularity) and isinstance(trails, Trails | None)
        cheap = retrieval_scores(requests, pool, popularity, trails)
        return best_of(cheap, pool, requests.history, self.inputs.retrieved, self.catalogue.precedence)[0], cheap


class PlusSession(FeatureSession):
    def __init__(self, descriptions: Descriptions, ranker: Ranker, history: int) -> None:
        super().__init__(descriptions, ranker.inputs, history)
        self.ranker = ranker
        self._priors = np.zeros(0, np.float32)
        self._priors_known = 0
        self._latest: tuple[Requests, Ragged, np.ndarray] | None = None  # so that reasons need not compute it again

    def prior(self, articles: np.ndarray) -> np.ndarray:
        known = self.descriptions
        rows = known.encodings.rows(articles)
        if self._priors_known < known.encodings.count:
            described = known.described[self._priors_known : known.encodings.count]
            new = np.einsum("ij,j->i", described, self.ranker.blend.prior, dtype=np.float64).astype(np.float32)
            self._priors = appended(self._priors, self._priors_known, new)
            self._priors_known = known.encodings.count
        return self._priors.take(rows)

    def observe(self, events: Events) -> None:
        self._latest = None
        super().observe(events)

    def score(self, requests: Requests) -> np.ndarray:
        lists = requests.candidates
        if len(lists.values) > _AT_ONCE and len(requests) > 1:
            return np.concatenate([self.score(requests.take(span)) for span in spans(lists.lengths, _AT_ONCE)])
        return self.ranker.score(self.features(requests), self.prior(lists.values))

    def _score_retrieved(self, requests: Requests, pool: np.ndarray) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """The retrieved articles, their scores, and the cheap score of the whole pool."""
        lists, cheap = self.retrieve(requests, pool)
        features = self.features(requests.about(lists))
        self._latest = (requests, lists, features)
        return lists, self.ranker.score(features, self.prior(lists.values)), cheap

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        if not self.inputs.retrieved:
            return super().score_pool(requests, pool)
        lists, retrieved, scores = self._score_retrieved(requests, pool)
        # Cheap scores are below 10 and can be tiny: their logarithm keeps them apart in float32.
        np.log(scores + np.float32(1e-30), out=scores)
        scores += np.float32(_NOT_RETRIEVED)
        scores[lists.rows(), pool.searchsorted(lists.values)] = retrieved
        return scores

    def score_related(self, articles: np.ndarray, time: int, pool: np.ndarray) -> np.ndarray:
        """What was read with it and resembles it. The ranker is for readers, and would give all articles the same."""
        trails = self.stack.groups.get("trails")
        if not isinstance(trails, Trails):
            return super().score_related(articles, time, pool)
        self.keep_up()
        known = self.descriptions
        own = known.encodings.rows(articles)
        others = known.encodings.rows(pool)
        scores = trails.clicks.blended_shares(pool, _RELATED_TRENDING, len(articles))
        scores += _RELATED_TEXT * (known.described[own] @ known.described[others].T)
        trails.together.add_shares(articles.reshape(-1, 1), np.full(len(articles), time), pool, 1.0, scores)
        return scores

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        if pool is not None and self._latest and self._latest[0] is requests:
            _, lists, features = self._latest
        else:
            lists = requests.candidates if pool is None else chosen
            if pool is not None and self.inputs.retrieved:
                lists = self.retrieve(requests, pool)[0]
            features = self.features(requests.about(lists))
        places = lists.find(chosen)
        scored = places[places >= 0]
        phrases = iter(self.ranker.reasons(np.ascontiguousarray(features[:, scored]), self.prior(lists.values[scored])))
        return [next(phrases) if place >= 0 else "among the more read articles" for place in places.tolist()]
