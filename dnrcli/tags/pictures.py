"""Labels for pictures. The model SigLIP 2 embeds pictures and labels alike, and a picture gets its nearest labels."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.tags.picture_files import PREPARATION, open_picture, read_picture
from dnrcli.tags.tagger import PICTURE_LABELS
from dnrcli.text import pretrained
from dnrcli.text.tokens import is_chinese
from dnrcli.text.vector_cache import cached_vectors, digest

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel, PreTrainedTokenizerBase, SiglipImageProcessorPil
    from transformers.modeling_outputs import BaseModelOutputWithPooling

MODEL = "google/siglip2-base-patch16-224"
_SCENE_LINES = files("dnrcli.tags").joinpath("scenes.txt").read_text("utf-8").splitlines()
SCENES = dict(line.split("\t") for line in _SCENE_LINES)  # a line is: English label, tab, Chinese label
"""The built-in labels, each with its Chinese name. The model is always asked in English, which it knows far better."""

_CORPUS_LABELS = 300  # This many of the corpus's commonest tags are labels too.
_LABELS_PER_PICTURE = 3
_PICTURES_AT_ONCE = 16
_PROMPTS_AT_ONCE = 32
_PROMPT_TOKENS = 64  # SigLIP needs every text padded to this length.

Batches = Iterator[tuple[list[int], np.ndarray]]
"""Each batch has some places in the list of pictures or prompts, and the vector for each of those places."""


class _Siglip(NamedTuple):
    model: "PreTrainedModel"
    tokenizer: "PreTrainedTokenizerBase"
    processor: "SiglipImageProcessorPil"


class PictureLabeller:
    """Chooses labels for the pictures of articles.

    The vectors of pictures and labels are cached by their content. The model is loaded only if a vector is missing.
    """

    def __init__(self, name: str = MODEL, device: str = "cpu") -> None:
        pretrained.require_extra("--images")  # it raises, naming this option, if transformers is not installed
        self.name = name
        self.device = device
        self.skipped = 0  # pictures that the last call of `label` could not open

    @cached_property
    def _siglip(self) -> _Siglip:
        model, tokenizer, processor = pretrained.load(
            self.name, "AutoModel", "AutoTokenizer", "SiglipImageProcessorPil"
        )
        return _Siglip(model.to(self.device), tokenizer, processor)

    def label(self, news: pl.DataFrame, folder: Path, corpus_tags: pl.Series) -> pl.DataFrame:
        """`news_id`, `title` and `labels`: the top labels of each article's pictures, the best first.

        The paths in the column `images` are relative to `folder`. `corpus_tags` is a series named "tag", with an entry
        for each use of a tag. Its commonest tags are possible labels too.
        """
        pictures = news.select("news_id", "title", "images", chinese=is_chinese(news["title"]))
        pictures = pictures.explode("images").drop_nulls("images")
        picture_vectors = self._picture_vectors([folder.resolve() / name for name in pictures["images"]])
        self.skipped = pictures.height - len(picture_vectors)
        if not picture_vectors:
            return PICTURE_LABELS.to_frame()  # an empty table with the schema of the result

        labels = _possible_labels(corpus_tags)
        label_vectors = self._label_vectors(labels)  # [labels, width]
        # The model's probabilities are tiny even when it is right. So we take the top labels, and use no threshold.
        top_labels = []
        for vector in picture_vectors.values():
            cosines = label_vectors @ vector
            best_first = np.argsort(-cosines)
            top_labels.append([labels[place] for place in best_first[:_LABELS_PER_PICTURE]])

        opened_row_numbers = list(picture_vectors.keys())
        opened_pictures = pictures[opened_row_numbers]
        rows = opened_pictures.with_columns(labels=pl.Series(top_labels)).explode("labels")
        in_chinese = pl.col("labels").replace(SCENES)  # a label that is not built in stays as it is
        in_articles_language = pl.when(pl.col("chinese")).then(in_chinese).otherwise(pl.col("labels"))
        rows = rows.with_columns(labels=in_articles_language)
        return rows.group_by("news_id", "title", maintain_order=True).agg("labels")

    def _picture_vectors(self, paths: list[Path]) -> dict[int, np.ndarray]:
        """The vector of each picture that can be opened, by its place in `paths`."""
        # PREPARATION names the way in which pictures are opened, so a change to that gives new keys.
        keys = [digest(PREPARATION + read_picture(path)) for path in paths]
        # The cache calls the lambda with the positions of the keys that are not cached. It returns the vectors by key.
        vectors = cached_vectors(self.name, keys, lambda places: self._encode_pictures(paths, places))
        return {place: vectors[key] for place, key in enumerate(keys) if key in vectors}

    def _label_vectors(self, labels: list[str]) -> np.ndarray:
        """[labels, width]. Each label is put into a sentence like those on which SigLIP was trained."""
        prompts = [f"this is a photo of {label}." for label in labels]
        keys = [digest(prompt.encode()) for prompt in prompts]
        vectors = cached_vectors(self.name, keys, lambda places: self._encode_prompts(prompts, places))
        return np.stack([vectors[key] for key in keys])

    def _encode_pictures(self, paths: list[Path], places: list[int]) -> Batches:
        with progress.task(f"Labelling {len(places):,} pictures", len(places)) as advance:
            for start in range(0, len(places), _PICTURES_AT_ONCE):
                batch = places[start : start + _PICTURES_AT_ONCE]
                pictures = {place: open_picture(paths[place]) for place in batch}
                opened = {place: picture for place, picture in pictures.items() if picture is not None}
                if opened:
                    inputs = self._siglip.processor(images=list(opened.values()), return_tensors="pt")
                    yield list(opened), self._unit_vectors(self._siglip.model.get_image_features, inputs)
                advance(len(batch))

    def _encode_prompts(self, prompts: list[str], places: list[int]) -> Batches:
        siglip = self._siglip
        with progress.task(f"Encoding {len(places):,} labels", len(places)) as advance:
            for start in range(0, len(places), _PROMPTS_AT_ONCE):
                batch = places[start : start + _PROMPTS_AT_ONCE]
                tokens = siglip.tokenizer(
                    [prompts[place] for place in batch],
                    padding="max_length",
                    max_length=_PROMPT_TOKENS,
                    truncation=True,
                    return_tensors="pt",
                )
                yield batch, self._unit_vectors(siglip.model.get_text_features, {"input_ids": tokens["input_ids"]})
                advance(len(batch))

    def _unit_vectors(
        self, encode: Callable[..., "BaseModelOutputWithPooling"], inputs: Mapping[str, "Tensor"]
    ) -> np.ndarray:
        import torch

        with torch.inference_mode():
            output = encode(**{name: tensor.to(self.device) for name, tensor in inputs.items()})
            return torch.nn.functional.normalize(output.pooler_output).cpu().numpy()


def _possible_labels(corpus_tags: pl.Series) -> list[str]:
    """The built-in labels, and then the corpus's commonest tags. Each is listed once."""
    repeated = corpus_tags.value_counts().filter(pl.col("count") > 1)  # the series is named "tag"
    commonest = repeated.sort("count", "tag", descending=[True, False])["tag"].head(_CORPUS_LABELS)
    return list(dict.fromkeys([*SCENES, *commonest]))
