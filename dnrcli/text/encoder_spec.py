"""Which sentence encoder is meant, at which revision, and how its authors turn token states into one vector."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dnrcli.errors import InputError
from dnrcli.text import pretrained

ENGLISH = "sentence-transformers/all-distilroberta-v1"
SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 96
_FILE = "encoder.json"
_POOLINGS = {  # as older files spell them, in the order in which several are joined
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class EncoderSpec:
    """The defaults are those of a model without sentence-transformers' files, and of all that format 1 stored."""

    name: str  # on the Hugging Face hub, or a folder
    revision: str | None = None  # a commit of the hub
    pooling: tuple[str, ...] = ("mean",)
    dense: tuple[str, ...] = ()  # the folders of the layers that follow the pooling
    document_prompt: str = ""
    query_prompt: str = ""
    pools_prompt: bool = True
    lower_case: bool = False
    max_tokens: int = MAX_TOKENS

    @classmethod
    def find(cls, given: str) -> "EncoderSpec":
        """`given` is a folder, NAME or NAME@REVISION. It reads the encoder's small files, and none of its weights."""
        pretrained.require_extra(given)
        name, _, revision = (given, "", "") if Path(given).is_dir() else given.partition("@")
        spec = cls(name, revision or None)
        if (config := spec.file("config.json")) is None:
            raise InputError(f"{given} has no config.json, so it is not a transformers model.")
        if not Path(name).is_dir():
            spec = replace(spec, revision=config.parent.name)
        return spec if name in (ENGLISH, SMALL_ENGLISH, MULTILINGUAL) else spec._as_published()

    def file(self, path: str) -> Path | None:
        return pretrained.file(self.name, self.revision, path)

    def json(self, path: str) -> Any:
        found = self.file(path)
        return json.loads(found.read_bytes()) if found else {}

    def _as_published(self) -> "EncoderSpec":
        pooling = {}
        dense = []
        for module in self.json("modules.json"):
            library = module["type"].partition(".")[0]
            kind = module["type"].rpartition(".")[2]
            if library != "sentence_transformers" or kind not in ("Transformer", "Pooling", "Dense", "Normalize"):
                raise InputError(f"{self.name} needs the module {module['type']}, which dnr does not run.")
            if not re.fullmatch(r"[\w-]*", module["path"]):
                raise InputError(f"{self.name} keeps a module outside its own folders: {module['path']}.")
            if kind == "Pooling":
                pooling = self.json(f"{module['path']}/config.json")
            elif kind == "Dense":
                dense.append(module["path"])
        modes = pooling.get("pooling_mode") or [mode for key, mode in _POOLINGS.items() if pooling.get(key)] or "mean"
        model = self.json("config_sentence_transformers.json")
        text = self.json("sentence_bert_config.json")
        prompts = {key: prompt for key, prompt in (model.get("prompts") or {}).items() if prompt}
        default = prompts.get(model.get("default_prompt_name"), "")
        return replace(
            self,
            pooling=(modes,) if isinstance(modes, str) else tuple(modes),
            dense=tuple(dense),
            document_prompt=next(
                (prompts[key] for key in ("document", "passage", "corpus") if key in prompts), default
            ),
            query_prompt=prompts.get("query", default),
            pools_prompt=pooling.get("include_prompt", True),
            lower_case=text.get("do_lower_case", False),
            max_tokens=min(MAX_TOKENS, text.get("max_seq_length") or MAX_TOKENS),
        )

    def facts(self) -> dict[str, object]:
        """For a model's manifest."""
        return {"encoder_revision": self.revision}

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, name: str, folder: Path) -> "EncoderSpec":
        if not (folder / _FILE).exists():
            return cls(name)
        stored = json.loads((folder / _FILE).read_bytes())
        return cls(**stored | {key: tuple(stored[key]) for key in ("pooling", "dense")})
