"""GPT-2, Llama and Mixtral as `transformers` defines them, apart from all our own layers.

A lab's source may compute something else under the same params. An export is held against this.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from lmlab.core.params import Json
from lmlab.core.protocol import Floats, Tokens
from lmlab.core.saved import Arrays


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """From (rows, time, heads, size) each, to (rows, time, width)."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return y.transpose(1, 2).flatten(2)


@dataclass(frozen=True)
class Reference:
    config: Json
    arrays: Arrays
    frequencies: Tensor  # of RoPE
    gain: float  # of its queries and keys

    def __call__(self, tokens: Tokens) -> Floats:
        is_gpt2 = self.config["model_type"] == "gpt2"
        table = self._array("transformer.wte.weight" if is_gpt2 else "model.embed_tokens.weight")
        x = (self._gpt2 if is_gpt2 else self._llama)(table[torch.from_numpy(tokens)])
        head = table if self.config["tie_word_embeddings"] else self._array("lm_head.weight")
        return (x @ head.T).log_softmax(-1).numpy()

    def _array(self, name: str) -> Tensor:
        return torch.tensor(self.arrays.get(name, 0.0))  # a bias may be absent

    def _gpt2(self, x: Tensor) -> Tensor:
        def linear(x: Tensor, name: str) -> Tensor:
            return x @ self._array(f"{name}.weight") + self._array(f"{name}.bias")

        def norm(x: Tensor, name: str) -> Tensor:
            x = F.layer_norm(x, x.shape[-1:], eps=self.config["layer_norm_epsilon"])
            return x * self._array(f"{name}.weight") + self._array(f"{name}.bias")

        x = x + self._array("transformer.wpe.weight")[: x.shape[1]]
        activation = self.config["activation_function"]
        for block in (f"transformer.h.{index}" for index in range(self.config["n_layer"])):
            qkv = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
            heads = qkv.unflatten(-1, (3, self.config["n_head"], -1)).unbind(2)
            x = x + linear(_attend(*heads), f"{block}.attn.c_proj")
            y = linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
            approximate = "tanh" if activation == "gelu_new" else "none"
            y = y.relu().square() if activation == "relu2" else F.gelu(y, approximate=approximate)
            x = x + linear(y, f"{block}.mlp.c_proj")
        return norm(x, "transformer.ln_f")

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return x @ self._array(f"{name}.weight").T + self._array(f"{name}.bias")

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weight = self._array(f"{name}.weight")
        return F.rms_norm(x, x.shape[-1:], weight, self.config["rms_norm_eps"])

    def _rotate(self, x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[1])[:, None, None] * self.frequencies
        turned = torch.complex(*x.chunk(2, -1)) * self.gain * torch.exp(1j * angles.float())
        return torch.cat([turned.real, turned.imag], -1)

    def _swiglu(self, x: Tensor, gate: str, up: str, down: str) -> Tensor:
        return self._linear(F.silu(self._linear(x, gate)) * self._linear(x, up), down)

    def _experts(self, x: Tensor, name: str) -> Tensor:
        logits = self._linear(x, f"{name}.gate")
        top, chosen = logits.topk(self.config["num_experts_per_tok"])
        gates, y = torch.zeros_like(logits).scatter(-1, chosen, top.softmax(-1)), 0 * x
        for index, gate in enumerate(gates.split(1, -1)):
            y += gate * self._swiglu(x, *(f"{name}.experts.{index}.w{n}" for n in "132"))
        return y

    def _llama(self, x: Tensor) -> Tensor:
        for block in (f"model.layers.{index}" for index in range(self.config["num_hidden_layers"])):
            y = self._norm(x, f"{block}.input_layernorm")
            qkv = (self._linear(y, f"{block}.self_attn.{letter}_proj") for letter in "qkv")
            q, k, v = (each.unflatten(-1, (-1, self.config["head_dim"])) for each in qkv)
            y = _attend(self._rotate(q), self._rotate(k), v)
            x = x + self._linear(y, f"{block}.self_attn.o_proj")
            y = self._norm(x, f"{block}.post_attention_layernorm")
            if "num_local_experts" in self.config:
                x = x + self._experts(y, f"{block}.block_sparse_moe")
            else:
                x = x + self._swiglu(y, *(f"{block}.mlp.{n}_proj" for n in ("gate", "up", "down")))
        return self._norm(x, "model.norm")
