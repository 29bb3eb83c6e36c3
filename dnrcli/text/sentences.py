"""Sentence vectors from a frozen pretrained encoder."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.ragged import spans
from dnrcli.text import pretrained
from dnrcli.text.languages import main_language
from dnrcli.text.vectors import unit

ENGLISH = "sentence-transformers/all-mpnet-base-v2"
SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_TOKENS = 96
_BATCH_TOKENS = 2048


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

    def __init__(self, name: str, device: str = "auto") -> None:
        self.name, self.device = name, device

    @cached_property
    def _parts(self) -> list[Any]:
        model, tokenizer = pretrained.load(self.name, "AutoModel", "AutoTokenizer")
        from dnrcli.machine import choose_device, has_bfloat16

        device = choose_device(self.device)
        return [model.to(device), tokenizer, device, has_bfloat16(device)]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """For each text, the mean of its tokens' last states, scaled to length 1."""
        keys = [pretrained.digest(text.encode()) for text in texts]
        found = pretrained.cached_vectors(self.name, keys, lambda places: self._batches(texts, places))
        return np.stack([found[key] for key in keys])

    def _batches(self, texts: Sequence[str], places: list[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        model, tokenizer, device, bfloat16 = self._parts
        import torch

        tokens = tokenizer([texts[place] for place in places], truncation=True, max_length=_MAX_TOKENS)["input_ids"]
        lengths = np.array([len(row) for row in tokens])
        with progress.task(f"Encoding {len(places):,} texts", int(lengths.sum())) as advance:
            for length in np.unique(lengths):  # texts of one length need no padding
                alike = np.flatnonzero(lengths == length)
                for span in spans(lengths[alike], _BATCH_TOKENS):
                    ids = torch.tensor([tokens[row] for row in alike[span]], device=device)
                    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                        states = model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
                    yield [places[row] for row in alike[span]], unit(states.float().mean(1).cpu().numpy())
                    advance(ids.numel())
