"""The files of a pretrained model, in a local folder or on the Hugging Face hub. Nothing here imports torch."""

import os
from pathlib import Path

from dnrcli.errors import InputError
from dnrcli.store.cache import key_of
from dnrcli.store.files import cached_file_digest

MAIN_FILES = ("config.json", "modules.json")  # every model has at least one of these
# Files of weights in formats that dnr never loads. They are large, so `folder_digest` skips them.
_UNREAD_WEIGHTS = (".bin", ".h5", ".msgpack", ".onnx", ".ot", ".pt", ".pth")
_REASON_CHARACTERS = 160  # a library's error is cut to this length in our message


def model_file(name: str, revision: str | None, path: str) -> Path | None:
    """One file of a model, or None if the model has no such file. A file from the hub is downloaded only once.

    `name` is a local folder or a model's name on the hub, and `path` is the file's path within the model.
    """
    if Path(name).is_dir():
        local_file = Path(name, path)
        return local_file if local_file.is_file() else None
    try:
        return _hub_file(name, revision, path)
    except (OSError, ValueError) as error:
        raise cannot_load(name, error) from None


def _hub_file(name: str, revision: str | None, path: str) -> Path | None:
    import huggingface_hub as hub

    # The answer is the file's path, None if the cache knows nothing about the file, or a marker for an absent file.
    cached = hub.try_to_load_from_cache(name, path, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    if cached is not None:  # the cache has recorded that there is no such file
        return None
    # The command `hf download` leaves no such markers. So if we are offline and the model has been downloaded,
    # we assume that a file which is not in the cache does not exist.
    if hub.is_offline_mode() and _is_downloaded(name, revision):
        return None
    hub.logging.set_verbosity_error()
    try:
        with hub.utils.disable_progress_bars():
            return Path(hub.hf_hub_download(name, path, revision=revision))
    except hub.errors.RemoteEntryNotFoundError:
        return None


def _is_downloaded(name: str, revision: str | None) -> bool:
    import huggingface_hub as hub

    answers = (hub.try_to_load_from_cache(name, path, revision=revision) for path in MAIN_FILES)
    return any(isinstance(answer, str) for answer in answers)  # a string is the path of a cached file


def cannot_load(name: str, error: Exception) -> InputError:
    """The message for the user, with the first line of a library's error."""
    first_line, _, _ = str(error).strip().partition("\n")
    reason = first_line[:_REASON_CHARACTERS]
    if Path(name).is_dir():
        advice = "Save or download the model again."
    else:
        advice = "Check the name and the network, or download the model elsewhere and give its folder."
    return InputError(f"Could not load {name}: {reason}\n{advice}")


def folder_digest(folder: Path) -> str:
    """A key that changes with the contents of a model's files, even if their times and sizes stay the same."""
    digests = {}
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]  # so that the walk skips .git
        for name in names:
            path = Path(parent, name)
            if path.is_file() and not name.startswith(".") and path.suffix not in _UNREAD_WEIGHTS:
                relative_name = path.relative_to(folder).as_posix()
                digests[relative_name] = cached_file_digest(path.resolve()).hex()
    return key_of(sorted(digests.items()))
