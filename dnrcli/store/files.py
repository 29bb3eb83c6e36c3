"""Single files, written beside their target and renamed into place."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dnrcli.errors import InputError


def beside(path: Path, purpose: str) -> Path:
    """A hidden name in the same folder, and so on the same disk."""
    return path.parent / f".{path.name}.{purpose}"


def relative_path(path: Path, folder: Path) -> str:
    """How something in `folder` names `path`. On another Windows drive only the whole path leads there."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:
        return path.resolve().as_posix()


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes the file `target` when the block ends without error.

    The path is created at once, so a target that cannot be written is found before any work is done.
    """
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file. Name a file.")
    final = target.resolve()
    draft = beside(final, f"{uuid.uuid4().hex[:8]}.partial")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}. Name another place.") from None
    try:
        yield draft
        if final.exists():
            shutil.copymode(final, draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_own(target: Path) -> Iterator[Path]:
    """`replacing` for formats that cannot say who wrote them. It replaces only what it wrote itself, unchanged.

    A hidden receipt beside the file holds the digests of this version and the one before, so that a kill between
    writing the two leaves the file ours.
    """
    receipt = beside(target.resolve(), "dnr")

    def check() -> str:
        if not target.is_file() or not target.stat().st_size:
            return ""
        digest = file_digest(target).hex()
        if not receipt.is_file() or digest.encode() not in receipt.read_bytes().split():
            raise InputError(
                f"{target} exists and is not as dnr wrote it, so it was left alone. Delete it, or name another file."
            )
        return digest

    check()
    with replacing(target) as draft:
        yield draft
        digests = f"{check()} {file_digest(draft).hex()}\n"
        with replacing(receipt) as receipt_draft:
            receipt_draft.write_text(digests)


def write_json(target: Path, value: object) -> None:
    with replacing(target) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
