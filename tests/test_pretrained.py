"""Checkpoints that `transformers` wrote, against `transformers` itself."""

import json
import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tiny
import tokenizers
import torch
import transformers
from checkpoints import BYTE_LEVEL, EOS, GPT2, LLAMA, TEXT, VOCAB, byte_level, checkpoint
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.core.protocol import eos_token
from lmlab.scoring import windows
from lmlab.tokenizers.pretrained import PretrainedTokenizer, lossless
from lmlab.tokenizers.tokens import characters_per_token, decode, encode

YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 24}


def sentencepiece():
    """As Llama 2's: spaces have a sign, a text gains one, and rare characters become bytes."""
    steps = tokenizers.normalizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    tokenizer.normalizer = steps.Sequence([steps.Prepend("▁"), steps.Replace(" ", "▁")])
    tokenizer.decoder = tokenizers.decoders.ByteFallback()
    special = [EOS, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=380, special_tokens=special)
    tokenizer.train_from_iterator(TEXT.split(), trainer)
    stored = json.loads(tokenizer.to_str())
    return stored | {"added_tokens": stored["added_tokens"][:1]}


TOKENIZERS = [
    PretrainedTokenizer(lossless(each, VOCAB, 0)) for each in (BYTE_LEVEL, sentencepiece())
]


def edit_config(**changes):
    file = Path("theirs/config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def edit_weights(change):
    file = "theirs/model.safetensors"
    save_file(change({name: tensor.clone() for name, tensor in load_file(file).items()}), file)


def assert_same_logits(ours, theirs):
    tokens = torch.tensor([ours.encode(TEXT)[:48]])
    logits = ours.raw.net(tokens).logits[:, :, 0]
    torch.testing.assert_close(logits, theirs(tokens).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        GPT2,
        GPT2 | {"activation_function": "gelu", "n_inner": 50, "layer_norm_epsilon": 0.01},
        GPT2 | {"tie_word_embeddings": False},
        LLAMA | {"rms_norm_eps": 0.01, "rope_theta": 500.0},
        LLAMA | {"num_key_value_heads": 2, "tie_word_embeddings": True},
        LLAMA | {"attention_bias": True, "mlp_bias": True},
        LLAMA | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        LLAMA | {"rope_scaling": YARN | {"beta_fast": 2.0}},
    ],
)
def test_logits_are_those_of_transformers_and_the_export_gives_them_back(settings):
    theirs = checkpoint(settings)
    ours = api.load("theirs")
    assert_same_logits(ours, theirs)
    assert api.size("theirs")["parameters"] == theirs.num_parameters()
    ours.saved.write(Path("stored"))
    assert api.load("stored").score_text(TEXT) == ours.score_text(TEXT)
    ours.export("back")
    assert_same_logits(ours, transformers.AutoModelForCausalLM.from_pretrained("back"))
    assert_same_logits(api.load("back"), theirs)


def test_shards_in_bf16():
    theirs = checkpoint(LLAMA, dtype=torch.bfloat16, max_shard_size="20KB")
    assert not Path("theirs/model.safetensors").exists()
    assert_same_logits(api.load("theirs"), theirs)


def test_the_index_decides_among_shards():
    checkpoint(LLAMA, "older", max_shard_size="8KB")
    theirs = checkpoint(LLAMA, dtype=torch.bfloat16, max_shard_size="40KB")
    for file in Path("older").glob("*.safetensors"):
        file.move_into("theirs")
    assert_same_logits(api.load("theirs"), theirs)
    index = Path("theirs/model.safetensors.index.json")
    for name, fault in [("gone", "'gone', which is missing"), ("../x", "outside the folder")]:
        index.write_text(json.dumps({"weight_map": {"lm_head.weight": name}}))
        with pytest.raises(LabError, match=fault):
            api.load("theirs")


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        (LLAMA, {"unsloth_version": "2025.1", "_attn_implementation_autoset": True}),
        (LLAMA, {"max_length": 99, "logit_cap": 30.0, "sliding_window": None}),
        (LLAMA, {"rope_parameters": YARN, "original_max_position_embeddings": 32}),
        (GPT2 | {"n_head": 4}, {"num_attention_heads": 2}),
    ],
)
def test_a_config_means_what_it_does_to_transformers(settings, changes):
    checkpoint(settings)
    edit_config(**changes)
    theirs = transformers.AutoModelForCausalLM.from_pretrained("theirs")
    assert_same_logits(api.load("theirs"), theirs)


