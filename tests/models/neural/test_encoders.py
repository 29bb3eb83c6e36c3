"""Networks that use a pretrained sentence encoder."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dnrcli import contract
from dnrcli.models import registry
from dnrcli.workflows.train import load_model
from tests.conftest import ENCODER, trainer_of

TAKE_VECTORS = [name for name in registry.MODELS if hasattr(registry.create(name).settings, "fine_tune")]


@pytest.mark.parametrize("name", TAKE_VECTORS)
def test_every_network_of_article_vectors_takes_an_encoder(dnr, dataset, name):
    dnr("train", dataset.path, "--model", name, "--encoder", ENCODER, "--set", "max_steps=3", "-o", "model")
    revision = dnr.json("info", "model")["training"]["encoder_revision"]
    assert len(revision) == 40
    assert load_model(Path("model")).recommender.sentences.spec.revision == revision
    assert not load_file("model/weights.safetensors")["words.weight"].numel()
    assert dnr.json("evaluate", "model", "--sample", 100)[0]["auc"] > 0.5


@pytest.mark.parametrize("name", ["dnr", "nrms"])
def test_before_training_a_network_ranks_as_its_encoders_cosine(dataset, name):
    from dnrcli.core.replay import FROZEN
    from dnrcli.evaluation import scoring

    test = dataset.past("test")
    cosine = registry.create("cosine", {"encoder": ENCODER, "history": 50})
    cosine.fit(dataset.past("train"), None)
    models = (cosine, trainer_of(dataset, name, {"encoder": ENCODER})[0])
    baseline, network = (scoring.score(test, model.session(test.catalogue), FROZEN).mean() for model in models)
    assert baseline > 0.6
    assert network == pytest.approx(baseline, abs=0.015)


def test_a_frozen_encoder_keeps_the_contract():
    contract.check_model("dnr", {"encoder": ENCODER, "epochs": 1})


def test_fine_tuning_warms_up_clips_and_encodes_each_article_once(dataset, monkeypatch):
    settings = {"encoder": ENCODER, "fine_tune": 2, "batch_size": 6, "warm_up": 3, "clip": 1e-3, "encoder_rate": 1e-4}
    model, trainer = trainer_of(dataset, "dnr", settings)
    transformer = model.network.encoder.model.encoder.transformers_model
    texts = []
    before = {name: weight.clone() for name, weight in transformer.named_parameters()}
    transformer.embeddings.register_forward_hook(lambda _layer, _inputs, states: texts.append(len(states)))
    batch = trainer.batch(0)
    trainer.step()
    assert sum(texts) == len(batch.articles) < len(batch.history.values) + len(batch.candidates.values)
    assert [group["lr"] for group in trainer.updater.adam.param_groups] == [model.settings.learning_rate, 1e-4 / 4]
    assert torch.nn.utils.get_total_norm([weight.grad for weight in trainer.updater.tuned]) < 1.001e-3
    changed = {name for name, weight in transformer.named_parameters() if not torch.equal(weight, before[name])}
    assert {name.split(".")[2] for name in changed} == {"4", "5"}


def test_a_fine_tuned_model_is_stored_and_scores_the_same(dataset, tmp_path):
    settings = {"encoder": ENCODER, "fine_tune": 1, "batch_size": 4, "encoder_rate": 1e-2, "warm_up": 0}
    model, trainer = trainer_of(dataset, "nrms", settings)
    requests = dataset.split("test").requests(slice(5))
    first = model.session(dataset.catalogue()).score(requests)
    trainer.step()
    model.save(tmp_path)
    loaded = registry.create("nrms", settings)
    loaded.load(tmp_path)
    trained, stored = (each.session(dataset.catalogue()).score(requests) for each in (model, loaded))
    np.testing.assert_array_equal(trained, stored)
    assert np.abs(trained - first).max() > 0.01


def test_wrong_uses_are_named(dnr, dataset):
    command = ["train", dataset.path, "-o", "model"]
    assert "takes no encoder" in dnr.error(*command, "--model", "npa", "--encoder", ENCODER, status=2)
    assert "needs --encoder" in dnr.error(*command, "--fine-tune", status=2)
    Path("empty").mkdir()
    assert "no config.json" in dnr.error(*command, "--encoder", "empty")
