"""Where models win and lose, and what their top five look like."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from dnrcli.data.dataset import Dataset
from dnrcli.data.domains import in_categories
from dnrcli.data.schema import TOPIC, Impressions
from dnrcli.ragged import Ragged

TOP = 5
_LENGTHS = {"0": (0, 0), "1-5": (1, 5), "6-20": (6, 20), "21-50": (21, 50), "51+": (51, np.inf)}


class Breakdown:
    def __init__(self, dataset: Dataset, shown: Impressions) -> None:
        self.shown, self.news = shown, dataset.news.select("title", TOPIC)
        self.inside = in_categories(dataset.news, dataset.categories)
        requests, train = shown.requests, dataset.split("train").requests
        met = np.zeros(self.news.height, bool)
        met[train.compact(self.news.height)[0]] = True
        known = pl.Series(requests.user, dtype=pl.String).is_in(list(set(train.user))).to_numpy()
        new = shown.labels.like(shown.labels.values & ~met[requests.candidates.values]).sums() > 0
        lengths = requests.history.lengths
        self.groups = {
            f"History {name}": (lengths >= low) & (lengths <= high) for name, (low, high) in _LENGTHS.items()
        }
        self.groups |= {"Seen user": known, "Unseen user": ~known, "Seen article": ~new, "Unseen article": new}
        self.aucs: dict[str, list[np.ndarray]] = defaultdict(list)
        self.tops: dict[str, list[Ragged]] = defaultdict(list)

    def add(self, model: str, scores: np.ndarray, auc: np.ndarray) -> None:
        """Take in one seed of a model."""
        candidates = self.shown.requests.candidates
        ties = np.random.default_rng(0).random(len(scores), np.float32)
        table = pl.DataFrame({"row": candidates.rows(), "score": -scores, "tie": ties, "article": candidates.values})
        ranked = candidates.like(table.sort("row", "score", "tie")["article"].to_numpy())
        self.aucs[model].append(auc)
        self.tops[model].append(ranked.where(ranked.places() < TOP))

    def by_group(self) -> tuple[dict[str, int], dict[str, list[float]]]:
        """The size of each group that has impressions, and each model's AUC in those."""
        aucs = {model: np.mean(seeds, axis=0) for model, seeds in self.aucs.items()}
        measured = ~np.isnan(next(iter(aucs.values())))
        groups = {name: rows & measured for name, rows in self.groups.items() if (rows & measured).any()}
        sizes = {name: int(rows.sum()) for name, rows in groups.items()}
        return sizes, {model: [float(auc[rows].mean()) for rows in groups.values()] for model, auc in aucs.items()}

    def beyond_accuracy(self) -> dict[str, list[float | None]]:
        """Of each model's top five: distinct categories, coverage of the candidates, and the share in the domain."""
        topic = self.news["topic"].rank("dense").to_numpy()
        offered, has_topics = len(np.unique(self.shown.requests.candidates.values)), topic.max() > 1

        def of(top: Ragged) -> list[float]:
            distinct = len(np.unique(top.rows() * (topic.max() + 1) + topic[top.values])) / len(top)
            return [distinct, len(np.unique(top.values)) / offered, self.inside[top.values].mean()]

        applies = (has_topics, True, self.inside.any())
        means = {model: np.mean([of(top) for top in seeds], axis=0) for model, seeds in self.tops.items()}
        return {
            model: [float(v) if ok else None for v, ok in zip(row, applies, strict=True)]
            for model, row in means.items()
        }

    def case(self, models: list[str]) -> dict[str, Any]:
        """One reader, drawn without regard to any result, and these models' top five for them."""
        requests = self.shown.requests
        fits = (requests.history.lengths >= 4).astype(int) + (requests.candidates.lengths >= 3 * TOP)
        row = int(np.random.default_rng(0).choice(np.flatnonzero(fits == fits.max())))
        clicked = set(requests.candidates[row][self.shown.labels[row]].tolist())

        def listed(articles: np.ndarray) -> list[dict[str, Any]]:
            return [
                self.news.row(article, named=True) | {"inside": self.inside[article], "clicked": article in clicked}
                for article in articles.tolist()
            ]

        return {
            "user": requests.user[row],
            "interest": [requests.keywords[place] for place in requests.interest[row]],
            "history": listed(requests.history[row][-8:]),
            "clicked": listed(np.array(sorted(clicked)[:3], int)),
            "tops": {model: listed(self.tops[model][0][row]) for model in models},
        }
