"""A checkpoint's config.json as the settings of our transformer.

The fields and their defaults are those that `transformers` reads to compute logits. Like it, we
pass over any other key. A value that we cannot follow is refused, as it would give a wrong score.
"""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from lmlab.core.errors import LabError
from lmlab.core.params import Config, Json, parse
from lmlab.export.names import ACTIVATIONS
from lmlab.nets.transformer.model import TransformerConfig
from lmlab.tokenizers.pretrained import eos_ids

# With any of these, `transformers` runs other code, other weights or other layers.
NOT_FOLLOWED = {
    *("auto_map", "quantization_config", "transformers_weights", "pruned_heads"),
    *("per_layer_config", "attention_chunk_size"),
}


class HubConfig(Config):
    model_config = ConfigDict(extra="ignore")

    vocab_size: PositiveInt
    bos_token_id: NonNegativeInt | None
    eos_token_id: NonNegativeInt | list[NonNegativeInt] | None
    pad_token_id: int | None = None
    is_causal: Literal[True] | None = None

    @property
    def eos(self) -> int | None:
        """Chat models list the tokens that end a turn after the one that ends a text."""
        return next(iter(eos_ids(self.model_dump())), None)

    def net(self) -> Json:
        raise NotImplementedError

    def extension(self) -> Json | None:
        return None


def _either(common: str, own: str, default: int) -> Any:
    """GPT-2's sizes may also go by the names that other models have for them."""
    return Field(default, validation_alias=AliasChoices(common, own))


class Gpt2(HubConfig):
    architectures: list[Literal["GPT2LMHeadModel"]] | None = None
    vocab_size: PositiveInt = 50257
    bos_token_id: NonNegativeInt | None = 50256
    eos_token_id: NonNegativeInt | list[NonNegativeInt] | None = 50256
    n_layer: PositiveInt = _either("num_hidden_layers", "n_layer", 12)
    n_embd: PositiveInt = _either("hidden_size", "n_embd", 768)
    n_head: PositiveInt = _either("num_attention_heads", "n_head", 12)
    n_positions: PositiveInt = _either("max_position_embeddings", "n_positions", 1024)
    n_inner: PositiveInt | None = None
    activation_function: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu2"] = "gelu_new"
    layer_norm_epsilon: PositiveFloat = 1e-5
    tie_word_embeddings: bool = True
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False

    def net(self) -> Json:
        ours = {theirs: ours for ours, theirs in ACTIVATIONS.items()}
        activation = (ours | {"gelu_pytorch_tanh": "gelu-tanh"})[self.activation_function]
        hidden = self.n_inner or 4 * self.n_embd
        return {
            "layers": self.n_layer,
            "width": self.n_embd,
            "context": self.n_positions,
            "tie": self.tie_word_embeddings,
            "norm_eps": self.layer_norm_epsilon,
            "attention": {"heads": self.n_head},
            "mlp": {"activation": activation, "ratio": hidden / self.n_embd},
        }


class Rope(Config):
    rope_type: Literal["default", "linear", "yarn"] | None = None
    type: Literal["default", "linear", "yarn"] | None = None  # its older name
    rope_theta: PositiveFloat | None = None
    factor: PositiveFloat = 1.0
    original_max_position_embeddings: PositiveInt | None = None
    beta_fast: PositiveFloat = 32.0
    beta_slow: PositiveFloat = 1.0

    @property
    def method(self) -> str:
        return self.rope_type or self.type or "default"


class Llama(HubConfig):
    architectures: list[Literal["LlamaForCausalLM"]] | None = None
    vocab_size: PositiveInt = 32000
    bos_token_id: NonNegativeInt | None = 1
    eos_token_id: NonNegativeInt | list[NonNegativeInt] | None = 2
    num_hidden_layers: PositiveInt = 32
    hidden_size: PositiveInt = 4096
    intermediate_size: PositiveInt = 11008
    num_attention_heads: PositiveInt = 32
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    sliding_window: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    hidden_act: Literal["silu"] = "silu"
    rms_norm_eps: PositiveFloat = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    rope_theta: PositiveFloat = 10_000.0
    partial_rotary_factor: Annotated[float, Field(ge=1, le=1)] | None = None
    original_max_position_embeddings: PositiveInt | None = None  # it overrides that of `rope`
    rope_parameters: Rope | None = None
    rope_scaling: Rope | None = None  # its name before `transformers` 5

    @property
    def rope(self) -> Rope:
        return self.rope_scaling or self.rope_parameters or Rope()

    def trained_context(self) -> int:
        longest = self.max_position_embeddings
        if self.rope.method == "yarn":
            original = self.original_max_position_embeddings
            return original or self.rope.original_max_position_embeddings or longest
        return int(longest / self.rope.factor) if self.rope.method == "linear" else longest

    def net(self) -> Json:
        heads = self.num_attention_heads
        if self.head_dim and self.head_dim * heads != self.hidden_size:
            raise LabError("head_dim must be hidden_size / num_attention_heads")
        if self.sliding_window and self.sliding_window < self.max_position_embeddings:
            raise LabError("sliding_window must not be below max_position_embeddings")
        if self.attention_bias != self.mlp_bias:
            raise LabError("attention_bias and mlp_bias must be equal")
        return {
            "layers": self.num_hidden_layers,
            "width": self.hidden_size,
            "context": self.trained_context(),
            "tie": self.tie_word_embeddings,
            "positions": "rope",
            "rope_base": self.rope.rope_theta or self.rope_theta,
            "norm": "rms",
            "norm_eps": self.rms_norm_eps,
            "bias": self.mlp_bias,
            "attention": {"heads": heads, "kv_heads": self.num_key_value_heads},
            "mlp": {"activation": "swiglu", "ratio": self.intermediate_size / self.hidden_size},
        }

    def extension(self) -> Json | None:
        rope = self.rope
        if rope.method == "default":
            return None
        if rope.factor % 1:
            raise LabError(f"RoPE's factor must be a whole number (got {rope.factor})")
        ramp = {"alpha": rope.beta_slow, "beta": rope.beta_fast}
        return {"method": rope.method, "factor": int(rope.factor)} | ramp


def understand(config: Json) -> tuple[HubConfig, TransformerConfig]:
    kind = config.get("model_type")
    if kind not in ("gpt2", "llama"):
        advice = "; give the folder that this was exported from" if kind == "lmlab" else ""
        raise LabError(f"model_type {kind} cannot be loaded; only gpt2 and llama can{advice}")
    if found := sorted(key for key in NOT_FOLLOWED if config.get(key)):
        raise LabError(f"{found[0]} is set, and only a plain {kind} model can be loaded")
    theirs: HubConfig = parse(Gpt2, config, "") if kind == "gpt2" else parse(Llama, config, "")
    return theirs, parse(TransformerConfig, theirs.net() | {"family": "transformer"}, "net")
