"""Sentence encoders: loading, the library's vectors, and the cache. The encoders here are tiny and random."""

import json
import os
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file, save_file

from dnrcli.errors import InputError
from dnrcli.text import pretrained, sentences
from dnrcli.text.encoder_choice import encoder_for_model
from dnrcli.text.encoder_spec import ENGLISH_ENCODER, MULTILINGUAL, EncoderSpec
from dnrcli.text.sentence_model import SentenceModel

TEXTS = ["Floods close the old bridge", "Rates", "", "A much longer headline about the strikers who won the cup"]
WORDS = sorted({*" ".join(TEXTS).lower().split(), "query", "passage", ":", "!"})
WIDTH = 16
PROMPTS = {"query": "query: ", "document": "passage: "}


@pytest.fixture(autouse=True)
def float32_and_an_empty_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(sentences, "has_bfloat16", lambda _: False)
    monkeypatch.setenv("DNR_CACHE", str(tmp_path_factory.mktemp("cache")))


def save_transformer(folder, architecture="BertModel"):
    """A folder as transformers writes it, without the files of sentence-transformers."""
    import transformers

    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    model_class = getattr(transformers, architecture)
    config = model_class.config_class(
        vocab_size=len(vocabulary),
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    return folder


def save_encoder(folder, way):
    """Save an encoder in one of the ways that sentence-transformers reads."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    if way in ("BertModel", "BertForMaskedLM", "LlamaForCausalLM", "T5EncoderModel", "T5ForConditionalGeneration"):
        return save_transformer(folder, architecture=way)
    transformer = modules.Transformer(str(save_transformer(folder.parent / "base")))
    mean = modules.Pooling(WIDTH)
    dense = modules.Dense(WIDTH, 8)
    steps = [transformer, mean]
    options = {}
    match way:
        case "cls":
            steps = [transformer, modules.Pooling(WIDTH, "cls")]
        case "several poolings":
            steps = [transformer, modules.Pooling(WIDTH, ("max", "lasttoken", "weightedmean"))]
        case "prompt left out":
            steps = [transformer, modules.Pooling(WIDTH, include_prompt=False)]
            options = {"prompts": PROMPTS}
        case "default prompt":
            options = {"prompts": {"passage": "passage: "}, "default_prompt_name": "passage"}
        case "dense":
            steps = [transformer, mean, modules.Normalize(), dense]
        case "truncated":
            options = {"truncate_dim": 8}
        case "subfolder":
            transformer.save_in_root = False
        case "router":
            router = modules.Router.for_query_document([dense], [modules.Dense(WIDTH, 8)])
            steps = [transformer, mean, router]
        case "static":
            steps = [modules.StaticEmbedding(transformer.tokenizer, embedding_dim=WIDTH)]
    SentenceTransformer(modules=steps, device="cpu", **options).save(str(folder), create_model_card=False)
    return folder


def encode(name, texts=TEXTS, queries=False):
    return sentences.SentenceEncoder(EncoderSpec.find(str(name)), "cpu").encode(texts, queries)


def library(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "way",
    [
        *("BertForMaskedLM", "LlamaForCausalLM", "T5EncoderModel", "T5ForConditionalGeneration"),
        *("cls", "several poolings", "prompt left out", "default prompt", "dense", "truncated"),
        *("subfolder", "router", "static"),
    ],
)
def test_every_way_of_saving_gives_the_librarys_vectors(tmp_path, way):
    folder = save_encoder(tmp_path / "encoder", way)
    theirs = library(folder)
    documents = theirs.encode_document(TEXTS, normalize_embeddings=True)
    queries = theirs.encode_query(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(encode(folder), documents, atol=1e-5)
    np.testing.assert_allclose(encode(folder, queries=True), queries, atol=1e-5)


@pytest.mark.parametrize(("way", "width"), [("BertModel", WIDTH), ("truncated", 8), ("router", 8), ("static", WIDTH)])
def test_no_texts_give_an_empty_array_of_the_usual_width(tmp_path, way, width):
    vectors = encode(save_encoder(tmp_path / "encoder", way), texts=[])
    assert (vectors.shape, vectors.dtype) == ((0, width), np.float32)


@pytest.mark.parametrize("way", ["prompt left out", "dense", "truncated", "router", "T5EncoderModel"])
def test_fine_tuning_starts_from_the_same_vectors(tmp_path, way):
    folder = save_encoder(tmp_path / "encoder", way)
    model = SentenceModel(EncoderSpec.find(str(folder)), torch.device("cpu"))
    tokens = model.document_tokens(TEXTS, max_tokens=32)
    rows = [torch.tensor(tokens[row], dtype=torch.int64) for row in range(len(TEXTS))]
    token_ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    np.testing.assert_allclose(model.document_vectors(token_ids, token_ids > 0), encode(folder), atol=1e-5)
    assert model.document_tokens(TEXTS, max_tokens=5).lengths.max() == 5
    assert len(model.top_layers(1)) == 1


def test_a_tokenizer_without_padding_or_special_tokens(tmp_path):
    import transformers

    save_transformer(tmp_path, "GPT2Model")
    letters = {letter: number for number, letter in enumerate(["<|endoftext|>", "!", *"aest"])}
    transformers.GPT2Tokenizer(vocab=letters, merges=[]).save_pretrained(tmp_path)
    assert np.linalg.norm(encode(tmp_path, ["", "tea", "at"]), axis=1) == pytest.approx(1)


def test_prefixes_follow_the_name_and_are_stored(tmp_path, monkeypatch):
    folder = save_transformer(tmp_path / "e5")
    monkeypatch.chdir(tmp_path)
    name = sentences.encoder_name("e5#query=query:#document=passage:")
    assert name.startswith(f"{folder.resolve()}#")
    assert encode(name) == pytest.approx(encode(folder, [f"passage: {text}" for text in TEXTS]), abs=1e-5)
    assert encode(name, queries=True) == pytest.approx(encode(folder, [f"query: {text}" for text in TEXTS]), abs=1e-5)
    EncoderSpec.find(name).save(tmp_path)
    assert EncoderSpec.load(name, tmp_path) == EncoderSpec.find(name)
    with pytest.raises(InputError, match="no option #passage="):
        EncoderSpec.find("e5#passage=passage:")


def test_older_models_keep_their_pooling(tmp_path):
    folder = save_encoder(tmp_path / "encoder", "dense")
    edit_json(folder / "1_Pooling/config.json", pooling_mode="max")
    transformer, _, _, dense = library(folder)
    states = transformer(transformer.preprocess([f"passage: {TEXTS[0]}"]))["token_embeddings"].detach()

    def stored_encoders_vector(text):
        return sentences.SentenceEncoder(EncoderSpec.load(str(folder), tmp_path), "cpu").encode([text])

    format_1 = torch.nn.functional.normalize(states.mean(dim=1))
    np.testing.assert_allclose(stored_encoders_vector(f"passage: {TEXTS[0]}"), format_1, atol=1e-5)

    stored = {"name": str(folder), "revision": None, "max_tokens": 96, "document_prompt": "passage: "}
    stored |= {"query_prompt": "", "pooling": ["cls"], "dense": ["3_Dense"], "pools_prompt": True, "lower_case": False}
    (tmp_path / "encoder.json").write_text(json.dumps(stored))
    format_2 = torch.nn.functional.normalize(dense.linear(states[:, 0]).tanh()).detach()
    np.testing.assert_allclose(stored_encoders_vector(TEXTS[0]), format_2, atol=1e-5)
    EncoderSpec.load(str(folder), tmp_path).save(tmp_path)
    assert EncoderSpec.load(str(folder), tmp_path).fixed_modules.pooling == ["cls"]


def test_missing_weights_are_refused(tmp_path):
    weights = load_file(save_transformer(tmp_path) / "model.safetensors")
    del weights["encoder.layer.1.output.dense.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 of its weights, such as encoder\.layer\.1"):
        encode(tmp_path)
    with pytest.raises(InputError, match="lacks 1 of its weights"):
        pretrained.load(str(tmp_path), "AutoModel")


@pytest.mark.parametrize(
    ("damaged", "content"),
    [("model.safetensors", "cut"), ("modules.json", "[{"), ("1_Pooling/config.json", None), ("tokenizer.json", None)],
)
def test_a_damaged_encoder_is_refused(tmp_path, damaged, content):
    folder = save_encoder(tmp_path / "encoder", "cls")
    (folder / damaged).unlink()
    if content:
        (folder / damaged).write_text(content)
    with pytest.raises(InputError, match="Could not load"):
        encode(folder)


@pytest.mark.parametrize("module", ["", "3_Dense"])
def test_weights_are_never_read_from_a_pickle(tmp_path, module):
    folder = save_encoder(tmp_path / "encoder", "dense")
    torch.save(load_file(folder / module / "model.safetensors"), folder / module / "pytorch_model.bin")
    (folder / module / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        encode(folder)


def test_code_that_comes_with_an_encoder_is_never_run(tmp_path):
    folder = save_encoder(tmp_path / "encoder", "cls")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_json(folder / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    with pytest.raises(InputError, match="custom code"):
        encode(folder)
    (folder / "modules.json").write_text('[{"name": "0", "path": "", "type": "own.Transformer"}]')
    with pytest.raises(InputError, match="does not run"):
        encode(folder)
    assert not (tmp_path / "ran").exists()


def test_an_encoder_that_reads_pictures_is_refused(tmp_path, monkeypatch):
    from sentence_transformers.sentence_transformer.modules import Transformer

    monkeypatch.setattr(Transformer, "modalities", ["text", "image"])
    with pytest.raises(InputError, match="reads pictures"):
        encode(save_transformer(tmp_path))


def test_offline_a_downloaded_encoder_works_and_keeps_its_revision(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--some--encoder"
    first = save_transformer(repository / "snapshots" / ("a" * 40))
    second = shutil.copytree(save_encoder(tmp_path / "newer", "cls"), repository / "snapshots" / ("b" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first.name)
    EncoderSpec.find("some/encoder").save(tmp_path)

    (repository / "refs/main").write_text(second.name)
    stored = sentences.SentenceEncoder(EncoderSpec.load("some/encoder", tmp_path), "cpu")
    assert stored.encode(TEXTS) == pytest.approx(encode(first), abs=1e-5)
    assert encode("some/encoder") == pytest.approx(encode(second), abs=1e-5)
    with pytest.raises(InputError, match="Could not load other/encoder"):
        encode("other/encoder")


def test_new_weights_give_new_vectors_even_if_the_files_time_is_kept(tmp_path):
    folder = save_encoder(tmp_path / "encoder", "dense")
    identity = EncoderSpec.find(str(folder)).identity()
    vectors = encode(folder)
    path = folder / "3_Dense/model.safetensors"
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-200, os.SEEK_END)
        file.write(bytes(200))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert EncoderSpec.find(str(folder)).identity() != identity
    assert encode(folder) == pytest.approx(library(folder).encode(TEXTS, normalize_embeddings=True), abs=1e-5)
    assert not np.allclose(encode(folder), vectors)


def test_cached_vectors_need_no_heavy_import(tmp_path):
    encode(save_transformer(tmp_path))
    script = f"""
import sys
from dnrcli.text.encoder_spec import EncoderSpec
from dnrcli.text.sentences import SentenceEncoder
SentenceEncoder(EncoderSpec.find({str(tmp_path)!r})).encode({TEXTS!r})
assert not {{"torch", "transformers", "sentence_transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (["Police close the old bridge after a flood"], ENGLISH_ENCODER),
        (["Politiet lukker den gamle bro efter oversvømmelse"], MULTILINGUAL),
        (["Police close the old bridge after a flood"] * 3 + ["北京"], MULTILINGUAL),
    ],
)
def test_the_encoder_goes_by_language(titles, expected):
    assert encoder_for_model(pl.Series(titles)).name == expected
