"""A ranker turns features into scores, and explains those scores.

dnr-plus has a ranker for each kind of protocol. A protocol says what a model may learn while it is in use.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from dnrcli.core.ragged import Ragged
from dnrcli.models.plus.blend import Blend
from dnrcli.models.plus.features.group import Feature
from dnrcli.models.plus.features.stack import GROUPS, base_name, features_of
from dnrcli.models.plus.trees import Trees

Observed = Literal["nothing", "lists", "events"]
"""What a session learns from: nothing; the lists that were shown, without their clicks; or both lists and clicks."""

_PRIOR_NAME = "click prior"


@dataclass(frozen=True)
class Inputs:
    """What a ranker reads. A stored model has these fields under the same names."""

    groups: list[str]  # the names of feature groups
    retrieved: int  # how many articles of a pool get features; 0 means all
    sees: Observed

    @cached_property
    def features(self) -> list[Feature]:
        return features_of(self.groups)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def history_rows(self) -> list[int]:
        """The rows of the features whose phrases speak of the reader's history."""
        history_groups = [name for name in self.groups if GROUPS[name].describes_history]
        return [self.names.index(feature.name) for feature in features_of(history_groups)]


@dataclass(frozen=True)
class Ranker:
    """A trained scorer. It adds the blend's score, the article's click prior and, if there are trees, their score.

    The blend is a linear term and one hidden layer. The click prior says how often articles on a subject are clicked.
    In all methods, `features` is [features, candidates] and `priors` has the click prior of each candidate.
    """

    inputs: Inputs
    blend: Blend
    trees: Trees | None = None

    def score(self, features: np.ndarray, priors: np.ndarray) -> np.ndarray:
        scores = self.blend.score(features) + priors
        if self.trees is not None:
            scores = scores + self.trees.score(features)
        return scores

    def contributions(self, features: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """[features + 1, candidates]: how much each feature adds to each score. The last row is the click prior."""
        contributions = self.blend.contributions(features)
        if self.trees is not None:
            contributions = contributions + self.trees.contributions(features)
        return np.vstack([self._credit_matrix @ contributions, priors])

    def reasons(self, features: np.ndarray, priors: np.ndarray, has_history: np.ndarray) -> list[str]:
        """For each candidate, a phrase about the feature that raised its score most.

        `has_history` says for each candidate whether its reader has read anything.
        """
        contributions = self.contributions(features, priors)
        # For a reader who has read nothing, a feature about the history becomes 0, so that it is never the reason.
        contributions[self.inputs.history_rows] *= has_history
        prior_row = len(features)
        strongest_rows = contributions.argmax(axis=0).tolist()
        reasons = []
        for candidate, row in enumerate(strongest_rows):
            if contributions[row, candidate] <= 0:
                reasons.append("nothing speaks for it")
            elif row == prior_row:
                reasons.append("articles on such subjects are often clicked")
            else:
                phrase = self.inputs.features[row].phrase  # a function that puts the feature's value into words
                value = float(features[row, candidate])
                reasons.append(phrase(value) if phrase else "")
        return reasons

    def importance(self, features: np.ndarray, priors: np.ndarray, lists: Ragged) -> dict[str, float]:
        """How much each feature's contribution varies within a list, as a share of the total. The largest is first."""
        contributions = self.contributions(features, priors)
        list_sums = np.add.reduceat(contributions, lists.offsets[:-1], axis=1)  # [features + 1, lists]
        list_means = list_sums / lists.lengths
        mean_of_own_list = list_means.repeat(lists.lengths, axis=1)  # [features + 1, candidates]
        deviations = np.abs(contributions - mean_of_own_list).mean(axis=1)
        total = deviations.sum() or 1  # avoids a division by zero
        shares = (deviations / total).round(3).tolist()
        row_names = [*self.inputs.names, _PRIOR_NAME]
        share_of = dict(zip(row_names, shares, strict=True))
        largest_first = sorted(share_of, key=lambda name: share_of[name], reverse=True)
        return {name: share_of[name] for name in largest_first if share_of[name]}

    @cached_property
    def _credit_matrix(self) -> np.ndarray:
        """[features, features]: a 1 in a cell gives the contribution of the column's feature to the row's feature.

        Most features keep their contribution. A feature "X gap", which is X minus its highest value in the list, gives
        its contribution to X. A feature without a phrase is the same for a whole list, so its contribution is dropped.
        """
        names = self.inputs.names
        matrix = np.zeros((len(names), len(names)), np.float32)
        for column, feature in enumerate(self.inputs.features):
            if feature.phrase is not None:
                row = names.index(base_name(feature.name))  # "X" for both "X" and "X gap"
                matrix[row, column] = 1
        return matrix
