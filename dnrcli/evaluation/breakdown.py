"""Where models win and lose, and what their top five look like."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from dnrcli.core.catalogue import NO_TOPIC
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import ABOVE, NOT_OFFERED
from dnrcli.evaluation import beyond
from dnrcli.evaluation.scoring import Scored

TOP = 5
_CATEGORIES = 5  # that stand for domains in a dataset without one
_LENGTHS = {"0": (0, 0), "1-5": (1, 5), "6-20": (6, 20), "21-50": (21, 50), "51+": (51, np.inf)}


def by_kind_of_reader(scored: Scored, values: np.ndarray, metrics: Sequence[str]) -> list[dict[str, Any]]:
    """For clicks in a pool. Each is in one group, by what the site knew of its reader at that moment."""
    assert scored.ranks is not None and scored.returning is not None
    anonymous = scored.impressions.user < 0
    groups = {"returning": scored.returning, "first-time": ~scored.returning & ~anonymous, "anonymous": anonymous}
    offered = scored.ranks[:, ABOVE] != NOT_OFFERED
    rows = _group_means(groups, values, metrics)
    return [row | {"on_candidates": int(offered[groups[row["group"]]].sum())} for row in rows]


def _group_means(groups: dict[str, np.ndarray], values: np.ndarray, metrics: Sequence[str]) -> list[dict[str, Any]]:
    """The metrics of accuracy in each group that has impressions."""
    found = []
    for name, members in groups.items():
        if len(rows := values[members & ~np.isnan(values[:, 0])]):
            means = zip(metrics, rows.mean(axis=0).tolist(), strict=True)
            own = {metric: mean for metric, mean in means if not metric.startswith(beyond.NAMES)}
            found.append({"group": name, "impressions": len(rows), **own})
    return found


class Breakdown:
    def __init__(self, train: Past, test: Past) -> None:
        self.test = test
        self.shown = test.impressions
        self.catalogue = test.catalogue
        shown = self.shown
        known = np.isin(shown.user, train.impressions.user) & (shown.user >= 0)
        unmet = ~np.isin(shown.candidates.values, train.named_articles())
        new = shown.labels.like(shown.labels.values & unmet).sums() > 0
        lengths = shown.history.lengths
        self.groups = {
            f"History {name}": (lengths >= low) & (lengths <= high) for name, (low, high) in _LENGTHS.items()
        }
        self.groups |= {"Seen user": known, "Unseen user": ~known, "Seen article": ~new, "Unseen article": new}
        self.groups |= self._domains()
        self.values: dict[str, list[np.ndarray]] = defaultdict(list)
        self.tops: dict[str, list[Ragged]] = defaultdict(list)

    def _domains(self) -> dict[str, np.ndarray]:
        """Impressions by whether a click is in the dataset's domain or, without one, in each most clicked category."""
        clicked = self.shown.candidates.where(self.shown.labels.values)
        catalogue = self.catalogue
        if catalogue.domain.name:
            inside = clicked.like(catalogue.inside[clicked.values]).sums() > 0
            return {"Click in the domain": inside, "Click outside the domain": ~inside}
        category = catalogue.category[clicked.values]
        common = np.argsort(-np.bincount(category[category != NO_TOPIC]), kind="stable")[:_CATEGORIES].tolist()
        return {
            f"Click in {catalogue.topics.names[own]}": clicked.like(category == own).sums() > 0
            for own in common
            if own != NO_TOPIC
        }

    def add(self, model: str, scored: Scored, values: np.ndarray) -> None:
        """Take in one seed of a model, with its [impressions, metrics]."""
        self.values[model].append(values)
        self.tops[model].append(scored.top(TOP))

    def by_group(self, model: str, metrics: Sequence[str]) -> list[dict[str, Any]]:
        return _group_means(self.groups, np.mean(self.values[model], axis=0), metrics)

    def beyond_accuracy(self, model: str) -> dict[str, float]:
        """Of the model's top five: the metrics that this dataset allows, and the share that is in its domain."""
        names = [name for name in beyond.NAMES if self.catalogue.topic.any() or name not in beyond.OF_CATEGORIES]
        found = {
            name: np.concatenate([beyond.measure(name, top, self.test) for top in self.tops[model]]) for name in names
        }
        if self.catalogue.inside.any():
            found["in the domain"] = np.concatenate([self.catalogue.inside[top.values] for top in self.tops[model]])
        return {name: float(np.nanmean(values)) for name, values in found.items() if not np.isnan(values).all()}

    def case(self, models: list[str]) -> dict[str, Any]:
        """One reader, drawn without regard to any result, and these models' top five for them."""
        shown = self.shown
        catalogue = self.catalogue
        fits = (shown.history.lengths >= 4).astype(int) + (shown.candidates.lengths >= 3 * TOP)
        row = int(np.random.default_rng(0).choice(np.flatnonzero(fits == fits.max())))
        clicked = shown.candidates[row][shown.labels[row]]
        history = shown.history.take(slice(row, row + 1))

        def listed(articles: np.ndarray) -> list[dict[str, Any]]:
            return [
                {
                    "title": catalogue.news["title"][article] or catalogue.articles.names[article],
                    "topic": catalogue.topics.names[int(catalogue.topic[article])],
                    "inside": catalogue.inside[article],
                    "clicked": article in clicked,
                }
                for article in articles.tolist()
            ]

        return {
            "user": catalogue.readers.names_of(shown.user[row : row + 1]).item() or "(anonymous)",
            "interest": catalogue.topics.names_of(catalogue.interests(history).values).to_list(),
            "history": listed(history.lists(8).values),
            "clicked": listed(np.sort(clicked)[:3]),
            "tops": {model: listed(self.tops[model][0][row]) for model in models},
        }
