"""Where models win and lose, and what their top five look like."""

from collections import defaultdict
from typing import Any

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.evaluation.scoring import Scored

TOP = 5
_LENGTHS = {"0": (0, 0), "1-5": (1, 5), "6-20": (6, 20), "21-50": (21, 50), "51+": (51, np.inf)}


class Breakdown:
    def __init__(self, train: Past, test: Past) -> None:
        self.test, self.shown, self.catalogue = test, test.impressions, test.catalogue
        shown = self.shown
        known = np.isin(shown.user, train.impressions.user) & (shown.user >= 0)
        unmet = ~np.isin(shown.candidates.values, train.named_articles())
        new = shown.labels.like(shown.labels.values & unmet).sums() > 0
        lengths = shown.history.lengths
        self.groups = {
            f"History {name}": (lengths >= low) & (lengths <= high) for name, (low, high) in _LENGTHS.items()
        }
        self.groups |= {"Seen user": known, "Unseen user": ~known, "Seen article": ~new, "Unseen article": new}
        self.aucs: dict[str, list[np.ndarray]] = defaultdict(list)
        self.tops: dict[str, list[Ragged]] = defaultdict(list)

    def add(self, model: str, scored: Scored, auc: np.ndarray) -> None:
        """Take in one seed of a model."""
        self.aucs[model].append(auc)
        self.tops[model].append(scored.top(TOP))

    def by_group(self) -> tuple[dict[str, int], dict[str, list[float]]]:
        """The size of each group that has impressions, and each model's AUC in those."""
        aucs = {model: np.mean(seeds, axis=0) for model, seeds in self.aucs.items()}
        measured = ~np.isnan(next(iter(aucs.values())))
        groups = {name: rows & measured for name, rows in self.groups.items() if (rows & measured).any()}
        sizes = {name: int(rows.sum()) for name, rows in groups.items()}
        return sizes, {model: [float(auc[rows].mean()) for rows in groups.values()] for model, auc in aucs.items()}

    def beyond_accuracy(self) -> dict[str, list[float | None]]:
        """Of each model's top five: distinct categories, coverage of the candidates, and the share in the domain."""
        topic, inside = self.catalogue.topic, self.catalogue.inside
        offered = len(self.test.named_articles(newest=0))

        def of(top: Ragged) -> list[float]:
            distinct = len(np.unique(top.rows() * (topic.max() + 1) + topic[top.values])) / len(top)
            return [distinct, len(np.unique(top.values)) / offered, inside[top.values].mean()]

        applies = (topic.any(), True, inside.any())
        means = {model: np.mean([of(top) for top in seeds], axis=0) for model, seeds in self.tops.items()}
        return {
            model: [float(value) if applied else None for value, applied in zip(row, applies, strict=True)]
            for model, row in means.items()
        }

    def case(self, models: list[str]) -> dict[str, Any]:
        """One reader, drawn without regard to any result, and these models' top five for them."""
        shown, catalogue = self.shown, self.catalogue
        fits = (shown.history.lengths >= 4).astype(int) + (shown.candidates.lengths >= 3 * TOP)
        row = int(np.random.default_rng(0).choice(np.flatnonzero(fits == fits.max())))
        clicked, history = shown.candidates[row][shown.labels[row]], shown.history.take(slice(row, row + 1))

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
