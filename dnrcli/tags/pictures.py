"""Labels for pictures, from SigLIP 2."""

import io
import warnings
from collections.abc import Iterator
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli import limits, progress
from dnrcli.tags.tagger import PICTURE_LABELS
from dnrcli.text import pretrained
from dnrcli.text.tokens import is_chinese

MODEL = "google/siglip2-base-patch16-224"
SCENES = dict(line.split("\t") for line in files("dnrcli.tags").joinpath("scenes.txt").read_text("utf-8").splitlines())
"""Built-in labels with their Chinese names. The model is always asked in English, which it knows far better."""
_CORPUS_LABELS = 300
_TOP = 3
_PREPARED = b"on white"  # in the cache's keys, so change it with `_open`
_BATCH = 16
_FILE_BYTES = 256 * 2**20


class PictureLabeller:
    """Pictures and labels are cached by content, and the model is loaded only if one is new."""

    def __init__(self, name: str = MODEL, device: str = "cpu") -> None:
        pretrained.require_extra("--images")
        self.name = name
        self.device = device
        self.skipped = 0

    @cached_property
    def _parts(self) -> list[Any]:
        model, tokenizer, processor = pretrained.load(
            self.name, "AutoModel", "AutoTokenizer", "SiglipImageProcessorPil"
        )
        return [model.to(self.device), tokenizer, processor]

    def label(self, news: pl.DataFrame, folder: Path, corpus_tags: pl.Series) -> pl.DataFrame:
        """The top labels of each article's pictures, the best first. Paths are relative to `folder`."""
        listed = news.select("news_id", "title", "images", chinese=is_chinese(news["title"]))
        listed = listed.explode("images").drop_nulls("images")
        paths = [folder.resolve() / name for name in listed["images"]]
        keys = [pretrained.digest(_PREPARED + _read(path)) for path in paths]
        pictures = pretrained.cached_vectors(self.name, keys, lambda places: self._pictures(paths, places))
        usable = [place for place, key in enumerate(keys) if key in pictures]
        self.skipped = len(paths) - len(usable)
        if not usable:
            return PICTURE_LABELS.to_frame()
        common = corpus_tags.value_counts().filter(pl.col("count") > 1).sort("count", "tag", descending=[True, False])
        labels = list(dict.fromkeys([*SCENES, *common["tag"].head(_CORPUS_LABELS)]))
        prompts = [f"this is a photo of {label}." for label in labels]
        prompt_keys = [pretrained.digest(prompt.encode()) for prompt in prompts]
        texts = pretrained.cached_vectors(self.name, prompt_keys, lambda places: self._texts(prompts, places))
        matrix = np.stack([texts[key] for key in prompt_keys])
        # The model's probabilities are tiny even when it is right, so rank decides and not a cut-off.
        top = [[labels[n] for n in np.argsort(-(matrix @ pictures[keys[place]]))[:_TOP]] for place in usable]
        named = pl.when("chinese").then(pl.col("labels").replace(SCENES)).otherwise("labels")
        rows = listed[usable].with_columns(labels=pl.Series(top)).explode("labels").with_columns(named)
        return rows.group_by("news_id", "title", maintain_order=True).agg("labels")

    def _pictures(self, paths: list[Path], places: list[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        with progress.task(f"Labelling {len(places):,} pictures", len(places)) as advance:
            for start in range(0, len(places), _BATCH):
                batch = places[start : start + _BATCH]
                opened = {place: picture for place in batch if (picture := _open(paths[place])) is not None}
                if opened:
                    model, _, processor = self._parts
                    inputs = processor(images=list(opened.values()), return_tensors="pt")
                    yield list(opened), self._embed(model.get_image_features, inputs)
                advance(len(batch))

    def _texts(self, prompts: list[str], places: list[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        model, tokenizer, _ = self._parts
        with progress.task(f"Encoding {len(places):,} labels", len(places)) as advance:
            for start in range(0, len(places), 2 * _BATCH):
                batch = places[start : start + 2 * _BATCH]
                texts = [prompts[place] for place in batch]
                inputs = tokenizer(texts, padding="max_length", max_length=64, truncation=True, return_tensors="pt")
                yield batch, self._embed(model.get_text_features, {"input_ids": inputs["input_ids"]})
                advance(len(batch))

    def _embed(self, tower: Any, inputs: Any) -> np.ndarray:
        import torch

        with torch.inference_mode():
            output = tower(**{name: value.to(self.device) for name, value in inputs.items()})
            return torch.nn.functional.normalize(output.pooler_output).cpu().numpy()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _FILE_BYTES else b""
    except (OSError, ValueError):
        return b""


def _open(path: Path) -> Any:
    """The picture upright and in RGB, on white; None if it is missing, cut off, CMYK or huge."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(_read(path)), formats=("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"))
            if picture.width * picture.height > limits.PICTURE_PIXELS or picture.mode == "CMYK":
                return None
            picture.draft(None, (896, 896))
            upright = ImageOps.exif_transpose(picture)
            if upright.mode.startswith("I"):  # 16-bit grey, which a plain conversion clips to white
                upright = Image.fromarray((np.asarray(upright).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
            upright = upright.convert("RGBA")
            upright.thumbnail((896, 896))
            return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
