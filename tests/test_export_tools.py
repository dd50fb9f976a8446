"""Exports in the hands of `transformers`: batches, pipelines and the adapter."""

from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers

from lmlab import api
from lmlab.core.saved import SavedModel
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.words import train_words

TEXT = tiny.TEXT[:6000]
LLAMA = tiny.ROPE | {"mlp": {"activation": "swiglu"}}
PROMPTS = ["a 1", "is the\n\nnames."]  # each ends where a token must


@pytest.fixture(autouse=True)
def _own_module_cache(tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.getbasetemp() / "modules"
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(cache))


def exported(stored):
    stored.write(Path("model"))
    model = api.load("model")
    model.export("out", with_text=True)
    return model, transformers.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)


MODELS = {name: m for name, m in tiny.every_model().items() if m.config["kind"] != "ngram"}


@pytest.mark.parametrize("name", MODELS)
def test_every_network_and_mixture_gives_its_own_distributions(name):
    ours, theirs = exported(MODELS[name])
    tokens = np.random.default_rng(0).integers(8, size=(2, 12))
    found = theirs(torch.from_numpy(tokens)).logits.log_softmax(-1).detach()
    np.testing.assert_allclose(found, ours.raw.predict(tokens), atol=1e-4)


def of_documents(stored):
    return SavedModel(stored.config | {"primer": 0}, stored.arrays, stored.tokenizer)


def whole(texts):
    """We print no character that the last token leaves unfinished."""
    return [text.rstrip("\ufffd") for text in texts]


BPE, CHARACTERS = train_bpe([TEXT], 300), CharacterTokenizer(TEXT)
KINDS = {
    "gpt2-char": tiny.saved_network({"tie": True, "context": 40}, CHARACTERS),
    "llama-bpe": tiny.saved_network(LLAMA | {"context": 40}, BPE),
    "llama-documents": of_documents(tiny.saved_network(LLAMA | {"context": 40}, BPE)),
    "adapter-bpe": tiny.saved_network(tiny.NETS["fast"] | {"context": 40}, BPE),
    "adapter-words": tiny.saved_network(tiny.NETS["lstm"], train_words([TEXT], 300)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_batches_give_our_text_and_our_loss(kind):
    ours, theirs = exported(KINDS[kind])
    tokenizer = transformers.AutoTokenizer.from_pretrained("out", trust_remote_code=True)
    assert None not in (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id)
    expected = [ours.sample(p, 8, temperature=0, stop="<|endoftext|>") for p in PROMPTS]
    greedy = {"do_sample": False, "max_new_tokens": 8}

    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert set(batch) == {"input_ids", "attention_mask"}
    added = theirs.generate(**batch, **greedy, use_cache=True)[:, batch.input_ids.shape[1] :]
    assert whole(tokenizer.batch_decode(added, skip_special_tokens=True)) == whole(expected)

    writer = transformers.pipeline("text-generation", "out", trust_remote_code=True, device="cpu")
    written = writer(PROMPTS, batch_size=2, return_full_text=False, **greedy)
    assert whole(each["generated_text"] for (each,) in written) == whole(expected)

    alone = tokenizer(PROMPTS[1], return_tensors="pt")
    loss = theirs(**alone, labels=alone.input_ids).loss.item()
    assert np.exp(loss) == pytest.approx(ours.score_text(PROMPTS[1]).perplexity, rel=1e-4)


@pytest.mark.parametrize("kind", ["llama-bpe", "llama-documents"])
def test_the_markers_change_no_text(kind):
    ours, _ = exported(KINDS[kind])
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    text = "Ċensu u Āda\n\n  IĊ Ċ, (Ċ) ÿ\nĊ\nend<|endoftext|>\nnext"
    tokens = tokenizer.encode(text)
    assert tokens == [ours.raw.primer, *ours.encode(text.replace("<|endoftext|>", "\0"))]
    assert tokenizer.decode(tokens[1:]) == text


@pytest.mark.parametrize("kind", ["gpt2-char", "llama-bpe", "llama-documents"])
def test_a_standard_export_reads_back(kind):
    ours, _ = exported(KINDS[kind])
    assert api.load("out").score_text(TEXT[:500]) == ours.score_text(TEXT[:500])


def test_an_adapted_model_can_be_saved_again_and_reads_past_its_context():
    ours, theirs = exported(KINDS["adapter-bpe"])
    theirs.save_pretrained("again")
    again = transformers.AutoModelForCausalLM.from_pretrained("again", trust_remote_code=True)
    tokens = torch.tensor([[ours.raw.primer, *ours.encode(TEXT[:300])]])
    loss = again(tokens, labels=tokens).loss.item()
    assert np.exp(loss) == pytest.approx(ours.score_text(TEXT[:300]).perplexity, rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_only_padding_gets_no_loss(kind):
    ours, theirs = exported(KINDS[kind])
    tokenizer = transformers.AutoTokenizer.from_pretrained("out", trust_remote_code=True)
    texts = ["a\n\nb\n", "is the\nname of a"]
    if kind == "llama-documents":
        texts[0] += "<|endoftext|>"
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    batch = collate([tokenizer(text) for text in texts])
    assert not batch["attention_mask"].all()
    assert torch.equal(batch["labels"] != -100, batch["attention_mask"].bool())
    loss = theirs(**batch).loss
    assert loss.isfinite()
    if kind.startswith("llama"):  # which never trains the embedding of its padding
        loss.backward()
        assert theirs.get_input_embeddings().weight.grad[ours.raw.primer].any()


def test_a_tokenizer_that_is_saved_again_reads_alike():
    exported(KINDS["llama-bpe"])
    tokenizer, text = transformers.AutoTokenizer.from_pretrained("out"), "a Ċ\n\nb"
    tokenizer.save_pretrained("again")
    again = transformers.AutoTokenizer.from_pretrained("again")
    assert again.encode(text) == tokenizer.encode(text)
    assert again.decode(again.encode(text), skip_special_tokens=True) == f"\n{text}"


@pytest.mark.parametrize("name", ["fast", "nested"])
def test_the_adapter_runs_on_the_cpu_of_a_mac(name, monkeypatch):
    ours, theirs = exported(MODELS[name])
    assert torch.float64 not in {tensor.dtype for tensor in theirs.state_dict().values()}
    monkeypatch.setattr(type(theirs), "device", torch.device("mps"))
    tokens = np.arange(8)[None]
    found = theirs(torch.from_numpy(tokens)).logits
    np.testing.assert_allclose(found, ours.raw.predict(tokens), atol=1e-4)
