"""Boosted trees, which are the second stage of a ranker. They are read from LightGBM's text, and scored without it.

Scoring uses QuickScorer (Lucchese et al., 2015). It does not walk down a tree. Each leaf has one bit of a mask, from
left to right, and at first all bits are set. Every node is tested. If the candidate would go right at a node, the bits
of the leaves on that node's left are cleared. The lowest bit that remains is the candidate's leaf. This needs no
branches, so the processor tests many candidates at once.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dnrcli.core.compiled import compiled

MOST_LEAVES = 32  # in one tree, because a mask has 32 bits
_ALL_LEAVES = 2**MOST_LEAVES - 1  # the mask with every bit set
_BLOCK = 96  # candidates that are scored together; a multiple of the width of vector instructions
_NODES_AT_ONCE = 4

# A perfect hash of the 32 masks that have one bit set: multiply by this number, and keep the top 5 of 32 bits.
_DE_BRUIJN = 0x077CB531
_HASH_SHIFT = 32 - 5

_ROOT = 0
_LEFT = 0
_RIGHT = 1

# In LightGBM's text, a tree is a line such as "Tree=0", then lines such as "num_leaves=31", and then an empty line.
_TREE_PARAGRAPH = re.compile(
    r"""
    ^Tree=\d+\n
    (.*?)  # the lines "key=value"
    \n\n
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Trees:
    """All trees of one model, as arrays with a row for each tree.

    As in LightGBM, the nodes that split are numbered 0, 1, 2... and the leaves -1, -2, -3... A tree with fewer nodes
    than its row has room for is padded with nodes at which every candidate goes left.
    """

    text: str  # LightGBM's model, which is what gets stored
    feature_rows: np.ndarray  # [trees, nodes]: the feature that a node tests
    thresholds: np.ndarray  # [trees, nodes]: a candidate with a higher value goes right
    children: np.ndarray  # [trees, nodes, 2]: the numbers of the left and the right child
    # [trees, nodes and leaves]: the mean score at each node or leaf. A leaf's number is a negative index into the row.
    values: np.ndarray
    masks: np.ndarray  # [trees, nodes]: the leaves that remain possible if a candidate goes right at the node
    leaf_values: np.ndarray  # [trees, leaves]: a leaf's score, by the hash of its bit

    @classmethod
    def parse(cls, text: str, rows: list[int] | None = None) -> "Trees":
        """Read LightGBM's model. The features that are scored later come as a matrix, [features, candidates].

        The model's feature `i` is the row `rows[i]` of that matrix. By default it is row `i`.
        """
        paragraphs = _TREE_PARAGRAPH.findall(text)
        shape = (len(paragraphs), MOST_LEAVES)  # a tree has one node fewer than leaves, so this fits both
        trees = cls(
            text=text,
            feature_rows=np.zeros(shape, np.uint32),
            thresholds=np.full(shape, np.inf, np.float32),
            children=np.full((*shape, 2), -1, np.int32),
            values=np.zeros((len(paragraphs), 2 * MOST_LEAVES), np.float32),
            masks=np.full(shape, _ALL_LEAVES, np.uint32),
            leaf_values=np.zeros(shape, np.float32),
        )
        for tree, paragraph in enumerate(paragraphs):
            fields = dict(line.split("=", maxsplit=1) for line in paragraph.splitlines())
            trees._read_tree(tree, fields)
        if rows is not None:
            trees.feature_rows[:] = np.array(rows)[trees.feature_rows]
        return trees

    @property
    def count(self) -> int:
        return len(self.thresholds)

    def score(self, features: np.ndarray) -> np.ndarray:
        """The sum over all trees, for each column of `features`."""
        return _score(self.feature_rows, self.thresholds, self.masks, self.leaf_values, features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """[features, candidates]: how much the splits on each feature change the mean score, on the way to a leaf."""
        return _contributions(self.feature_rows, self.thresholds, self.children, self.values, features)

    def _read_tree(self, tree: int, fields: Mapping[str, str]) -> None:
        """Fill this tree's row of each array."""

        def numbers(key: str) -> np.ndarray:
            return np.array(fields[key].split(), np.float64)

        leaf_count = int(fields["num_leaves"])
        node_count = leaf_count - 1
        leaves = -1 - np.arange(leaf_count)  # their numbers: -1, -2, -3...
        self.feature_rows[tree, :node_count] = numbers("split_feature")
        self.thresholds[tree, :node_count] = _round_down_to_float32(numbers("threshold"))
        self.children[tree, :node_count, _LEFT] = numbers("left_child")
        self.children[tree, :node_count, _RIGHT] = numbers("right_child")
        self.values[tree, :node_count] = numbers("internal_value")
        self.values[tree, leaves] = numbers("leaf_value")
        top = _ROOT if node_count else int(leaves[0])  # a tree without a split is one leaf
        self._assign_bits(tree, node=top, first_bit=0)

    def _assign_bits(self, tree: int, node: int, first_bit: int) -> int:
        """Give the leaves below `node` the bits from `first_bit` on, from left to right. Returns the next free bit."""
        is_leaf = node < 0
        if is_leaf:
            leaf_bit = 1 << first_bit
            product = (leaf_bit * _DE_BRUIJN) % 2**32  # it wraps around, as in `_hash_of_lowest_bit`
            bit_hash = product >> _HASH_SHIFT
            self.leaf_values[tree, bit_hash] = self.values[tree, node]
            return first_bit + 1
        left_child, right_child = self.children[tree, node].tolist()
        first_right_bit = self._assign_bits(tree, left_child, first_bit)
        left_leaves = (1 << first_right_bit) - (1 << first_bit)  # the bits in range(first_bit, first_right_bit)
        self.masks[tree, node] = _ALL_LEAVES & ~left_leaves
        return self._assign_bits(tree, right_child, first_right_bit)


def _round_down_to_float32(thresholds: np.ndarray) -> np.ndarray:
    """LightGBM's thresholds are float64, and our features float32. Rounding down keeps `feature > threshold` exact."""
    nearest = thresholds.astype(np.float32)
    next_lower = np.nextafter(nearest, -np.inf)
    return np.where(nearest > thresholds, next_lower, nearest)


@compiled
def _score(
    feature_rows: np.ndarray, thresholds: np.ndarray, masks: np.ndarray, leaf_values: np.ndarray, features: np.ndarray
) -> np.ndarray:
    feature_count, candidate_count = features.shape
    scores = np.zeros(candidate_count, np.float32)
    block = np.zeros((feature_count, _BLOCK), np.float32)  # the features of the current candidates
    possible_leaves = np.empty(_BLOCK, np.uint32)  # a mask for each of them
    leaf_hashes = np.empty(_BLOCK, np.uint32)
    all_leaves = np.uint32(_ALL_LEAVES)
    for start in range(0, candidate_count, _BLOCK):
        # The last block may be smaller. Most loops still run over _BLOCK, because a fixed length is faster.
        size = min(_BLOCK, candidate_count - start)
        for row in range(feature_count):
            for candidate in range(size):
                block[row, candidate] = features[row, start + candidate]
        block_scores = scores[start : start + size]
        for tree in range(len(thresholds)):
            for candidate in range(_BLOCK):
                possible_leaves[candidate] = all_leaves
            for node in range(0, MOST_LEAVES, _NODES_AT_ONCE):
                # Four nodes, a to d, are tested in one pass. So each candidate's mask is loaded and stored less often.
                row_a = feature_rows[tree, node]
                row_b = feature_rows[tree, node + 1]
                row_c = feature_rows[tree, node + 2]
                row_d = feature_rows[tree, node + 3]
                threshold_a = thresholds[tree, node]
                threshold_b = thresholds[tree, node + 1]
                threshold_c = thresholds[tree, node + 2]
                threshold_d = thresholds[tree, node + 3]
                mask_a = masks[tree, node]
                mask_b = masks[tree, node + 1]
                mask_c = masks[tree, node + 2]
                mask_d = masks[tree, node + 3]
                for candidate in range(_BLOCK):
                    possible_leaves[candidate] &= (
                        (mask_a if block[row_a, candidate] > threshold_a else all_leaves)
                        & (mask_b if block[row_b, candidate] > threshold_b else all_leaves)
                        & (mask_c if block[row_c, candidate] > threshold_c else all_leaves)
                        & (mask_d if block[row_d, candidate] > threshold_d else all_leaves)
                    )
            for candidate in range(_BLOCK):
                leaf_hashes[candidate] = _hash_of_lowest_bit(possible_leaves[candidate])
            for candidate in range(size):
                block_scores[candidate] += leaf_values[tree, leaf_hashes[candidate]]
    return scores


@compiled
def _hash_of_lowest_bit(mask: np.uint32) -> np.uint32:
    """A number from 0 to 31, which stands for the mask's lowest set bit. The casts keep the arithmetic in 32 bits."""
    negated = np.uint32(-np.int64(mask))
    lowest_bit = np.uint32(mask & negated)  # x & -x keeps only the lowest set bit of x
    product = np.uint32(lowest_bit * np.uint32(_DE_BRUIJN))
    return product >> np.uint32(_HASH_SHIFT)


@compiled
def _contributions(
    feature_rows: np.ndarray, thresholds: np.ndarray, children: np.ndarray, values: np.ndarray, features: np.ndarray
) -> np.ndarray:
    contributions = np.zeros(features.shape, np.float32)
    for tree in range(len(thresholds)):
        for candidate in range(features.shape[1]):
            node = _ROOT
            while node >= 0:  # a leaf has a negative number
                row = feature_rows[tree, node]
                side = _RIGHT if features[row, candidate] > thresholds[tree, node] else _LEFT
                child = children[tree, node, side]
                contributions[row, candidate] += values[tree, child] - values[tree, node]
                node = child
    return contributions
