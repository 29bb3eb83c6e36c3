"""The fast path computes what the textbook does."""

import numpy as np
import pytest
import torch

from dnrcli.models import registry
from tests.conftest import trainer_of
from tests.reference.textbook import TEXTBOOKS, loss_of, padded

CASES = [
    ("dnr", {"preset": "paper"}),
    ("dnr", {"gamma_ge": 0.1, "title_length": 5, "history": 4}),
    ("npa", {}),
    ("dkn", {}),
    ("lstur", {"mask": 0}),
    ("lstur", {"mask": 0, "mode": "con"}),
    ("nrms", {}),
    ("nrms", {"heads": 5, "head_width": 3}),
    ("naml", {}),
    ("miner", {}),
    ("caum", {}),
    ("fastformer", {}),
    ("fim", {}),
    ("fim", {"title_length": 7, "history": 5}),
]


def prepared(dataset, name, settings):
    model, trainer = trainer_of(dataset, name, {"dropout": 0, "precision": "float32", **settings})
    lengths = trainer.samples.shown.history.lengths[trainer.samples.clicks.rows]
    samples = np.array([lengths.argmin(), lengths.argmax(), *range(6)])
    return model, trainer, trainer.samples.batch(samples, np.random.default_rng(0), slice(None)).compact()


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_scores_and_gradients_match(dataset, name, settings):
    model, _, batch = prepared(dataset, name, settings)
    assert batch.history.lengths.min() == 0
    textbook = TEXTBOOKS[name](model.network)
    fast = model.network(batch)
    inputs = padded(batch, model.network, model.settings.history, model.settings.title_length)
    torch.testing.assert_close(fast, textbook(inputs), atol=1e-5, rtol=1e-5)
    model.network.losses(batch).mean().backward()
    textbook.loss(inputs).backward()
    for theirs, ours, view in textbook.twins:
        torch.testing.assert_close(theirs.grad, view(ours.grad), atol=1e-5, rtol=1e-5)
    word_gradient = model.network.words.weight.grad
    assert (word_gradient - textbook.words.weight.grad[: len(word_gradient)]).norm() < 1e-3 * word_gradient.norm()


def test_dnr_follows_the_textbook_through_default_adam(dataset):
    model, trainer, probe = prepared(dataset, "dnr", {"preset": "paper", "batch_size": 10})
    textbook = TEXTBOOKS["dnr"](model.network)
    assert len(textbook.twins) == len(list(model.network.parameters()))
    optimiser, before = torch.optim.Adam(textbook.parameters(), 1e-4), model.network(probe).detach()
    for _ in range(3):
        optimiser.zero_grad()
        loss_of(textbook(padded(trainer.batch(trainer.record.step), model.network))).backward()
        optimiser.step()
        trainer.step()
    assert (model.network(probe) - before).abs().max() > 1e-3
    torch.testing.assert_close(model.network(probe), textbook(padded(probe, model.network)), atol=1e-5, rtol=1e-5)


def test_bfloat16_is_close_in_training_and_unused_in_scoring(dataset):
    exact, _, batch = prepared(dataset, "dnr", {})
    rough, _, _ = prepared(dataset, "dnr", {"precision": "bfloat16"})
    assert 0 < (rough.network(batch) - exact.network(batch)).abs().max() < 1e-2
    requests = dataset.split("test").requests()
    np.testing.assert_array_equal(*(model.session(dataset.catalogue()).score(requests) for model in (rough, exact)))


def test_the_papers_settings():
    settings = registry.create("dnr", {"preset": "paper"}).settings
    assert (settings.learning_rate, settings.batch_size, settings.dropout, settings.negatives) == (1e-4, 100, 0, 4)
    assert (settings.filters, settings.window, settings.query) == (300, 3, 200)
    assert (settings.history, settings.title_length) == (50, 20)


@pytest.mark.parametrize("name", ["npa", "lstur", "nrms"])
def test_contexts_are_dropped_out_too_as_in_the_references(dataset, name):
    model, _, batch = prepared(dataset, name, {"dropout": 0.2} | ({"mask": 0} if name == "lstur" else {}))
    model.network.words.dropout.share = 0
    assert not torch.equal(model.network(batch), model.network(batch))
    model.network.eval()
    assert torch.equal(model.network(batch), model.network(batch))
