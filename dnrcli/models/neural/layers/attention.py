"""Additive attention, and multi-head self-attention.

Self-attention keeps its heads *interleaved*, because its kernel needs that. With the heads a and b, the columns are
a1 b1 a2 b2 and not a1 a2 b1 b2. The weights are stored in the usual order.

A *table* has a row for each word or article. `Lists` hold numbers of its rows, and an *item* is one entry of a list.
Lists are either `Padded` to one length, or packed end to end.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dnrcli.models.neural import kernels
from dnrcli.models.neural.layers.basic import Dropout, Linear, tanh
from dnrcli.models.neural.lists import Lists, bags_of, positions, rows_of
from dnrcli.models.neural.padded import Padded, masked_softmax

_PARTS = 3  # queries, keys and values


def _interleaved(columns: Tensor, groups: int) -> Tensor:
    """The last dimension goes from [groups, rest] to [rest, groups]. Doing it again with `rest` groups undoes it."""
    return columns.unflatten(-1, (groups, -1)).transpose(-1, -2).flatten(-2)


class AdditiveAttention(nn.Module):
    """Pools rows by learnt attention. A row's logit is `query · tanh(project(row))`.

    The constructor's `query` is the width of the query vector.
    """

    def __init__(self, width: int, query: int) -> None:
        super().__init__()
        self.project = Linear(width, query)
        self.query = nn.Linear(query, 1, bias=False)

    def logits(self, table: Tensor, heads: int = 1) -> Tensor:
        """[rows], in float32. If the columns of `table` are interleaved, `heads` says for how many heads."""
        weight = _interleaved(self.project.weight, heads)  # its columns in the same order as the table's
        hidden = self.project.product(table, weight, self.project.bias)  # table @ weight.T + bias
        (query,) = self.query.weight
        return (tanh(hidden) @ query.to(hidden.dtype)).float()

    def forward(self, table: Tensor, groups: Lists, heads: int = 1) -> Tensor:
        """[groups, width] in float32: a weighted mean of each group's rows of `table`."""
        return pool(table, self.logits(table, heads), groups)

    def across(self, views: Sequence[Tensor], present: Sequence[Tensor | None]) -> Tensor:
        """[rows, width]: a weighted mean of a few views of each row, such as its title's and its abstract's.

        For each view, `present` marks the rows that have it. None means that all have.
        """
        table = torch.stack([view.float() for view in views], 1)  # [rows, views, width]
        all_rows = torch.ones(len(table), dtype=torch.bool, device=table.device)
        has_view = [all_rows if rows is None else rows for rows in present]
        mask = torch.stack(has_view, 1)  # [rows, views]
        weights = masked_softmax(self.logits(table), mask, dim=1)
        return (weights[..., None] * table).sum(1)


def pool(table: Tensor, logits: Tensor, groups: Lists) -> Tensor:
    """The mean of each group's rows, weighted by the softmax of those rows' logits."""
    bags = bags_of(groups, table.device)  # its methods work on each group separately
    item_logits = bags.each(logits)  # [items]
    weights = bags.softmax(item_logits)
    return bags.sum(table, weights).float()


def self_attend(table: Tensor, sequences: Lists, heads: int) -> Tensor:
    """[items, width]. Each row of `table` has a query, a key and a value of `width` columns, with interleaved heads."""
    if isinstance(sequences, Padded):
        return _attend_padded(table, sequences, heads)
    if kernels.run_on(table):  # dnr's own kernel reads packed lists directly
        from dnrcli.models.neural.kernels.attention import PackedAttention

        return PackedAttention.apply(table.contiguous(), sequences, heads)
    if not len(sequences.values):
        return table.new_zeros(0, table.shape[1] // _PARTS)
    # Without the kernel, we pad the lists, attend, and drop the rows of the padding.
    padded = Padded.of(sequences, table.device)
    _, longest = padded.mask.shape
    padded_outputs = _attend_padded(table, padded, heads)
    sequence_of_item = sequences.rows()
    unpadded_rows = sequence_of_item * longest + sequences.places()  # each item's row in `padded_outputs`
    return rows_of(padded_outputs, unpadded_rows)


def _attend_padded(table: Tensor, sequences: Padded, heads: int) -> Tensor:
    """[sequences * longest, width], with rows for the padding too."""
    count, longest = sequences.mask.shape
    item_rows = bags_of(sequences, table.device).each(table)
    items = item_rows.view(count, longest, _PARTS, -1, heads)  # [sequences, longest, parts, head width, heads]
    queries, keys, values = items.permute(2, 0, 4, 1, 3).contiguous()  # each [sequences, heads, longest, head width]
    head_width = queries.shape[-1]
    logits = (queries @ keys.mT) * head_width**-0.5  # [sequences, heads, longest, longest]
    is_real_key = sequences.mask[:, None, None]  # [sequences, 1, 1, longest]
    weights = masked_softmax(logits, is_real_key, dim=-1)
    outputs = (weights.to(values.dtype) @ values).movedim(1, -1)  # [sequences, longest, head width, heads]
    return outputs.reshape(count * longest, -1)


class SelfAttention(nn.Module):
    """Multi-head self-attention, and then additive attention, which makes one vector of each sequence."""

    def __init__(self, width: int, heads: int, head_width: int, query: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = head_width
        self.dropout = Dropout(dropout)
        self.project = Linear(width, _PARTS * heads * head_width)
        self.pool = AdditiveAttention(heads * head_width, query)

    @torch.no_grad()
    def begin_as_mean(self) -> None:
        """Set the weights so that the output is the mean of the inputs. That keeps what a pretrained encoder knows."""
        queries, _, values = self.project.weight.chunk(_PARTS)
        # A query of zeros attends to all items equally, and an identity matrix passes the inputs on as the values.
        for weight in (queries, self.project.bias, self.pool.query.weight):
            weight.zero_()
        nn.init.eye_(values)

    def keys(self, vectors: Tensor) -> Tensor:
        """[rows, 3 * heads * head width]: each vector's query, key and value, with interleaved heads.

        They do not depend on the position, so a word that occurs many times needs them only once.
        """
        by_head = self.project.weight.view(_PARTS, self.heads, self.head_width, -1)
        weight = by_head.transpose(1, 2).flatten(0, 2)  # each row makes one output, so this interleaves the outputs
        bias = _interleaved(self.project.bias.view(_PARTS, -1), self.heads).flatten()
        return self.project.product(vectors, weight, bias)

    def forward(self, table: Tensor, sequences: Lists) -> Tensor:
        """[sequences, heads * head width], in the usual order. `table` comes from the method `keys`."""
        outputs = self.dropout(self_attend(table, sequences, self.heads))
        output_rows = positions(sequences)  # each sequence as a list of rows of `outputs`
        pooled = self.pool(outputs, output_rows, self.heads)
        return _interleaved(pooled, groups=self.head_width)  # undoes the interleaving
