"""The processes that train one model together."""

import os

import torch
from torch import distributed


class ProcessGroup:
    """The processes that torchrun started, or this one alone."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.size = device, int(os.environ.get("WORLD_SIZE", 1))
        if self.size > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        self.rank = distributed.get_rank() if self.size > 1 else 0

    def total(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        summed = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(summed)
        return summed.tolist()

    def from_first(self, data: bytes) -> bytes:
        """The first process's `data`, in every process."""
        if self.size == 1:
            return data
        size = int(self.total(0 if self.rank else len(data))[0])
        buffer = torch.frombuffer(bytearray(size + 1 if self.rank else data + b"\0"), dtype=torch.uint8).to(self.device)
        distributed.broadcast(buffer, 0)
        return buffer.cpu().numpy().tobytes()[:-1]