def test_a_missing_bos_is_the_default_of_transformers():
    checkpoint(LLAMA)
    config = json.loads(Path("theirs/config.json").read_text())
    del config["bos_token_id"]
    Path("theirs/config.json").write_text(json.dumps(config))
    theirs = transformers.AutoConfig.from_pretrained("theirs")
    assert api.load("theirs").raw.primer == theirs.bos_token_id == 1


@pytest.mark.parametrize("scaling", [{"rope_type": "linear", "factor": 2.0}, YARN])
def test_extend_multiplies_a_scaling_of_its_own_kind(scaling):
    checkpoint(LLAMA | {"rope_scaling": scaling})
    longer = {"rope_scaling": scaling | {"factor": 4.0}, "max_position_embeddings": 96}
    ours = api.load("theirs", {"method": scaling["rope_type"], "factor": 2})
    assert ours.raw.context == 96
    assert_same_logits(ours, checkpoint(LLAMA | longer, "longer"))
    with pytest.raises(LabError, match="scaling by 2 already"):
        api.load("theirs", {"method": "ntk", "factor": 2})


def test_the_layout_of_the_original_gpt2():
    theirs = checkpoint(GPT2)
    mask = {"h.0.attn.bias": torch.ones(1, 1, 48, 48)}
    edit_weights(lambda old: {n.removeprefix("transformer."): t for n, t in old.items()} | mask)
    assert_same_logits(api.load("theirs"), theirs)


def test_extend_equals_the_scaling_of_transformers():
    checkpoint(LLAMA | {"max_position_embeddings": 24})
    theirs = checkpoint(LLAMA | {"rope_scaling": YARN}, "scaled")
    assert_same_logits(api.load("theirs", {"method": "yarn", "factor": 2}), theirs)


def test_the_score_and_the_greedy_text_are_those_of_transformers():
    theirs, ours, text = checkpoint(GPT2), api.load("theirs"), "Déjà vu: 語 and a prompt"
    tokens = torch.tensor([[0, *ours.encode(text)]])
    bits = theirs(tokens, labels=tokens).loss.item() * (tokens.numel() - 1) / np.log(2)
    assert ours.score_text(text).bpc == pytest.approx(bits / len(text), rel=1e-5)
    greedy = theirs.generate(tokens[:, :1], max_new_tokens=8, do_sample=False)[0, 1:]
    assert ours.sample("", 8, temperature=0).rstrip("\ufffd") == ours.decode(greedy).rstrip(
        "\ufffd"
    )


def test_a_comparison_needs_no_seeds_and_names_the_outside_data():
    checkpoint(GPT2), checkpoint(LLAMA, "other")
    Path("text").write_text(TEXT)
    result = api.compare("theirs", "other", text="text")
    assert result["verdict"] != "needs seeds"
    assert [caveat for caveat in result["caveats"] if "outside data" in caveat]


def test_long_windows_are_predicted_in_parts_with_the_same_result(monkeypatch):
    model = tiny.model(tiny.saved_network(tiny.ROPE))
    tokens = encode(tiny.LETTERS, tiny.random_text(75))
    whole, rows = list(windows.sliding(model, tokens)), tokens.reshape(3, -1)
    bits = windows.bits_of(model.predict(rows[:, :-1]), rows[:, 1:])
    monkeypatch.setattr(windows, "MAX_AT_ONCE", 5 * len(tiny.LETTERS.pieces))
    parts = list(windows.sliding(model, tokens))
    assert max(map(len, parts)) == 5
    np.testing.assert_allclose(np.concatenate(parts), np.concatenate(whole), atol=1e-5)
    np.testing.assert_allclose(windows.window_bits(model, rows), bits, atol=1e-5)


