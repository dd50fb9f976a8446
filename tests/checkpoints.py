"""Tiny random checkpoints, as `transformers` writes them."""

import json
from pathlib import Path

import tiny
import tokenizers
import torch
import transformers

TEXT, EOS, VOCAB = tiny.TEXT[:4000], "<|endoftext|>", 400
GPT2 = {"model_type": "gpt2", "n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 48}
LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 43,
    "num_attention_heads": 4,
    "max_position_embeddings": 48,
}


def byte_level(lacking=""):
    """As GPT-2's, with two steps that change a text."""
    tokenizer = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True, unicode_normalizer="nfc")
    tokenizer.train_from_iterator([TEXT], 380, special_tokens=[EOS], show_progress=False)
    tokenizer.add_tokens(["é!"])
    stored = json.loads(tokenizer.to_str())
    for name in lacking:
        stored["model"]["vocab"][f"<no {name}>"] = stored["model"]["vocab"].pop(name)
    return stored


BYTE_LEVEL = byte_level()


def checkpoint(settings, folder="theirs", dtype=torch.float32, **saving):
    settings = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 0} | settings
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data = (parameter.data + 0.2 * torch.randn_like(parameter)).to(dtype)
    model.save_pretrained(folder, **saving)
    Path(folder, "tokenizer.json").write_text(json.dumps(BYTE_LEVEL))
    return model.float()
