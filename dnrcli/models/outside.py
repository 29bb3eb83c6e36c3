"""Models that are not dnr's own: `FILE.py:Class`, `package:Class`, and the entry points of installed packages.

A model's folder or an experiment file may come from anyone. So it runs only code that this user has installed or named.
The user names code on the command line, in a call from Python, or in DNR_TRUST. Naming leaves a mark, which is an
empty file in the cache, so that the same code need not be named again.
"""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, metadata, util
from pathlib import Path
from types import ModuleType

from dnrcli.errors import InputError, UsageError
from dnrcli.models.outside_code import SOURCE_COPY, ModelCode
from dnrcli.models.outside_import import run_file, run_private_copy
from dnrcli.store.cache import cache_folder, key_of

ENTRY_POINTS = "dnrcli.models"
TRUST_VARIABLE = "DNR_TRUST"


@dataclass(frozen=True)
class OutsideModel:
    place: str  # a file such as "mine.py", or a module such as "lab.models"
    class_name: str

    @classmethod
    def parse(cls, name: str) -> "OutsideModel":
        """`name` is PLACE:Class."""
        place, _, class_name = name.rpartition(":")
        return cls(place, class_name)

    @classmethod
    def find(cls, name: str) -> "OutsideModel | None":
        """`name` is PLACE:Class or an entry point. None if there is no such entry point."""
        if ":" in name:
            return cls.parse(name)
        matches = metadata.entry_points(group=ENTRY_POINTS, name=name)
        entry_point = next(iter(matches), None)
        if entry_point is None:
            return None
        return cls(entry_point.module, entry_point.attr)

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")

    def code(self) -> ModelCode:
        """The model's source. A file comes with the files beside it that it imports, and a module comes alone."""
        file_name = self.place if self.is_file else self._import().__file__
        file = Path(file_name or "")  # a namespace package has no file
        if not file.is_file():
            raise UsageError(f"{self.place} is not a Python file. Write the model as FILE.py:Class.")
        return ModelCode.read(file.resolve()) if self.is_file else ModelCode(file.read_bytes())

    def load_class(self) -> type:
        """Run the code, and mark it as named. Call this only for code that the user has named."""
        if self.is_file:
            code = self.code()
            module = run_file(code, Path(self.place).resolve())
            marks = [_mark_of_code(code), self._mark_of_file(code)]
        else:
            module = self._import()
            marks = [self._mark_of_module()]
        model_class = self._class_in(module)
        _leave_marks(marks)
        return model_class

    def load_stored_class(self, folder: Path, file_names: Iterable[str]) -> type:
        """The class of the trained model in `folder`, if its code is trusted. Its manifest lists `file_names`."""
        if not self.is_file:
            if not self._is_trusted_module():
                raise _not_trusted(folder, self.place, trust_value=self.place)
            return self.load_class()
        if SOURCE_COPY not in file_names:  # training copies the model's code into the folder, as source*.py
            raise InputError(f"{folder} has no copy of {self.place}. Copy or make {folder} again.")
        code = ModelCode.load(folder, file_names)
        is_trusted = _mark_of_code(code).exists() or code.digest() in _trust_values()
        if not is_trusted:
            raise _not_trusted(folder, str(folder / "source*.py"), trust_value=code.digest())
        try:
            module = run_private_copy(code)
        except ModuleNotFoundError as error:
            raise InputError(
                f"The code of {folder} imports {error.name}, which is not installed and was not saved with it.\n"
                f"Install it, or put it beside {self.place} and train the model again."
            ) from None
        _leave_marks([_mark_of_code(code)])
        return self._class_in(module)

    def require_trust(self) -> None:
        """Refuse a model that an experiment file asks for, unless the user has installed or named its code.

        The model's file is run in its own folder, and may use the files there. So the trust covers only that path.
        """
        if self.is_file:
            named_files = {Path(value).resolve() for value in _trust_values()}
            trusted = Path(self.place).resolve() in named_files or self._mark_of_file(self.code()).exists()
        else:
            trusted = self._is_trusted_module()
        if not trusted:
            # The caller puts the experiment file's name before this message, and "it" refers to that file.
            raise _not_trusted(needed_by="it", code_place=self.place, trust_value=self.place)

    @property
    def _package(self) -> str:
        return self.place.partition(".")[0]

    def _is_trusted_module(self) -> bool:
        if self.place in _trust_values() or self._mark_of_module().exists():
            return True
        is_special = "__" in self.place  # importing `package.__main__` would start that package's program
        is_installed = self._package in metadata.packages_distributions()
        return is_installed and not is_special

    def _import(self) -> ModuleType:
        is_module_name = all(part.isidentifier() for part in self.place.split("."))
        if not is_module_name or not util.find_spec(self._package):
            raise UsageError(f"No package {self.place!r} is installed. A file's name ends in .py.")
        return import_module(self.place)

    def _class_in(self, module: ModuleType) -> type:
        model_class = getattr(module, self.class_name, None)
        if not isinstance(model_class, type):
            raise UsageError(f"{self.place} has no class {self.class_name!r}.")
        return model_class

    def _mark_of_module(self) -> Path:
        """The file whose existence says that this module was named."""
        return cache_folder("named", key_of(self.place))

    def _mark_of_file(self, code: ModelCode) -> Path:
        """The file whose existence says that this code was named at this path."""
        return cache_folder("named", key_of(Path(self.place).resolve(), code.digest()))


def _mark_of_code(code: ModelCode) -> Path:
    """The file whose existence says that this code was named, at any path."""
    return cache_folder("named", code.digest())


def _leave_marks(marks: Iterable[Path]) -> None:
    with suppress(OSError):  # the cache may be read-only
        for mark in marks:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def _trust_values() -> list[str]:
    """The entries of DNR_TRUST. Each is a file's path, a module's name, or the digest of a model's code."""
    return [value for value in os.environ.get(TRUST_VARIABLE, "").split(",") if value]


def _not_trusted(needed_by: Path | str, code_place: str, trust_value: str) -> InputError:
    return InputError(
        f"{needed_by} needs code that you have neither installed nor named, so it was not run.\n"
        f"If you trust {code_place}, set {TRUST_VARIABLE}={shlex.quote(trust_value)} and repeat the command."
    )
