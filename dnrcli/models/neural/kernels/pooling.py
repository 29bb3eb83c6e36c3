"""A 3 x 3 x 3 convolution, followed by max pooling of that size.

Only the voxel that won a pool has a gradient, and that is one in 27. The backward pass here visits only those voxels.

A voxel's *window* is the 3 x 3 x 3 voxels that a filter reads for it. A window is nine *lines*. A line is three voxels
that follow each other in memory, so `load` and `store` can move it with all its channels as one SIMD vector.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.compiled import match_threads, on_all_cores
from dnrcli.models.neural.kernels import Context
from dnrcli.models.neural.kernels.lanes import Lanes, as_array, lanes_for, load, repeated, store

SIDE = 3
_BORDER = (0, 0, 1, 1, 1, 1, 1, 1)  # for `F.pad`: none around the channels, and one voxel on each side of a cube


class PooledConvolution(torch.autograd.Function):
    """[cubes, depth, height, width, channels] in and out, with zeros beyond the edges and no bias."""

    @staticmethod
    def forward(ctx: Context, cubes: Tensor, weight: Tensor) -> Tensor:
        channels_first = cubes.movedim(-1, 1)  # as torch expects them
        convolved = F.conv3d(channels_first, weight.to(cubes.dtype), padding=1)
        pooled, winners = F.max_pool3d(convolved, SIDE, ceil_mode=True, return_indices=True)
        ctx.save_for_backward(cubes, weight, winners.movedim(1, -1).contiguous())
        return pooled.movedim(1, -1)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, Tensor]:
        cubes, weight, winners = ctx.saved_tensors
        cube_count, *_, channels = cubes.shape
        bordered = F.pad(cubes, _BORDER)
        taps = weight.movedim(1, -1).contiguous()  # the weights as [filters, 3, 3, 3, channels]
        bordered_grad = torch.zeros(bordered.shape)
        taps_grad = torch.zeros(cube_count, *taps.shape)  # a copy for each cube, so that threads never share one
        sides = bordered.shape[1:-1]  # depth, height and width
        voxel_numbers = torch.arange(sides.numel()).view(sides)
        window_corners = voxel_numbers[:-2, :-2, :-2]  # no window begins in the last two voxels of a side
        line_starts = voxel_numbers[:SIDE, :SIDE, 0]  # the first voxel of each line, in the window that begins at 0
        match_threads()  # numba takes as many threads as torch
        _backward(
            grad=grad.float().contiguous().flatten(1, 3).numpy(),
            winners=winners.flatten(1, 3).numpy(),
            corners=as_array(window_corners.contiguous()),
            lines=as_array(line_starts.contiguous()),
            cubes=as_array(bordered),
            taps=as_array(taps),
            cubes_grad=as_array(bordered_grad),
            taps_grad=as_array(taps_grad),
            lanes=lanes_for(SIDE * channels),
        )
        cubes_grad = bordered_grad[:, 1:-1, 1:-1, 1:-1].to(cubes.dtype)
        weight_grad = taps_grad.sum(0).movedim(-1, 1)
        return cubes_grad, weight_grad


@on_all_cores
def _backward(
    grad: np.ndarray,  # [cubes, pools, filters]
    winners: np.ndarray,  # [cubes, pools, filters]: the number of the winning voxel, in the cube without its border
    corners: np.ndarray,  # for each such number, the voxel of the bordered cube at which its window begins
    lines: np.ndarray,  # for each line of a window, its distance from the window's corner, in voxels
    cubes: np.ndarray,  # [cubes, voxels with the border, channels], flattened
    taps: np.ndarray,  # the weights: [filters, 3, 3, 3, channels], flattened
    cubes_grad: np.ndarray,  # an output, laid out like `cubes`
    taps_grad: np.ndarray,  # an output: for each cube, an array like `taps`, all flattened
    lanes: Lanes,  # its length is that of a SIMD vector, which holds one line with all its channels
) -> None:
    cube_count, pools, filters = grad.shape
    line_size = len(lanes)
    channels = line_size // SIDE
    cube_size = len(cubes) // cube_count
    for cube in prange(cube_count):
        cube_start = np.int64(cube) * cube_size  # `cube` is unsigned, and unsigned times signed is a float in numba
        taps_grad_start = np.int64(cube) * len(taps)
        for pool in range(pools):
            for filter_number in range(filters):
                if grad[cube, pool, filter_number] == 0:
                    continue
                scale = repeated(grad[cube, pool, filter_number], lanes)  # a vector with that value in each lane
                winner = winners[cube, pool, filter_number]
                corner = corners[winner]
                for line in range(len(lines)):
                    # These three say where the line starts in the flat arrays.
                    cubes_at = cube_start + (corner + lines[line]) * channels
                    taps_at = (filter_number * len(lines) + line) * line_size
                    taps_grad_at = taps_grad_start + taps_at
                    to_cube = scale * load(taps, taps_at, lanes)
                    to_taps = scale * load(cubes, cubes_at, lanes)
                    store(cubes_grad, cubes_at, load(cubes_grad, cubes_at, lanes) + to_cube)
                    store(taps_grad, taps_grad_at, load(taps_grad, taps_grad_at, lanes) + to_taps)
