"""Single files. Each is written beside its target and then renamed, so that no reader sees half a file."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dnrcli.errors import InputError

_DIGEST_BY_VERSION: dict[tuple[object, ...], bytes] = {}


def beside(path: Path, purpose: str) -> Path:
    """A hidden name in the same folder, such as `.model.partial`. A rename from there stays on one disk."""
    return path.parent / f".{path.name}.{purpose}"


def relative_path(path: Path, folder: Path) -> str:
    """The way from `folder` to `path`, with forward slashes. It is absolute if `path` is on another Windows drive."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:
        return path.resolve().as_posix()


def file_digest(path: Path) -> bytes:
    """The SHA-256 of the file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def cached_file_digest(path: Path) -> bytes:
    """`file_digest`, computed once in a process unless the file changes. A file may be gigabytes."""
    status = path.stat()
    # The key leaves out the folder, so renaming a folder keeps its files' digests.
    version = (path.name, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    if version not in _DIGEST_BY_VERSION:
        _DIGEST_BY_VERSION[version] = file_digest(path)
    return _DIGEST_BY_VERSION[version]


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only a file that is open for writing
        os.fsync(file.fileno())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes the file `target` when the block ends without error.

    The path is created at once, so a target that cannot be written is found before any work is done.
    """
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file. Name a file.")
    final = target.resolve()  # if `target` is a link, the file behind it is replaced and the link stays
    random_part = uuid.uuid4().hex[:8]  # so that two writers of one target do not share a draft
    draft = beside(final, f"{random_part}.partial")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}. Name another place.") from None
    try:
        yield draft
        if final.exists():
            shutil.copymode(final, draft)
        flush_to_disk(draft)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_own(target: Path) -> Iterator[Path]:
    """Like `replacing`, but it refuses to replace a file that dnr did not write, or that was edited since.

    It is for formats that cannot record who wrote them. A hidden receipt beside the file holds the digests of the
    previous file and of the new file. The receipt is written first. If the process dies before the new file takes its
    place, the previous file is still recognised.
    """
    receipt = beside(target.resolve(), purpose="dnr")  # such as `.lists.csv.dnr`
    _verified_digest(target, receipt)  # refuse before any work is done
    with replacing(target) as draft:
        yield draft
        previous_digest = _verified_digest(target, receipt)  # again, because the file may have changed meanwhile
        with replacing(receipt) as receipt_draft:
            receipt_draft.write_text(f"{previous_digest} {file_digest(draft).hex()}\n")


def _verified_digest(target: Path, receipt: Path) -> str:
    """The file's digest, or "" if the file is missing or empty. Raises InputError if the receipt does not have it."""
    if not target.is_file() or not target.stat().st_size:
        return ""
    digest = file_digest(target).hex()
    recorded_digests = receipt.read_bytes().split() if receipt.is_file() else []
    if digest.encode() not in recorded_digests:
        raise InputError(
            f"{target} exists and is not as dnr wrote it, so it was left alone. Delete it, or name another file."
        )
    return digest


def write_json(target: Path, value: object) -> None:
    with replacing(target) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
