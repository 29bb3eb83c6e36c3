"""A training run's state on disk, from which it resumes."""

import json
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from dnrcli.errors import InputError
from dnrcli.store.files import replacing


def write_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    """Without a copy in memory, and readable by those who may read any new file: safetensors makes it private."""
    path.touch()
    mode = path.stat().st_mode
    safetensors.torch.save_file({name: value.contiguous() for name, value in tensors.items()}, path)
    path.chmod(mode)


def save_state(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    text = json.dumps(facts | {"digest": _digest(tensors)})
    with replacing(path) as draft:
        write_tensors(tensors | {"facts": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}, draft)


def read_state(path: Path, data: bytes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        tensors = safetensors.torch.load(data)
        facts = json.loads(tensors.pop("facts").numpy().tobytes())
        if facts.get("digest", _digest(tensors)) == _digest(tensors):
            return tensors, facts
    except (safetensors.SafetensorError, KeyError, ValueError):
        pass
    raise InputError(f"{path}, the interrupted run's state, is damaged. Leave out --resume.")


def _digest(tensors: dict[str, Tensor]) -> int:
    digest = 0
    for name in sorted(tensors):
        digest = zlib.crc32(tensors[name].cpu().reshape(-1).view(torch.uint8).numpy().data, digest)
    return digest
