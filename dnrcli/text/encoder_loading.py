"""Loads an encoder with sentence-transformers, and refuses one that is unsafe or incomplete."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

from dnrcli.errors import InputError
from dnrcli.old_formats.encoders import FixedModules
from dnrcli.text import pretrained
from dnrcli.text.encoder_spec import ENGLISH_ENCODER, MULTILINGUAL, SMALL_ENGLISH, EncoderSpec
from dnrcli.text.model_files import cannot_load

# The kinds of module that dnr runs. A router holds other modules: one chain for queries, and one for documents.
_ROUTERS = ("Router", "Asym")
_WITH_WEIGHT_FILE = ("Dense", "LayerNorm", "StaticEmbedding", "WeightedLayerPooling", "CNN", "LSTM")
_KNOWN_KINDS = ("Transformer", "Pooling", "Normalize", "Dropout", *_ROUTERS, *_WITH_WEIGHT_FILE)
_SMALLEST_VOCABULARY = 3  # tokens, not counting special ones such as [CLS]


@dataclass(frozen=True)
class _Module:
    """One step of an encoder, as its files list it."""

    class_path: str  # such as sentence_transformers.models.Pooling
    folder: str = ""  # inside the encoder's folder

    @property
    def kind(self) -> str:
        return self.class_path.rpartition(".")[2]

    def path_of(self, name: str) -> str:
        return str(PurePosixPath(self.folder, name))


_PLAIN_TRANSFORMER = _Module("sentence_transformers.models.Transformer")


def load_encoder(spec: EncoderSpec, device: torch.device, dtype: torch.dtype) -> SentenceTransformer:
    """The encoder with its weights in `dtype`, and its dropout off. It is downloaded if necessary."""
    try:
        modules = _listed_modules(spec)
    except (ValueError, KeyError, TypeError) as error:
        raise cannot_load(spec.name, ValueError(f"its list of modules is damaged: {error}")) from None
    for module in modules:
        _refuse_unsafe(spec, module)

    def load(local_files_only: bool) -> SentenceTransformer:
        if spec.fixed_modules is None:
            encoder = _as_published(spec, dtype, local_files_only)
        else:
            encoder = _with_fixed_modules(spec, spec.fixed_modules, dtype, local_files_only)
        # Pair each loaded transformer with the folder that it came from. Both lists are in the order of the modules.
        transformers = [part for part in encoder.modules() if isinstance(part, Transformer)]
        folders = [module.folder for module in modules if module.kind == "Transformer"]
        for transformer, folder in zip(transformers, folders, strict=True):
            _refuse_other_media(spec, transformer)
            _refuse_missing_weights(spec, transformer, folder)
            _prepare_tokenizer(spec, transformer)
        return encoder

    # This calls `load` with local files only, and again with downloads if files are missing.
    return pretrained.local_or_downloaded(spec.name, load).to(device).eval()


def _listed_modules(spec: EncoderSpec) -> list[_Module]:
    """The modules that sentence-transformers will load, with those inside a router."""
    if spec.fixed_modules is not None:  # a model from an older release stores its own list
        dense = [_Module("sentence_transformers.models.Dense", folder) for folder in spec.fixed_modules.dense]
        return [_PLAIN_TRANSFORMER, *dense]
    # dnr's default encoders are known to be safe, so the hub is not asked. Only their transformer needs checking.
    if spec.name in (ENGLISH_ENCODER, SMALL_ENGLISH, MULTILINGUAL):
        return [_PLAIN_TRANSFORMER]
    entries = _read_json(spec, "modules.json")
    if entries is None:  # it is an ordinary Hugging Face model, which the library loads as one transformer
        return [_PLAIN_TRANSFORMER]
    modules = []
    for entry in entries:
        modules += _with_inner_modules(spec, _Module(entry["type"], entry["path"]))
    return modules


def _with_inner_modules(spec: EncoderSpec, module: _Module) -> list[_Module]:
    """The module and, if it is a router, all the modules inside it. A module outside the encoder is refused."""
    is_absolute = bool(Path(module.folder).anchor)
    if is_absolute or ".." in Path(module.folder).parts:
        raise InputError(f"{spec.name} keeps a module outside its own folder: {module.folder}.")
    modules = [module]
    if module.kind in _ROUTERS:
        config = _read_json(spec, module.path_of("router_config.json"))
        if config is None:  # older routers use this name
            config = _read_json(spec, module.path_of("config.json"))
        for folder, class_path in config["types"].items():
            modules += _with_inner_modules(spec, _Module(class_path, module.path_of(folder)))
    return modules


def _read_json(spec: EncoderSpec, path: str) -> Any:
    """None if the encoder has no such file."""
    file = spec.file(path)
    return json.loads(file.read_bytes()) if file else None


def _refuse_unsafe(spec: EncoderSpec, module: _Module) -> None:
    if not module.class_path.startswith("sentence_transformers.") or module.kind not in _KNOWN_KINDS:
        raise InputError(f"{spec.name} needs the module {module.class_path}, which dnr does not run.")
    # Without this file the library would read a pickle instead, and a pickle can run any code.
    weight_file = module.path_of("model.safetensors")
    if module.kind in _WITH_WEIGHT_FILE and spec.file(weight_file) is None:
        raise InputError(f"{spec.name} has no {weight_file}. dnr reads weights only from safetensors files.")


def _as_published(spec: EncoderSpec, dtype: torch.dtype, local_files_only: bool) -> SentenceTransformer:
    return SentenceTransformer(
        spec.name,
        revision=spec.revision,
        device="cpu",
        local_files_only=local_files_only,
        trust_remote_code=False,
        model_kwargs={"use_safetensors": True, "dtype": dtype},
    )


def _with_fixed_modules(
    spec: EncoderSpec, fixed: FixedModules, dtype: torch.dtype, local_files_only: bool
) -> SentenceTransformer:
    """The encoder's transformer, followed by the steps that an older model was trained with."""
    source = {"revision": spec.revision, "local_files_only": local_files_only, "trust_remote_code": False}
    transformer = Transformer(
        spec.name,
        do_lower_case=fixed.lower_case,
        model_kwargs={**source, "use_safetensors": True, "dtype": dtype},
        processor_kwargs={**source},
        config_kwargs={**source},
        # These two arguments make it encode plain text into token vectors, even if the tokenizer has a chat template.
        modality_config={"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
        module_output_name="token_embeddings",
    )
    pooling = Pooling(
        transformer.get_embedding_dimension(), pooling_mode=tuple(fixed.pooling), include_prompt=fixed.pools_prompt
    )
    dense = [
        Dense.load(spec.name, subfolder=folder, revision=spec.revision, local_files_only=local_files_only)
        for folder in fixed.dense
    ]
    return SentenceTransformer(modules=[transformer, pooling, *dense], device="cpu")


def _refuse_missing_weights(spec: EncoderSpec, transformer: Transformer, folder: str) -> None:
    """sentence-transformers does not tell which weights were missing. So we load the model again, to get a report."""
    model_class = type(transformer.model)
    _, report = model_class.from_pretrained(
        spec.name,
        revision=spec.revision,
        subfolder=folder,
        config=transformer.model.config,
        local_files_only=True,
        use_safetensors=True,
        output_loading_info=True,
    )
    missing = report["missing_keys"]
    # An encoder that outputs token embeddings does not use BERT's pooler layer, so that layer may be missing.
    if transformer.module_output_name == "token_embeddings":
        missing = [weight for weight in missing if not weight.startswith("pooler.")]
    pretrained.refuse_missing(spec.name, missing)


def _refuse_other_media(spec: EncoderSpec, transformer: Transformer) -> None:
    """Only text is allowed. An encoder that reads pictures would download any headline that is a picture's URL."""
    other_media = set(transformer.modalities) - {"text", "message"}  # a message is text in a chat template
    if other_media:
        raise InputError(f"{spec.name} reads pictures or sound. Name an encoder that reads only text.")


def _prepare_tokenizer(spec: EncoderSpec, transformer: Transformer) -> None:
    """Check the tokenizer, limit the length of texts, and make sure that they can be padded."""
    tokenizer = transformer.tokenizer
    if tokenizer is None or len(tokenizer) - len(tokenizer.all_special_ids) < _SMALLEST_VOCABULARY:
        # transformers makes an empty tokenizer if the files are missing. `local_or_downloaded` catches this OSError,
        # and then downloads the files or tells the user.
        raise OSError("its tokenizer files are missing.")
    transformer.max_seq_length = min(tokenizer.model_max_length, spec.max_tokens)
    if tokenizer.pad_token is None:  # as in GPT-2
        tokenizer.pad_token = tokenizer.eos_token
