"""Pretrained encoders: sentence vectors, training on frozen ones, and a step of fine-tuning.

python -m tests.benchmarks.encoders DATASET
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from dnrcli.core.dataset import Dataset
from dnrcli.machine import reuse_memory
from dnrcli.models import registry
from dnrcli.models.neural.layers.pretrained import FineTuned
from dnrcli.text import pretrained, sentences
from dnrcli.text.encoder_spec import ENGLISH_ENCODER, SMALL_ENGLISH, EncoderSpec
from tests.reference.textbook import loss_of, pad

LARGER = "sentence-transformers/all-mpnet-base-v2"
TEXTS = 1000


def seconds(step, least=4.0):
    """The median time of `step`. It is repeated for at least `least` seconds, after one run to warm up."""
    step()
    times = []
    while sum(times) < least or len(times) < 2:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def vectors(dataset):
    """Beside all-mpnet-base-v2 in transformers' own layers, with texts of one length together."""
    texts = sentences.article_texts(dataset.news.head(TEXTS))
    model, tokenizer = pretrained.load(LARGER, "AutoModel", "AutoTokenizer")
    for bfloat16 in (True, False):
        ours = sentences.SentenceEncoder(EncoderSpec.find(ENGLISH_ENCODER))

        def plain(bfloat16=bfloat16):
            rows = tokenizer(texts, truncation=True, max_length=96)["input_ids"]
            with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                for length in set(map(len, rows)):
                    for ids in torch.tensor([row for row in rows if len(row) == length]).split(2048 // length):
                        model(input_ids=ids).last_hidden_state.mean(1)

        def uncached(ours=ours):
            with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, DNR_CACHE=cache):
                ours.encode(texts)

        with mock.patch.object(sentences, "has_bfloat16", return_value=bfloat16):
            fast = seconds(uncached, 0)
            slow = seconds(plain, 0)
        print(
            f"bfloat16 {bfloat16}: {TEXTS / fast:,.0f} texts/s against {TEXTS / slow:,.0f} ({slow / fast:.1f}x)",
            flush=True,
        )


def frozen(dataset):
    for name in ("dnr", "nrms"):
        trainers = (
            registry.create(name, settings).trainer(dataset.past("train"))
            for settings in ({"encoder": SMALL_ENGLISH}, {})
        )
        fast, slow = (seconds(trainer.step) for trainer in trainers)
        print(
            f"{name}: {100 / fast:,.0f} samples/s on a frozen encoder, {100 / slow:,.0f} on words ({slow / fast:.1f}x)",
            flush=True,
        )


def fine_tuning(dataset):
    """Beside the same step with every history's and candidate's title encoded on its own, padded to the longest."""
    model = registry.create("dnr", {"encoder": SMALL_ENGLISH, "fine_tune": 2})
    trainer = model.trainer(dataset.past("train"))
    encoder = model.network.encoder
    assert isinstance(encoder, FineTuned)

    def every_title():
        batch = trainer.batch(trainer.record.step)
        tokens = batch.articles.tokens.take(np.concatenate([batch.history.values, batch.candidates.values]))
        ids = pad(tokens, tokens.lengths.max(), -1)
        with torch.autocast("cpu", torch.bfloat16, enabled=encoder.dtype == torch.bfloat16):
            encoded = encoder.model.document_vectors(ids.clamp(min=0), ids >= 0)
        read, shown = encoded.split([len(batch.history.values), len(batch.candidates.values)])
        readers = torch.stack([history.sum(0) for history in read.split(batch.history.lengths.tolist())])
        trainer.updater.adam.zero_grad()
        loss_of((shown.view(len(batch), -1, shown.shape[1]) @ readers[..., None]).squeeze(2)).backward()
        trainer.updater.adam.step()
        trainer.record.step += 1

    fast = seconds(trainer.step, 10)
    trainer.record.step = 0
    slow = seconds(every_title, 10)
    print(f"fine-tuning: {fast:.1f} s a step against {slow:.1f} ({slow / fast:.1f}x)")


if __name__ == "__main__":
    reuse_memory()
    for part in sys.argv[2:] or ("vectors", "frozen", "fine_tuning"):
        globals()[part](Dataset.open(Path(sys.argv[1])))
