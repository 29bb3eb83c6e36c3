"""The code of a model that is given as FILE.py:Class: that file, and the files beside it that it imports."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

SOURCE_COPY = "source.py"
_COPY_PREFIX = "source."
_NEVER_HELPERS = {*sys.stdlib_module_names, "dnrcli"}  # an import of these never means a file beside the model's


@dataclass(frozen=True)
class ModelCode:
    """The source of a model's file and of its helpers.

    A helper is a module that the model's file imports from its own folder, directly or through another helper.

    A trained model's folder has a copy of each file. The model's file becomes `source.py`, and the helper
    `layers/gate.py` becomes `source.layers.gate.py`.
    """

    source: bytes
    helpers: Mapping[str, bytes] = field(default_factory=dict)  # by relative path, as in "layers/gate.py"

    @classmethod
    def read(cls, file: Path) -> "ModelCode":
        """Follow the import statements of `file`. No code is run."""
        source = file.read_bytes()
        helpers: dict[str, bytes] = {}
        to_visit = list(_imported_modules(source, package=()))
        while to_visit:
            helper = _file_of(to_visit.pop(), file.parent)
            if helper is None or helper.as_posix() in helpers:
                continue
            helper_source = (file.parent / helper).read_bytes()
            helpers[helper.as_posix()] = helper_source
            to_visit.extend(_imported_modules(helper_source, package=helper.parent.parts))
        return cls(source, helpers)

    @classmethod
    def load(cls, folder: Path, file_names: Iterable[str]) -> "ModelCode":
        """Read what `save` wrote. `file_names` come from the manifest, so a file that was added later is ignored."""
        helpers = {}
        for name in file_names:
            is_copy = name.startswith(_COPY_PREFIX) and name.endswith(".py")
            if not is_copy or name == SOURCE_COPY:  # the model's own file is no helper, and is read below
                continue
            parts = name.removeprefix(_COPY_PREFIX).removesuffix(".py").split(".")
            if all(part.isidentifier() for part in parts):  # only a module's name; it cannot lead out of the folder
                helpers["/".join(parts) + ".py"] = (folder / name).read_bytes()
        return cls((folder / SOURCE_COPY).read_bytes(), helpers)

    def save(self, folder: Path) -> None:
        (folder / SOURCE_COPY).write_bytes(self.source)
        for path, source in self.helpers.items():
            copy_name = _COPY_PREFIX + path.replace("/", ".")
            (folder / copy_name).write_bytes(source)

    def digest(self) -> str:
        """A SHA-256 of all the files. Without helpers, it is that of the model's file."""
        if not self.helpers:
            return _sha256(self.source)
        helper_digests = {path: _sha256(source) for path, source in self.helpers.items()}
        all_digests = json.dumps([_sha256(self.source), helper_digests], sort_keys=True)
        return _sha256(all_digests.encode())


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _imported_modules(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Every module that the import statements may load, as the parts of its name.

    `from a.b import c` gives (a,), (a, b) and (a, b, c). A relative import starts at `package`.
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Python reports the mistake when the file is run
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _with_parents(tuple(alias.name.split(".")))
        elif isinstance(node, ast.ImportFrom):
            base = _module_after_from(node, package)
            for alias in node.names:
                yield from _with_parents((*base, alias.name))


def _module_after_from(node: ast.ImportFrom, package: tuple[str, ...]) -> tuple[str, ...]:
    """In the package (a, b), `from ..c import d` gives (a, c)."""
    written = tuple(node.module.split(".")) if node.module else ()
    if node.level == 0:  # `level` is the number of leading dots
        return written
    steps_up = node.level - 1  # one dot is the package itself
    return package[: len(package) - steps_up] + written


def _with_parents(module: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [module[:length] for length in range(1, len(module) + 1)]


def _file_of(module: tuple[str, ...], folder: Path) -> Path | None:
    """The module's file, relative to `folder`. None if it is not there."""
    top_package = module[0]
    if top_package in _NEVER_HELPERS:
        return None
    for path in (Path(*module, "__init__.py"), Path(*module).with_suffix(".py")):
        if (folder / path).is_file():
            return path
    return None
