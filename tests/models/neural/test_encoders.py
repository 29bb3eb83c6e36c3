"""Pretrained sentence encoders, alone and under networks."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dnrcli import contract
from dnrcli.errors import InputError
from dnrcli.models import registry
from dnrcli.text import sentences
from dnrcli.text.encoder_spec import EncoderSpec
from dnrcli.text.sentence_model import SentenceModel
from dnrcli.workflows.train import load_model
from tests.conftest import ENCODER, trainer_of

TEXTS = ["Floods close the old bridge", "Rates", "A much longer headline, about the strikers who won the cup at last"]
TAKE_VECTORS = [name for name in registry.MODELS if hasattr(registry.create(name).settings, "fine_tune")]


def published(folder, pooling, dense=False, include_prompt=True):
    """An encoder's folder, as sentence-transformers writes it, and that library's own model."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    modules = [Transformer(ENCODER), Pooling(384, pooling, include_prompt)]
    modules += [Dense(modules[1].pooling_output_dimension, 16)] if dense else []
    model = SentenceTransformer(modules=modules, prompts={"query": "query: ", "document": "news item: "}, device="cpu")
    model.save(str(folder), create_model_card=False)
    return model


@pytest.mark.parametrize(
    "options",
    [
        {"pooling": "cls"},
        {"pooling": "mean", "include_prompt": False},
        {"pooling": ("max", "lasttoken", "weightedmean", "mean_sqrt_len_tokens"), "dense": True},
    ],
)
def test_vectors_are_those_of_sentence_transformers(tmp_path, monkeypatch, options):
    monkeypatch.setattr(sentences, "has_bfloat16", lambda _: False)
    theirs, ours = published(tmp_path, **options), sentences.SentenceEncoder(EncoderSpec.find(str(tmp_path)), "cpu")
    for queries, encode in ((False, theirs.encode_document), (True, theirs.encode_query)):
        np.testing.assert_allclose(ours.encode(TEXTS, queries), encode(TEXTS, normalize_embeddings=True), atol=1e-5)


def test_older_pooling_files_and_foreign_code(tmp_path):
    published(tmp_path, "mean")
    (tmp_path / "1_Pooling/config.json").write_text(
        '{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}'
    )
    assert EncoderSpec.find(str(tmp_path)).pooling == ("cls",)
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="custom code"):
        SentenceModel(EncoderSpec.find(str(tmp_path)), torch.device("cpu"))
    (tmp_path / "modules.json").write_text('[{"path": "", "type": "own.Transformer"}]')
    with pytest.raises(InputError, match="does not run"):
        EncoderSpec.find(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_a_model_stored_without_a_spec_is_mean_pooled_as_before(tmp_path):
    assert EncoderSpec.load("some/encoder", tmp_path) == EncoderSpec("some/encoder", None, ("mean",))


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

    test, cosine = dataset.past("test"), registry.create("cosine", {"encoder": ENCODER, "history": 50})
    cosine.fit(dataset.past("train"), None)
    models = (cosine, trainer_of(dataset, name, {"encoder": ENCODER})[0])
    floor, network = (scoring.score(test, model.session(test.catalogue), FROZEN).mean() for model in models)
    assert floor > 0.6
    assert network == pytest.approx(floor, abs=0.015)


def test_a_frozen_encoder_keeps_the_contract():
    contract.check_model("dnr", {"encoder": ENCODER, "epochs": 1})


def test_fine_tuning_warms_up_clips_and_encodes_each_article_once(dataset, monkeypatch):
    settings = {"encoder": ENCODER, "fine_tune": 2, "batch_size": 6, "warm_up": 3, "clip": 1e-3, "encoder_rate": 1e-4}
    model, trainer = trainer_of(dataset, "dnr", settings)
    encoder, texts = model.network.encoder.model, []
    before = {name: weight.clone() for name, weight in encoder.model.named_parameters()}
    encoder.model.register_forward_pre_hook(
        lambda _, __, given: texts.append(len(given["input_ids"])), with_kwargs=True
    )
    batch = trainer.batch(0)
    trainer.step()
    assert sum(texts) == len(batch.articles) < len(batch.history.values) + len(batch.candidates.values)
    assert [group["lr"] for group in trainer.updater.adam.param_groups] == [model.settings.learning_rate, 1e-4 / 4]
    assert torch.nn.utils.get_total_norm([weight.grad for weight in trainer.updater.tuned]) < 1.001e-3
    changed = {name for name, weight in encoder.model.named_parameters() if not torch.equal(weight, before[name])}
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
    own, stored = (each.session(dataset.catalogue()).score(requests) for each in (model, loaded))
    np.testing.assert_array_equal(own, stored)
    assert np.abs(own - first).max() > 0.01


def test_wrong_uses_are_named(dnr, dataset):
    command = ["train", dataset.path, "-o", "model"]
    assert "takes no encoder" in dnr.error(*command, "--model", "npa", "--encoder", ENCODER, status=2)
    assert "needs --encoder" in dnr.error(*command, "--fine-tune", status=2)
    Path("empty").mkdir()
    assert "no config.json" in dnr.error(*command, "--encoder", "empty")
