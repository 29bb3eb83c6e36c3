"""A sentence encoder in memory. sentence-transformers runs it, on batches of texts that need no padding."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.core.ragged import Ragged, spans
from dnrcli.errors import InputError
from dnrcli.text.encoder_spec import EncoderSpec

_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 32_768}
_TEXTS_TOKENIZED_AT_ONCE = 1024
_PLACEHOLDER = "!"  # is encoded in place of a text without any tokens, because a transformer cannot read such a text


class SentenceModel:
    """Turns texts into vectors. Its weights are frozen, until a caller unfreezes the `top_layers`."""

    def __init__(self, spec: EncoderSpec, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        from dnrcli.text.encoder_loading import load_encoder  # it takes seconds to import

        self.spec = spec
        self.device = device
        self.encoder = load_encoder(spec, device, dtype).requires_grad_(False)

    def encode(self, texts: Sequence[str], queries: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches. A batch is some positions in `texts`, and their unit vectors as float32 [batch, width]."""
        task = "query" if queries else "document"
        encode = self.encoder.encode_query if queries else self.encoder.encode_document
        prompt = self._prompt(task)
        lengths = self._token_counts(texts, task)
        for positions in self.batches_of_equal_length(lengths):
            batch = [texts[position] if lengths[position] else _PLACEHOLDER for position in positions]
            vectors = encode(
                batch, prompt=prompt, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
            )
            yield positions, F.normalize(vectors.float()).cpu().numpy()

    def batches_of_equal_length(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """The positions of each batch's texts. `lengths` has the number of tokens in each text."""
        for length in np.unique(lengths):
            positions = np.flatnonzero(lengths == length)
            token_budget = _TOKENS_PER_BATCH[self.device.type]
            for span in spans(lengths[positions], budget=token_budget):  # slices with at most that many tokens
                yield positions[span]

    def _prompt(self, task: str) -> str:
        """The prefix for each text. `task` is "query" or "document". A prefix from the user replaces the encoder's."""
        given = self.spec.query_prompt if task == "query" else self.spec.document_prompt
        if given is not None:
            return given
        return self.encoder.prompts[task] or ""

    def _token_counts(self, texts: Sequence[str], task: str) -> np.ndarray:
        if self.encoder.transformers_model is None:  # static word vectors are never padded, so any batches will do
            return np.ones(len(texts), np.int64)
        return self._tokenize(texts, task).lengths

    def _tokenize(self, texts: Sequence[str], task: str, max_tokens: int | None = None) -> Ragged:
        """For each text, the token ids of the prompt and the text. Without `max_tokens`, the encoder's limit holds."""
        parts = []
        for start in range(0, len(texts), _TEXTS_TOKENIZED_AT_ONCE):
            some_texts = list(texts[start : start + _TEXTS_TOKENIZED_AT_ONCE])
            padded = self.encoder.preprocess(some_texts, prompt=self._prompt(task), task=task, max_length=max_tokens)
            is_token = padded["attention_mask"].numpy().astype(bool)  # [texts, tokens]; False for padding
            padded_ids = padded["input_ids"].numpy()
            token_ids = padded_ids[is_token].astype(np.int32)  # all the texts' ids, end to end
            parts.append(Ragged.from_lengths(token_ids, is_token.sum(axis=1)))
        return Ragged.concatenate(parts)

    # The methods below serve fine-tuning. It tokenizes each article once, and encodes it at many steps.

    def top_layers(self, count: int) -> nn.ModuleList:
        """The last `count` layers of the transformer, or all if it has fewer."""
        transformer = self.encoder.transformers_model
        if transformer is not None:
            # Architectures name their list of layers differently, so we recognise the list by its length.
            for part in transformer.modules():
                if isinstance(part, nn.ModuleList) and len(part) == transformer.config.num_hidden_layers:
                    return nn.ModuleList(part[-count:])
        raise InputError(f"{self.spec.name} has no list of layers, so it cannot be fine-tuned.")

    def document_tokens(self, texts: Sequence[str], max_tokens: int) -> Ragged:
        """The token ids of each text. Every text has at least one."""
        tokens = self._tokenize(texts, "document", max_tokens)
        if tokens.lengths.all():  # no text is without tokens
            return tokens
        readable = [text if length else _PLACEHOLDER for text, length in zip(texts, tokens.lengths, strict=True)]
        return self._tokenize(readable, "document", max_tokens)

    def document_vectors(self, token_ids: Tensor, is_token: Tensor) -> Tensor:
        """[texts, width] in float32, of length 1, with gradients. Both arguments are [texts, tokens].

        `is_token` is False for padding.
        """
        features = {"input_ids": token_ids, "attention_mask": is_token.long(), "prompt_length": self._prompt_length}
        vectors = self.encoder(features, task="document")["sentence_embedding"]
        kept_width = self.encoder.truncate_dim  # some encoders cut their vectors short; None keeps the whole width
        return F.normalize(vectors[:, :kept_width].float())

    @cached_property
    def _prompt_length(self) -> int:
        """The number of tokens in the document prompt. Some encoders leave these out of their pooling."""
        features = self.encoder.preprocess([_PLACEHOLDER], prompt=self._prompt("document"), task="document")
        return int(features.get("prompt_length", 0))
