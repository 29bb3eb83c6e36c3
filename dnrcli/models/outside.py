"""Models that are not dnr's own: `FILE.py:Class`, `package:Class`, and the entry points of installed packages.

A model's folder may come from anyone, so opening it runs only code that this user has installed, or has named before.
Naming leaves a mark in the cache, by the file's digest.
"""

import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata, util
from pathlib import Path
from types import ModuleType

from dnrcli.errors import InputError, UsageError
from dnrcli.store.cache import cache_folder, key_of

ENTRY_POINTS = "dnrcli.models"
TRUST_VARIABLE = "DNR_TRUST"
SOURCE_COPY = "source.py"


@dataclass(frozen=True)
class OutsideModel:
    place: str  # a file, or a module's name
    attribute: str

    @classmethod
    def named(cls, name: str) -> "OutsideModel | None":
        if ":" not in name:
            points = metadata.entry_points(group=ENTRY_POINTS, name=name)
            return next((cls(point.module, point.attr) for point in points), None)
        place, _, attribute = name.rpartition(":")
        return cls(place, attribute)

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")

    def source(self) -> bytes:
        """Of the class's own file. What that imports is not followed."""
        path = Path(self.place if self.is_file else self._module().__file__ or "")
        if not path.is_file():
            raise UsageError(f"{self.place} is not a Python file. Write the model as FILE.py:Class.")
        return path.read_bytes()

    def digest(self) -> str:
        return hashlib.sha256(self.source()).hexdigest()

    def mark(self) -> Path:
        return cache_folder("named", self.digest() if self.is_file else key_of(self.place))

    def _module(self) -> ModuleType:
        if self.is_file:
            return _run_file(Path(self.place).resolve(), self.digest())
        if not all(part.isidentifier() for part in self.place.split(".")) or not util.find_spec(self.package):
            raise UsageError(f"No package {self.place!r} is installed. A file's name ends in .py.")
        return import_module(self.place)

    @property
    def package(self) -> str:
        return self.place.partition(".")[0]

    def load(self) -> type:
        kind = getattr(self._module(), self.attribute, None)
        if not isinstance(kind, type):
            raise UsageError(f"{self.place} has no class {self.attribute!r}.")
        with suppress(OSError):
            self.mark().parent.mkdir(parents=True, exist_ok=True)
            self.mark().touch()
        return kind


def stored_name(name: str, folder: Path) -> str:
    """What to load for a folder whose manifest names this model. A file's own copy is used, as it was at training."""
    if ":" not in name:
        return name
    model = OutsideModel(*name.rsplit(":", 1))
    if model.is_file:
        model = OutsideModel(str(folder / SOURCE_COPY), model.attribute)
    installed = not model.is_file and model.package in metadata.packages_distributions() and "__" not in model.place
    token = model.digest() if model.is_file else model.place
    if not (installed or model.mark().exists() or token in os.environ.get(TRUST_VARIABLE, "").split(",")):
        raise InputError(
            f"{folder} needs code that you have neither installed nor named, so it was not run.\n"
            f"If you trust {model.place}, set {TRUST_VARIABLE}={token} and repeat the command."
        )
    return f"{model.place}:{model.attribute}"


@cache
def _run_file(path: Path, digest: str) -> ModuleType:
    """From the source itself: a folder's compiled files are not what was read or named."""
    module = ModuleType(f"dnr_model_{digest[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
