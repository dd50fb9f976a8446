"""char-medium's shape as other code builds it, with its default settings or at its best.

The best found on a CPU: bf16 autocast, eager attention, fused AdamW and lmlab's allocator settings.
`torch.compile` adds to that, once it has had half a minute and a C++ compiler.
"""

import torch
import torch.nn.functional as F
import transformers
from torch import nn
from transformers import GPT2LMHeadModel, LlamaForCausalLM, MixtralForCausalLM

from benchmarks.harness import THREADS
from lmlab.core.params import Runtime
from lmlab.nets.device import prepare

VOCAB, LAYERS, WIDTH, HEADS, CONTEXT = 65, 4, 128, 4, 128
LLAMA = {
    "vocab_size": VOCAB,
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "tie_word_embeddings": True,
}


class Baseline(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCAB, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=0.02)
        block = nn.TransformerEncoderLayer(
            WIDTH, HEADS, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.body = nn.TransformerEncoder(block, LAYERS, nn.LayerNorm(WIDTH), False)
        self.mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)

    def forward(self, tokens):
        x = self.body(self.tokens(tokens) + self.places.weight, self.mask, is_causal=True)
        return x @ self.tokens.weight.T


def gpt2():
    no_dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    shape = {"n_positions": CONTEXT, "n_embd": WIDTH, "n_layer": LAYERS, "n_head": HEADS}
    tokens = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": None}
    config = transformers.GPT2Config(activation_function="gelu", **shape, **tokens, **no_dropout)
    return GPT2LMHeadModel(config)


def llama():
    return LlamaForCausalLM(transformers.LlamaConfig(intermediate_size=3 * WIDTH, **LLAMA))


def mixtral():
    experts = {
        "intermediate_size": 3 * WIDTH // 2,
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
    }
    return MixtralForCausalLM(transformers.MixtralConfig(**experts, **LLAMA))


def built(build, best):
    model = build()
    if best:
        prepare(Runtime(threads=THREADS, device="cpu"))
        model.set_attn_implementation("eager")
    return model


def loss(model, batch, best=False):
    inputs, plain = batch[:, :-1], isinstance(model, Baseline)
    with torch.autocast("cpu", torch.bfloat16, best):
        logits = model(inputs) if plain else model(inputs, use_cache=False).logits
    return F.cross_entropy(logits.flatten(0, 1).float(), batch[:, 1:].flatten())


def training_step(build, batches, best=False, compiled=False):
    model = built(build, best)
    if compiled:
        model.compile()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4, (0.9, 0.95), 1e-8, 0.1, fused=best)

    def step():
        loss(model, next(batches), best).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=best)
        optimizer.step()
        optimizer.zero_grad()

    return step