@pytest.mark.parametrize("tokenizer", TOKENIZERS, ids=["byte-level", "sentencepiece"])
@given(
    st.lists(st.text() | st.sampled_from([EOS, "\0", "▁", "é!", "e\u0301", " the", "\n\n", " "]))
)
def test_tokens_spell_any_text_however_it_is_cut(tokenizer, blocks):
    text = "".join(blocks)
    tokens = np.concatenate(list(tokenizer.encode(blocks)))
    assert tokens.tolist() == encode(tokenizer, text).tolist()
    assert decode(tokenizer, tokens) == text
    assert characters_per_token(tokenizer)[tokens].sum() == len(text)
    assert eos_token(tokenizer) == 0 and (tokens == 0).sum() == text.count("\0")


def test_tokens_are_those_of_the_library():
    library = tokenizers.Tokenizer.from_str(json.dumps(BYTE_LEVEL))
    assert encode(TOKENIZERS[0], f" {TEXT}").tolist() == library.encode(TEXT).ids


def test_a_byte_that_the_library_would_drop_is_refused():
    tokenizer = PretrainedTokenizer(lossless(byte_level(lacking="Ą"), VOCAB, 0))
    with pytest.raises(LabError, match=r"U\+0004"):
        encode(tokenizer, "é\x04b")


@pytest.mark.parametrize(
    ("settings", "changes", "fault"),
    [
        (LLAMA, {"model_type": "mistral"}, "model_type mistral"),
        (LLAMA, {"auto_map": {"AutoModelForCausalLM": "code.Model"}}, "auto_map"),
        (LLAMA, {"quantization_config": {"bits": 4}}, "quantization_config"),
        (LLAMA, {"is_causal": False}, "is_causal"),
        (LLAMA, {"sliding_window": 8}, "sliding_window"),
        (LLAMA, {"rope_parameters": {"rope_type": "llama3"}}, "rope_type.*llama3"),
        (LLAMA, {"rope_parameters": YARN | {"factor": 1.5}}, "factor"),
        (LLAMA, {"hidden_act": "gelu"}, "hidden_act"),
        (LLAMA, {"head_dim": 16}, "head_dim"),
        (LLAMA, {"mlp_bias": True}, "mlp_bias"),
        (LLAMA, {"tie_word_embeddings": True}, "lm_head differs"),
        (GPT2, {"scale_attn_weights": False}, "scale_attn_weights"),
        (GPT2, {"architectures": ["GPT2ForSequenceClassification"]}, "architectures"),
        (GPT2, {"n_layer": 3}, r"h\.2\..* is missing"),
        (GPT2, {"n_layer": 1}, r"h\.1\..* has no place"),
        (GPT2, {"n_inner": 7}, "has shape"),
        (GPT2, {"n_embd": 60000, "n_layer": 900}, "past the limit"),
        (GPT2, {"vocab_size": 300}, "vocab_size"),
        (GPT2, {"bos_token_id": 50256}, "bos_token_id"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(settings, changes, fault):
    checkpoint(settings)
    edit_config(**changes)
    with pytest.raises(LabError, match=fault):
        api.load("theirs")


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda: Path("model.safetensors").rename("pytorch_model.bin"), "pickles are not read"),
        (lambda: Path("model.safetensors").write_text("version 1"), "safetensors is damaged"),
        (lambda: Path("tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda: Path("tokenizer.json").write_text("{}"), "tokenizer.json is damaged"),
    ],
)
def test_a_missing_or_damaged_file_is_named(damage, fault):
    checkpoint(GPT2, ".")
    damage()
    with pytest.raises(LabError, match=fault):
        api.load(".")


def test_the_hub_is_read_through_its_cache_when_offline(monkeypatch, tmp_path):
    theirs, commit = checkpoint(GPT2, max_shard_size="40KB"), "a" * 40
    shutil.move("theirs", f"cache/models--me--tiny/snapshots/{commit}")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    ours = api.load(f"hf:me/tiny@{commit}")
    assert_same_logits(ours, theirs)
    assert ours.config["outside_data"] == f"hf:me/tiny@{commit}"
    with pytest.raises(LabError, match="cannot download hf:me/other"):
        api.load("hf:me/other")
    with pytest.raises(LabError, match="hf:OWNER/NAME"):
        api.load("hf:gpt2")


@pytest.mark.parametrize(("module", "model"), [("huggingface_hub", "hf:a/b"), ("tokenizers", ".")])
def test_a_missing_extra_says_what_to_install(module, model, monkeypatch):
    checkpoint(GPT2, ".")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(LabError, match=f"need {module}; .* run `pip install"):
        api.load(model)
