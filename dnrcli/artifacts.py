"""Artifacts: folders of open files with a manifest, written beside their target and renamed into place."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from dnrcli.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"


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
        relative = Path(os.path.relpath(self.path.resolve(), folder.resolve()))
        return {"path": relative.as_posix(), "fingerprint": self.fingerprint}

    def source(self, kind: str) -> "Artifact":
        return follow(self.manifest["sources"][kind], self.path, kind, self.path)


def follow(link: dict[str, str], folder: Path, kind: str, owner: Path) -> Artifact:
    """Open the artifact that `owner` was made from, and check that it is still the same one."""
    path = Path(os.path.normpath(folder.resolve() / link["path"]))
    if not path.exists():
        raise InputError(f"{owner} was made from the {kind} {path}, which is gone. Move it back or build it again.")
    source = read(path, kind)
    if source.fingerprint != link["fingerprint"]:
        raise InputError(
            f"The {kind} {path} has been rebuilt with other contents since {owner} was made from it. "
            f"Make {owner} again" + (", or name a dataset with --dataset." if kind == "dataset" else ".")
        )
    return source


def read(path: Path, *kinds: str) -> Artifact:
    """Open an artifact of one of these kinds (or of any), checking that its files are whole."""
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
    for name, size in manifest["files"].items():
        if not (path / name).is_file() or (path / name).stat().st_size != size:
            raise InputError(f"{path / name} is missing, cut off or changed. Copy or make {path} again.")
    return Artifact(path, manifest)


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has format version {version}, and this dnr reads up to {FORMAT}. Upgrade dnr.")


def _manifest(path: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    ours = isinstance(manifest, dict) and {"kind", "format", "files", "fingerprint"} <= manifest.keys()
    return manifest if ours else None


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


@contextmanager
def write(target: Path, kind: str, *sources: Artifact) -> Iterator[Draft]:
    """Write an artifact. Until the block ends without error, whatever was at `target` stays whole."""
    check_target(target, kind)
    final = target.resolve()
    scratch = beside(final, "partial")
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another command is writing {target}. Wait for it, or name another folder.") from None
    try:
        with lock:
            draft = Draft(scratch / "new")
            shutil.rmtree(draft.folder, ignore_errors=True)
            draft.folder.mkdir()
            yield draft
            _seal(draft, kind, {source.kind: source.link(final) for source in sources})
            previous = check_target(target, kind)
            if previous:
                _carry_over(final, draft.folder, {MANIFEST, *previous["files"]})
            _swap(draft.folder, final)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _seal(draft: Draft, kind: str, sources: dict[str, dict[str, str]]) -> None:
    digest, sizes = hashlib.sha256(), {}
    for path in sorted(draft.folder.iterdir()):
        with path.open("r+b") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
            os.fsync(file.fileno())
        sizes[path.name] = path.stat().st_size
    manifest = {"kind": kind, "format": FORMAT, **draft.manifest, "sources": sources}
    write_json(draft.folder / MANIFEST, manifest | {"files": sizes, "fingerprint": digest.hexdigest()[:16]})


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
    at_cwd, exchange = -100, 2
    return rename is not None and rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), exchange) == 0


def _recover(final: Path) -> None:
    """Undo a kill that fell between the two renames of `_swap`."""
    if not final.exists() and beside(final, "previous").is_dir():
        beside(final, "previous").rename(final)


def beside(path: Path, purpose: str) -> Path:
    return path.parent / f".{path.name}.{purpose}"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes the file `target` when the block ends without error."""
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file. Name a file.")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = beside(target, f"{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_json(target: Path, value: object) -> None:
    with replacing(target) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def key_of(*parts: object) -> str:
    """A short, stable name for these values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def cache_folder(*names: str) -> Path:
    """Where results that can be made again are kept between runs."""
    return Path(os.environ.get("DNR_CACHE") or user_cache_path("dnr")).joinpath(*names)
