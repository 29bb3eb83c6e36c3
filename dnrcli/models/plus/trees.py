"""The second stage of a ranker: boosted trees, fitted by LightGBM and kept in its text format.

They are scored here, by QuickScorer (Lucchese et al., 2015), which tests each node against many candidates at once.
"""

import re
from typing import Any

import numpy as np

from dnrcli import progress
from dnrcli.core.compiled import compiled
from dnrcli.models.plus.blend import Logged

LEAVES = 32  # one bit each in a mask
_BLOCK = 96  # candidates that are scored together
_DE_BRUIJN = 0x077CB531  # a power of two times this has five leading bits that no other has
_ALL = 2**LEAVES - 1
_PARAMETERS: dict[str, Any] = {
    "objective": "lambdarank",
    "num_leaves": LEAVES,
    "learning_rate": 0.08,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.4,
    "lambda_l2": 20.0,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


class Trees:
    def __init__(self, text: str, rows: list[int] | None = None) -> None:
        """`rows` says where the text's features are in the matrices that will be scored, if not in its own order."""
        self.text = text
        blocks = re.findall(r"(?ms)^Tree=\d+\n(.*?)\n\n", text)
        shape = (len(blocks), LEAVES)  # one more than the nodes, so that they can be tested four at a time
        self.feature = np.zeros(shape, np.uint32)
        self.threshold = np.full(shape, np.inf, np.float32)
        self.children = np.full((*shape, 2), -1, np.int32)  # a leaf is the complement of its number
        self.values = np.zeros((len(blocks), 2 * LEAVES), np.float32)  # by node, so leaves count from the end
        self.survivors = np.full(shape, _ALL, np.uint32)  # the leaves that remain if a candidate goes right
        self.by_bit = np.zeros((len(blocks), LEAVES), np.float32)  # a leaf's value, by the hash of its bit
        for tree, block in enumerate(blocks):
            self._read(tree, dict(line.split("=", 1) for line in block.splitlines()))
        if rows is not None:
            self.feature = np.array(rows, np.uint32)[self.feature]

    def _read(self, tree: int, lines: dict[str, str]) -> None:
        def numbers(key: str) -> np.ndarray:
            return np.array(lines[key].split(), np.float64)

        nodes = int(lines["num_leaves"]) - 1
        exact = numbers("threshold")
        rounded = exact.astype(np.float32)
        self.threshold[tree, :nodes] = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        self.feature[tree, :nodes] = numbers("split_feature")
        self.children[tree, :nodes] = np.column_stack([numbers("left_child"), numbers("right_child")])
        self.values[tree, :nodes] = numbers("internal_value")
        self.values[tree, ~np.arange(nodes + 1)] = numbers("leaf_value")
        children = self.children[tree].tolist()

        def number_leaves(node: int, first: int) -> int:
            """Give the leaves below `node` the bits from `first` on, left to right. Gives the next free bit."""
            if node < 0:
                self.by_bit[tree, ((_DE_BRUIJN << first) & _ALL) >> 27] = self.values[tree, node]
                return first + 1
            middle = number_leaves(children[node][0], first)
            self.survivors[tree, node] = _ALL ^ ((1 << middle) - (1 << first))
            return number_leaves(children[node][1], middle)

        number_leaves(0 if nodes else -1, 0)

    @classmethod
    def fit(cls, logged: Logged, names: list[str], count: int, seed: int) -> "Trees":
        import lightgbm

        lengths = logged.candidates.lengths
        data = lightgbm.Dataset(
            logged.features.T,
            logged.labels,
            weight=(logged.weights / logged.weights.mean()).repeat(lengths),
            group=lengths,
            feature_name=[re.sub(r"\W+", "_", name) for name in names],
        )
        with progress.task("Growing trees", count) as advance:
            booster = lightgbm.train(_PARAMETERS | {"seed": seed}, data, count, callbacks=[lambda _: advance(1)])
        return cls(booster.model_to_string())

    def score(self, features: np.ndarray) -> np.ndarray:
        return _score(self.feature, self.threshold, self.survivors, self.by_bit, features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """[features, candidates]: how much the splits on each feature moved the expected score on the way to a leaf."""
        return _contributions(self.feature, self.threshold, self.children, self.values, features)


@compiled
def _score(
    feature: np.ndarray, threshold: np.ndarray, survivors: np.ndarray, by_bit: np.ndarray, features: np.ndarray
) -> np.ndarray:
    count = features.shape[1]
    scores = np.zeros(count, np.float32)
    block = np.zeros((len(features), _BLOCK), np.float32)
    alive = np.empty(_BLOCK, np.uint32)
    every = np.uint32(_ALL)
    for start in range(0, count, _BLOCK):
        size = min(_BLOCK, count - start)
        for row in range(len(features)):
            for place in range(size):
                block[row, place] = features[row, start + place]
        sums = scores[start : start + size]
        for tree in range(len(feature)):
            for place in range(_BLOCK):
                alive[place] = every
            for node in range(0, LEAVES, 4):
                f0 = feature[tree, node]
                f1 = feature[tree, node + 1]
                f2 = feature[tree, node + 2]
                f3 = feature[tree, node + 3]
                t0 = threshold[tree, node]
                t1 = threshold[tree, node + 1]
                t2 = threshold[tree, node + 2]
                t3 = threshold[tree, node + 3]
                s0 = survivors[tree, node]
                s1 = survivors[tree, node + 1]
                s2 = survivors[tree, node + 2]
                s3 = survivors[tree, node + 3]
                for place in range(_BLOCK):
                    alive[place] &= (
                        (s0 if block[f0, place] > t0 else every)
                        & (s1 if block[f1, place] > t1 else every)
                        & (s2 if block[f2, place] > t2 else every)
                        & (s3 if block[f3, place] > t3 else every)
                    )
            for place in range(_BLOCK):
                leftmost = np.uint32(alive[place] & np.uint32(-np.int64(alive[place])))
                alive[place] = np.uint32(leftmost * np.uint32(_DE_BRUIJN)) >> np.uint32(27)
            for place in range(size):
                sums[place] += by_bit[tree, alive[place]]
    return scores


@compiled
def _contributions(
    feature: np.ndarray, threshold: np.ndarray, children: np.ndarray, values: np.ndarray, features: np.ndarray
) -> np.ndarray:
    found = np.zeros(features.shape, np.float32)
    for tree in range(len(feature)):
        for place in range(features.shape[1]):
            node = 0
            while node >= 0:
                row = feature[tree, node]
                child = children[tree, node, int(features[row, place] > threshold[tree, node])]
                found[row, place] += values[tree, child] - values[tree, node]
                node = child
    return found
