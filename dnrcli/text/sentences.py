"""Sentence vectors from a frozen pretrained encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.machine import choose_device, has_bfloat16
from dnrcli.text import pretrained
from dnrcli.text.encoder_spec import MULTILINGUAL, EncoderSpec
from dnrcli.text.languages import main_language

if TYPE_CHECKING:
    from dnrcli.text.sentence_model import SentenceModel


def encoder_name(given: str) -> str:
    return str(Path(given).resolve()) if Path(given).is_dir() else given


def choose_encoder(given: str | None, titles: pl.Series, english: str) -> str:
    """`given`, or else `english` unless the titles are in another language, or over a fifth in another script."""
    if given:
        return encoder_name(given)
    titles = titles.filter(titles != "")
    if 5 * titles.str.contains(r"[\p{L}--\p{Latin}]{2}").sum() > len(titles):
        return MULTILINGUAL
    return english if main_language(titles) == "en" else MULTILINGUAL


def article_texts(news: pl.DataFrame) -> list[str]:
    """What an article's vector is made from: its title, and its abstract or else the start of its body."""
    lead = pl.when(pl.col("abstract") != "").then("abstract").otherwise("body").str.head(500)
    return news.select(pl.concat_str("title", lead, separator="\n").str.strip_chars()).to_series().to_list()


class SentenceEncoder:
    """The model is loaded only when some text is not in the cache."""

    def __init__(self, spec: EncoderSpec, device: str = "auto") -> None:
        self.spec = spec
        self.device = device

    @cached_property
    def _model(self) -> "SentenceModel":
        import torch

        from dnrcli.text.sentence_model import SentenceModel

        model = SentenceModel(self.spec, choose_device(self.device))
        model.dtype = torch.bfloat16 if has_bfloat16(model.device) else torch.float32
        return model

    def load(self) -> None:
        """Load the model now, and not when a new text first needs it."""
        _ = self._model

    def encode(self, texts: Sequence[str], queries: bool = False) -> np.ndarray:
        """A vector of length 1 for each text. Some encoders read queries, such as keywords, with another prompt."""
        prompt = self.spec.query_prompt if queries else self.spec.document_prompt
        keys = [pretrained.digest((prompt + text).encode()) for text in texts]
        found = pretrained.cached_vectors(
            self.spec.name, keys, lambda places: self._batches(texts, places, prompt), astuple(self.spec)
        )
        return np.stack([found[key] for key in keys])

    def _batches(self, texts: Sequence[str], places: list[int], prompt: str) -> Iterator[tuple[list[int], np.ndarray]]:
        model = self._model
        tokens = model.tokens([texts[place] for place in places], prompt, self.spec.max_tokens)
        unpooled = model.unpooled(prompt)
        with progress.task(f"Encoding {len(places):,} texts", len(tokens.values)) as advance:
            for rows, ids in model.by_length(tokens):
                yield [places[row] for row in rows], model.vectors(ids, unpooled=unpooled).cpu().numpy()
                advance(ids.numel())
