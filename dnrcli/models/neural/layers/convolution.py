"""Convolutions over texts, and over the 3-D cubes of word matches that the model FIM builds."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural import kernels
from dnrcli.models.neural.layers.basic import LargeProduct
from dnrcli.models.neural.lists import Lists, bags_of, windows

CUBE_POOL = 3  # the side of `pooled_convolution`'s filter, and of its pool


class Convolution(LargeProduct):
    """A 1-D convolution over texts, with zeros beyond their ends.

    A *tap* is the part of the filters that looks at one word of the window. `shifts` says where each tap looks:
    (-1, 0, 1) means the previous word, the word itself, and the next word. It must include 0.

    The convolution is linear. So each distinct word is multiplied by each tap only once, and the result at a position
    is the sum of one such product for each tap.
    """

    def __init__(self, width: int, filters: int, shifts: Sequence[int] = (-1, 0, 1)) -> None:
        super().__init__()
        bound = (width * len(shifts)) ** -0.5  # the same initialisation as in nn.Conv1d
        self.weight = nn.Parameter(torch.empty(width, len(shifts), filters).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(filters).uniform_(-bound, bound))
        self.shifts = list(shifts)

    def forward(self, vectors: Tensor, texts: Lists) -> Tensor:
        """[positions, filters]. A position is one word of one text. `texts` holds row numbers of `vectors`."""
        return self.slide(self.taps(vectors), texts)

    def taps(self, vectors: Tensor) -> Tensor:
        """[rows, taps * filters]: each vector times each tap. The bias is added to the tap of shift 0."""
        _, taps, filters = self.weight.shape
        taps_before = self.shifts.index(0)
        taps_after = taps - 1 - taps_before
        bias = F.pad(self.bias, (taps_before * filters, taps_after * filters))
        return self.product(vectors, self.weight.flatten(1).T, bias)  # as `F.linear`, but perhaps in bfloat16

    def slide(self, products: Tensor, texts: Lists) -> Tensor:
        """[positions, filters], from what `taps` gave."""
        _, _, filters = self.weight.shape
        by_word_and_tap = products.view(-1, filters)  # [rows * taps, filters]
        rows_to_add = windows(texts, self.shifts)  # for each position, a list of rows of `by_word_and_tap`
        return bags_of(rows_to_add, products.device).sum(by_word_and_tap)  # adds up the rows of each list


def centred(window: int, dilation: int = 1) -> list[int]:
    """The shifts of a window around a position: `centred(3, dilation=2)` is [-2, 0, 2]."""
    middle = (window - 1) // 2
    return [dilation * (tap - middle) for tap in range(window)]


def pooled_convolution(cubes: Tensor, weight: Tensor) -> Tensor:
    """A 3 x 3 x 3 convolution without bias, and max pooling of that size. Channels come last, in and out."""
    if kernels.run_on(cubes):  # on an x86 CPU, there is a version with a quicker backward pass
        from dnrcli.models.neural.kernels.pooling import PooledConvolution

        return PooledConvolution.apply(cubes, weight)
    convolved = F.conv3d(cubes.movedim(-1, 1), weight.to(cubes.dtype), padding=1)
    return F.max_pool3d(convolved, CUBE_POOL, ceil_mode=True).movedim(1, -1)
