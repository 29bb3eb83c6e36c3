"""Loading pretrained models safely: no code that comes with a model is run, and weights are read from safetensors."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError

from dnrcli import progress
from dnrcli.errors import InputError, missing_extra
from dnrcli.text.model_files import cannot_load

Loaded = TypeVar("Loaded")

# The libraries have no error of their own for a model whose files are absent or damaged. They raise any of these.
_LOADING_ERRORS = (OSError, ValueError, TypeError, AttributeError, KeyError, ImportError, RuntimeError, SafetensorError)


def installed() -> bool:
    """Whether the `pretrained` extra is installed."""
    return find_spec("sentence_transformers") is not None


def require_extra(purpose: str) -> None:
    """`purpose` is what needs the extra, such as an option or a model's name. It starts the error message."""
    if not installed():
        raise missing_extra(purpose, "pretrained")


def load(name: str, model_class: str, *processor_classes: str, revision: str | None = None) -> list[Any]:
    """A transformers model in float32, followed by its tokenizer and processors. Classes are given by their names.

    For example: `model, tokenizer = load(name, "AutoModel", "AutoTokenizer")`.
    """
    require_extra(name)
    import transformers

    def load_parts(local_files_only: bool) -> list[Any]:
        options = {"revision": revision, "local_files_only": local_files_only, "trust_remote_code": False}
        processors = [getattr(transformers, kind).from_pretrained(name, **options) for kind in processor_classes]
        model, report = getattr(transformers, model_class).from_pretrained(
            name, use_safetensors=True, output_loading_info=True, **options
        )
        refuse_missing(name, report["missing_keys"])
        return [model.float().eval(), *processors]

    return local_or_downloaded(name, load_parts)


def local_or_downloaded(name: str, load_model: Callable[[bool], Loaded]) -> Loaded:
    """Load a model from this machine's files. The hub is asked only if that fails.

    `load_model` takes one argument, `local_files_only`.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
    if not Path(name).is_dir():
        with suppress(*_LOADING_ERRORS):
            return load_model(True)  # only from the hub's local cache
        progress.note(f"Downloading {name}.")
        transformers.logging.enable_progress_bar()
    try:
        return load_model(False)  # from the folder, or by downloading
    except _LOADING_ERRORS as error:
        raise cannot_load(name, error) from None


def refuse_missing(name: str, missing_weights: Collection[str]) -> None:
    """Refuse a model that lacks weights. transformers would fill them with random numbers, and only warn."""
    if missing_weights:
        raise InputError(
            f"{name} lacks {len(missing_weights):,} of its weights, such as {min(missing_weights)}.\n"
            "Save or download the model again."
        )
