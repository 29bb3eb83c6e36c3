"""The device, its arithmetic, and the other processes that train alongside."""

import ctypes
import os
import sys

import torch
from torch import distributed

from dnrcli.errors import InputError, UsageError


def choose_device(name: str = "auto") -> torch.device:
    name = name.lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdigit()):
        raise UsageError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise InputError(f"PyTorch finds no device cuda:{index}. Use --device cpu, or install a CUDA build of it.")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products are native. Emulated ones are many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def reuse_memory() -> None:
    """Have glibc keep large freed blocks. Otherwise each step's temporaries cost page faults anew."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        trim_threshold, mmap_threshold = -1, -3
        mallopt(mmap_threshold, 2**27)
        mallopt(trim_threshold, 2**29)


class Team:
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
