"""Which sentence encoder is meant, at which revision, and with which prefixes. Nothing here imports torch."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from dnrcli.errors import InputError
from dnrcli.old_formats.encoders import FixedModules, upgraded_encoder
from dnrcli.store.cache import key_of
from dnrcli.text import pretrained
from dnrcli.text.model_files import MAIN_FILES, folder_digest, model_file

# The encoders that are used when the user names none.
ENGLISH_ENCODER = "sentence-transformers/all-distilroberta-v1"
SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 96
_FILE = "encoder.json"
_OPTION_START = re.compile(r"#(?=\w+=)")  # a `#` that is followed by a word and `=`, as in `#query=`


@dataclass(frozen=True)
class EncoderSpec:
    """All that a model stores about its encoder. The rest is in the encoder's own files."""

    name: str  # the encoder's name on the Hugging Face hub, or the path of its folder
    revision: str | None = None  # a commit on the hub
    # A prompt is a prefix for each text, such as "query: ". None leaves the choice to the encoder's own files.
    document_prompt: str | None = None
    query_prompt: str | None = None
    max_tokens: int = MAX_TOKENS  # longer texts are cut
    fixed_modules: FixedModules | None = None  # pooling and so on, as older releases did it; None for newer models

    @classmethod
    def find(cls, given: str) -> "EncoderSpec":
        """`given` is FOLDER, NAME or NAME@REVISION. `#query=PREFIX` and `#document=PREFIX` may follow it.

        No weights are read or downloaded.
        """
        pretrained.require_extra(given)  # it raises if sentence-transformers is not installed
        location, options = split_options(given)
        prompts = _prompts(options)
        if Path(location).is_dir():
            name = location
            revision = None
            _main_file(name, revision)  # refuses a folder that holds no model
        else:
            name, _, asked_revision = location.partition("@")
            # The hub's cache keeps a model's files in a folder that is named after their commit.
            cached_file = _main_file(name, asked_revision or None)
            revision = cached_file.parent.name
        return cls(name, revision, document_prompt=prompts.get("document"), query_prompt=prompts.get("query"))

    def file(self, path: str) -> Path | None:
        """One of the encoder's files, or None if it has no such file."""
        return model_file(self.name, self.revision, path)

    def identity(self) -> str:
        """A key that changes whenever the vectors would: with the revision, the prefixes or a folder's contents."""
        contents = folder_digest(Path(self.name)) if Path(self.name).is_dir() else None
        return key_of(asdict(self), contents)

    def facts(self) -> dict[str, object]:
        """What a model's manifest records about its encoder."""
        return {"encoder_revision": self.revision}

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, name: str, folder: Path) -> "EncoderSpec":
        """The encoder of the model in `folder`. `name` is the encoder in that model's settings."""
        path = folder / _FILE
        stored = json.loads(path.read_bytes()) if path.exists() else None
        fields = upgraded_encoder(name, stored)  # fills in what older releases did not store
        if fields["fixed_modules"] is not None:
            fields["fixed_modules"] = FixedModules(**fields["fixed_modules"])
        return cls(**fields)


def split_options(given: str) -> tuple[str, list[str]]:
    """For example, `e5#query=query:` gives `e5` and `["query=query:"]`."""
    if Path(given).is_dir():  # a folder's own name may contain `#`
        return given, []
    location, *options = _OPTION_START.split(given)
    return location, options


def _prompts(options: list[str]) -> dict[str, str]:
    """The prompts for `query` and `document`. A prompt that is not empty ends with one space."""
    prompts = {}
    for option in options:
        role, _, prefix = option.partition("=")
        if role not in ("query", "document"):
            raise InputError(f"An encoder has no option #{role}=. Use #query=PREFIX or #document=PREFIX.")
        prefix = prefix.strip()
        prompts[role] = f"{prefix} " if prefix else ""
    return prompts


def _main_file(name: str, revision: str | None) -> Path:
    """The model's config.json, or else its modules.json."""
    for path in MAIN_FILES:
        file = model_file(name, revision, path)
        if file:
            return file
    raise InputError(f"{name} has no config.json, so it is not a transformers model.")
