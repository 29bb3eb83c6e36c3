"""A 3 x 3 x 3 convolution with max pooling. Only the voxel that won each pool has a gradient: one in 27."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.compiled import match_threads, on_all_cores
from dnrcli.models.neural.kernels.lanes import as_array, load, repeated, store

SIDE = 3


class PooledConvolution(torch.autograd.Function):
    """[cubes, depth, height, width, channels] in and out, with zeros beyond the edges and no bias."""

    @staticmethod
    def forward(ctx: Any, cubes: Tensor, weight: Tensor) -> Tensor:
        whole = F.conv3d(cubes.permute(0, 4, 1, 2, 3), weight.to(cubes.dtype), padding=1)
        pooled, winners = F.max_pool3d(whole, SIDE, ceil_mode=True, return_indices=True)
        ctx.save_for_backward(cubes, weight, winners.permute(0, 2, 3, 4, 1).contiguous())
        return pooled.permute(0, 2, 3, 4, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        cubes, weight, winners = ctx.saved_tensors
        bordered = F.pad(cubes, (0, 0, 1, 1, 1, 1, 1, 1))
        taps = weight.permute(0, 2, 3, 4, 1).contiguous()
        by_cubes = torch.zeros(bordered.shape)
        by_taps = torch.zeros(len(cubes), *taps.shape)
        place = torch.arange(bordered[0, ..., 0].numel()).view(bordered.shape[1:4])
        corners, lines = (as_array(part.contiguous()) for part in (place[:-2, :-2, :-2], place[:SIDE, :SIDE, 0]))
        cells = grad.float().contiguous().flatten(1, 3).numpy(), winners.flatten(1, 3).numpy()
        arrays = as_array(bordered), as_array(taps), as_array(by_cubes), as_array(by_taps)
        match_threads()
        _backward(*cells, corners, lines, *arrays, (0,) * (SIDE * cubes.shape[-1]))
        return by_cubes[:, 1:-1, 1:-1, 1:-1].to(cubes.dtype), by_taps.sum(0).permute(0, 4, 1, 2, 3)


@on_all_cores
def _backward(
    grad: np.ndarray,
    winners: np.ndarray,
    corners: np.ndarray,
    lines: np.ndarray,
    cubes: np.ndarray,
    taps: np.ndarray,
    by_cubes: np.ndarray,
    by_taps: np.ndarray,
    lanes: tuple[int, ...],
) -> None:
    """A voxel's window begins at `corners[voxel]`, and is nine runs of three voxels that lie `lines` from there."""
    count, cells, filters = grad.shape
    run = len(lanes)
    size = len(cubes) // count
    for cube in prange(count):
        for cell in range(cells):
            for own in range(filters):
                if grad[cube, cell, own] == 0:
                    continue
                scale = repeated(grad[cube, cell, own], lanes)
                corner = corners[winners[cube, cell, own]]
                for line in range(len(lines)):
                    voxel = np.int64(cube) * size + (corner + lines[line]) * (run // SIDE)
                    tap = (own * len(lines) + line) * run
                    own_tap = np.int64(cube) * len(taps) + tap
                    store(by_cubes, voxel, load(by_cubes, voxel, lanes) + scale * load(taps, tap, lanes))
                    store(by_taps, own_tap, load(by_taps, own_tap, lanes) + scale * load(cubes, voxel, lanes))
