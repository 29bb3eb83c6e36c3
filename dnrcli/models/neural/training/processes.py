"""The processes that train one model together."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor, distributed


class ProcessGroup:
    """The processes that torchrun started, or this one alone."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.size = int(os.environ.get("WORLD_SIZE", 1))
        if self.size > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        self.rank = distributed.get_rank() if self.size > 1 else 0

    def total(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        summed = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(summed)
        return summed.tolist()

    def share_first(self, tensors: list[Tensor]) -> None:
        """Overwrite them with the first process's."""
        for own in tensors if self.size > 1 else ():
            distributed.broadcast(own.data, 0)

    def add_gradients(self, weights: Sequence[Tensor]) -> None:
        """Give each weight the sum of all processes' gradients."""
        if self.size == 1:
            return
        flat = torch.cat([(torch.zeros_like(own) if own.grad is None else own.grad).flatten() for own in weights])
        distributed.all_reduce(flat)
        for own, summed in zip(weights, flat.split([own.numel() for own in weights]), strict=True):
            own.grad = summed.view_as(own)

    def joined(self, rows: Tensor) -> Tensor:
        """The rows of all processes, in the order of their ranks."""
        if self.size == 1:
            return rows
        counts = [int(count) for count in self.total(*(len(rows) * (rank == self.rank) for rank in range(self.size)))]
        whole = rows.new_zeros(sum(counts), *rows.shape[1:])
        whole.split(counts)[self.rank].copy_(rows)
        distributed.all_reduce(whole)
        return whole

    def from_first(self, data: bytes) -> bytes:
        """The first process's `data`, in every process."""
        if self.size == 1:
            return data
        size = int(self.total(0 if self.rank else len(data))[0])
        buffer = torch.frombuffer(bytearray(size + 1 if self.rank else data + b"\0"), dtype=torch.uint8).to(self.device)
        distributed.broadcast(buffer, 0)
        return buffer.cpu().numpy().tobytes()[:-1]
