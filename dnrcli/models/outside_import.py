"""Running the code of a model that is given as FILE.py:Class.

Its helpers are the files beside it that it imports. The file and its helpers become modules of a private package, such
as `dnr_model_1a2b.helper`. So two models can each have a `helper.py` in one process. The modules run from the bytes
that were read and hashed, never from compiled files.
"""

import atexit
import builtins
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from types import ModuleType

from dnrcli.models.outside_code import SOURCE_COPY, ModelCode
from dnrcli.store.cache import key_of

PACKAGE_PREFIX = "dnr_model_"
_MODEL_MODULE = "__model__"
# The temporary copies that `run_private_copy` has made: by the code's hash, the path of the copied FILE.py.
_private_copies: dict[str, Path] = {}


def run_file(code: ModelCode, file: Path) -> ModuleType:
    """Run the model's file, and return its module. `file` is where the code was read. The same code runs only once."""
    package = PACKAGE_PREFIX + key_of(file, code.digest())
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, code, file))
    return import_module(f"{package}.{_MODEL_MODULE}")


def run_private_copy(code: ModelCode) -> ModuleType:
    """Run a trained model's code from a temporary folder.

    The model's own folder may hold files from anyone. Code that looks beside its `__file__` must not find those.
    """
    digest = code.digest()
    if digest not in _private_copies:
        _private_copies[digest] = _write_private_copy(code)
    return run_file(code, _private_copies[digest])


def _write_private_copy(code: ModelCode) -> Path:
    """Copy the code to a temporary folder, which is deleted when the process ends.

    Returns the path of the model's own file, whose name in the copy is SOURCE_COPY.
    """
    scratch = Path(tempfile.mkdtemp(prefix=PACKAGE_PREFIX))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    folder = scratch / "code"  # one level down, so that the folder above is private too
    for path, source in {**code.helpers, SOURCE_COPY: code.source}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(source)
    return folder / SOURCE_COPY


class _Importer(MetaPathFinder, Loader):
    """Finds and runs the modules of one private package, for Python's import system."""

    def __init__(self, package: str, code: ModelCode, file: Path) -> None:
        self.package = package
        self.files = {f"{package}.{_MODEL_MODULE}": (file, code.source)}  # each module's path and source
        self.packages = {package}  # the modules that are folders
        for path, source in code.helpers.items():
            self._add_helper(PurePosixPath(path), file.parent, source)

    def _add_helper(self, path: PurePosixPath, folder: Path, source: bytes) -> None:
        module = self.package
        for subfolder in path.parent.parts:
            module += f".{subfolder}"
            self.packages.add(module)
        if path.stem != "__init__":
            module += f".{path.stem}"
        self.files[module] = (folder / path, source)

    def _has(self, module: str) -> bool:
        return module in self.files or module in self.packages

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not self._has(fullname):
            return None
        return ModuleSpec(fullname, self, is_package=fullname in self.packages)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ not in self.files:  # a folder without __init__.py
            return
        file, source = self.files[module.__name__]
        module.__file__ = str(file)
        namespace = vars(module)
        # The module gets its own builtins, so that its import statements call `self._import`.
        namespace["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(source, str(file), "exec"), namespace)

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """What an import statement calls in the model's code. It turns `helper` into `PACKAGE.helper`."""
        top_name, _, _ = name.partition(".")
        top_module = f"{self.package}.{top_name}"
        is_relative = level > 0
        if is_relative or not self._has(top_module):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[top_module]  # `import a.b` gives `a`
