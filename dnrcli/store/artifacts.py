"""Artifacts: folders of open files with a manifest, written beside their target and renamed into place."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dnrcli.errors import InputError
from dnrcli.store.cache import key_of
from dnrcli.store.files import beside, file_digest, relative_path, write_json

FORMAT = 3
MANIFEST = "manifest.json"
_FIELDS = {"kind": str, "format": int, "files": dict, "fingerprint": str}
_FIELDS_BY_KIND: dict[str, dict[str, type]] = {
    "dataset": {"settings": dict, "counts": dict, "exposed": bool, "source_sizes": dict},
    "model": {"model": str, "seed": int, "settings": dict, "training": dict, "sources": dict},
    "tags": {"sources": dict},
    "graph": {"sources": dict},
}


@dataclass(frozen=True)
class Artifact:
    path: Path
    manifest: dict[str, Any]

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def fingerprint(self) -> str:
        return self.manifest["fingerprint"]

    def link(self, folder: Path) -> dict[str, str]:
        """How something kept in `folder` refers to this artifact."""
        return {"path": relative_path(self.path, folder), "fingerprint": self.fingerprint}

    def source(self, kind: str) -> "Artifact":
        if kind not in self.manifest["sources"]:
            raise InputError(f"{self.path} is a service's own copy, without its {kind}. Give the trained folder.")
        return follow(self.manifest["sources"][kind], self.path, kind, self.path)


def follow(link: dict[str, str], folder: Path, kind: str, owner: Path) -> Artifact:
    """Open the artifact that `owner` was made from, and check that it is still the same one."""
    path = Path(os.path.normpath(folder.resolve() / link["path"]))
    if not path.exists():
        raise InputError(f"{owner} was made from the {kind} {path}, which is gone. Move it back or build it again.")
    source = read(path, kind)
    if source.fingerprint != link["fingerprint"]:
        raise InputError(
            f"The {kind} {path} has been rebuilt with other contents since {owner} was made from it. Make {owner} "
            f"again."
        )
    return source


def read(path: Path, *kinds: str) -> Artifact:
    """Open an artifact of one of these kinds (or of any), checking that its files are as they were written."""
    _recover(path.resolve())
    wanted = " or ".join(kinds) or "artifact"
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the folder of a {wanted}.")
    manifest = _manifest(path)
    if manifest is None:
        hint = " Make a dataset with `dnr build-dataset` first." if "dataset" in kinds else ""
        raise InputError(f"{path} is not a dnr {wanted}: it has no readable {MANIFEST}.{hint}")
    check_format(path, manifest["format"])
    if kinds and manifest["kind"] not in kinds:
        raise InputError(f"{path} is a {manifest['kind']} artifact, but this step needs a {wanted} artifact.")
    remedy = f"Copy or make {path} again."
    whole = _has_fields(manifest, _FIELDS_BY_KIND.get(manifest["kind"], {}))
    if not whole or manifest.get("checksum", _checksum(manifest)) != _checksum(manifest):
        raise InputError(f"{path / MANIFEST} is damaged or has been edited. {remedy}")
    for name, size in manifest["files"].items():
        if not (path / name).is_file() or (path / name).stat().st_size != size:
            raise InputError(f"{path / name} is missing, cut off or changed. {remedy}")
    if manifest["files"] and _fingerprint(path / name for name in manifest["files"]) != manifest["fingerprint"]:
        raise InputError(f"The files of {path} are damaged: they do not match its fingerprint. {remedy}")
    return Artifact(path, manifest)


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has format version {version}, and this dnr reads up to {FORMAT}. Upgrade dnr.")


def _manifest(path: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and _has_fields(manifest, _FIELDS) else None


def _has_fields(manifest: dict[str, Any], fields: dict[str, type]) -> bool:
    return all(isinstance(manifest.get(name), kind) for name, kind in fields.items())


def _checksum(manifest: dict[str, Any]) -> str:
    """Covers the manifest itself, except for `sources`, whose paths may be mended by hand after a move."""
    return key_of({key: value for key, value in manifest.items() if key not in ("checksum", "sources")})


def _fingerprint(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        state = path.stat()
        digest.update(path.name.encode() + _digest_once(path, state.st_ino, state.st_ctime_ns, state.st_mtime_ns))
    return digest.hexdigest()[:16]


@cache
def _digest_once(path: Path, *version: int) -> bytes:
    """A command opens one dataset several times, and it may be gigabytes."""
    return file_digest(path)


@dataclass
class Draft:
    """An artifact being written: put files in `folder` and facts in `manifest`."""

    folder: Path
    manifest: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """Where an unfinished model keeps the state of its training."""

    path: Path
    job: str  # identifies the data, model, seed and settings
    resume: bool

    def second_stage(self) -> "Checkpoint":
        """For the training that --refit adds."""
        return Checkpoint(self.path.with_name(f"{self.path.name}-refit"), self.job, self.resume)


def check_target(target: Path, kind: str) -> dict[str, Any] | None:
    """Refuse a target that is not ours to replace. Gives the manifest of the artifact that is there."""
    _recover(target.resolve())
    if Path.cwd().is_relative_to(target.resolve()):
        raise InputError(f"{target} holds the current folder, so it cannot be replaced. Name a new folder with -o.")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return None
    manifest = _manifest(target)
    if manifest is None or manifest["kind"] != kind:
        raise InputError(f"{target} exists and is not a dnr {kind}, so it was left alone. Name another folder with -o.")
    check_format(target, manifest["format"])
    return manifest


@dataclass(frozen=True)
class Reservation:
    """A target that has been checked, can be written, and is locked against other commands."""

    target: Path
    kind: str
    previous: dict[str, Any] | None  # the manifest of the artifact that is there
    scratch: Path

    @contextmanager
    def write(self, *sources: Artifact) -> Iterator[Draft]:
        """Until the block ends without error, whatever was at the target stays whole."""
        final = self.target.resolve()
        draft = Draft(self.scratch / "new")
        shutil.rmtree(draft.folder, ignore_errors=True)
        draft.folder.mkdir()
        yield draft
        _seal(draft, self.kind, {source.kind: source.link(final) for source in sources})
        previous = check_target(self.target, self.kind)
        if previous:
            _carry_over(final, draft.folder, {MANIFEST, *previous["files"]})
        _swap(draft.folder, final)


@contextmanager
def reserve(target: Path, kind: str) -> Iterator[Reservation]:
    previous = check_target(target, kind)
    scratch = beside(target.resolve(), "partial")
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        lock = FileLock(scratch / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another command is writing {target}. Wait for it, or name another folder.") from None
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}. Name another folder with -o.") from None
    try:
        with lock:
            yield Reservation(target, kind, previous, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def write(target: Path, kind: str, *sources: Artifact) -> Iterator[Draft]:
    with reserve(target, kind) as reservation, reservation.write(*sources) as draft:
        yield draft


def _seal(draft: Draft, kind: str, sources: dict[str, dict[str, str]]) -> None:
    files = sorted(draft.folder.iterdir())
    for path in files:
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    manifest = {"kind": kind, "format": FORMAT, **draft.manifest, "sources": sources}
    manifest |= {"files": {path.name: path.stat().st_size for path in files}, "fingerprint": _fingerprint(files)}
    write_json(draft.folder / MANIFEST, manifest | {"checksum": _checksum(manifest)})


def _carry_over(old: Path, new: Path, ours: set[str]) -> None:
    """Keep whatever the user put inside the artifact that is being replaced."""
    for path in old.iterdir():
        if path.name in ours:
            continue
        if (new / path.name).exists():
            raise InputError(f"{path} is not dnr's, and would be overwritten. Move it and run again.")
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, new / path.name, symlinks=True)
        else:
            shutil.copy2(path, new / path.name, follow_symlinks=False)


def _swap(new: Path, final: Path) -> None:
    if not final.exists():
        new.rename(final)
    elif not _exchange(new, final):
        previous = beside(final, "previous")
        shutil.rmtree(previous, ignore_errors=True)
        final.rename(previous)
        new.rename(final)
        shutil.rmtree(previous)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd = -100
    exchange = 2
    return rename is not None and rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), exchange) == 0


def _recover(final: Path) -> None:
    """Undo a kill that fell between the two renames of `_swap`."""
    if not final.exists() and beside(final, "previous").is_dir():
        beside(final, "previous").rename(final)
