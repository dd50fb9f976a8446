"""Transformers as GPT-2, Llama or Mixtral folders that `transformers` loads."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from lmlab.core.errors import LabError
from lmlab.core.files import Json, atomic_folder, refuse_existing, write_json
from lmlab.core.params import lookup
from lmlab.core.stored import Arrays, Stored
from lmlab.nets.layers import NORM_EPS
from lmlab.rope_scaling import Extension

# The values of `net` that each architecture can express.
COMMON: dict[str, list[Any]] = {
    "family": ["transformer"],
    "copying": [None],
    "bigrams": [0],
    "conv": [0, None],
    "softmaxes": [1],
    "within_documents": [False],
    "positions": ["learned", "rope"],
    "attention.latent": [None],
    "attention.qk_norm": [False],
}
GPT2: dict[str, list[Any]] = {
    "norm": ["layer"],
    "mlp.activation": ["gelu", "relu2"],
    "moe": [None],
}
LLAMA: dict[str, list[Any]] = {"norm": ["rms"], "mlp.activation": ["swiglu"]}
MIXTRAL: dict[str, list[Any]] = LLAMA | {
    "bias": [False],
    "moe.renormalise": [True],
    "moe.shared": [0],
    "moe.bias_step": [0],
}


def _require(net: Json, allowed: dict[str, list[Any]], architecture: str) -> None:
    for option, values in allowed.items():
        if (value := lookup(net, option)) not in values:
            shown = "" if isinstance(value, dict | list) else f": {value}"
            raise LabError(f"net.{option}{shown} has no equivalent in {architecture}")


def _gpt2(net: Json, ours: Arrays) -> tuple[Json, Arrays]:
    _require(net, GPT2 | {"attention.kv_heads": [None, net["attention"]["heads"]]}, "GPT-2")
    theirs = {"wte.weight": ours["tokens.weight"], "wpe.weight": ours["body.learned.weight"]}
    modules = {"ln_f": "norm"}
    for block in range(net["layers"]):
        for half, (kind, first) in enumerate([("attn", "c_attn"), ("mlp", "c_fc")]):
            sublayer = f"sublayers.{2 * block + half}"
            modules[f"h.{block}.ln_{half + 1}"] = f"{sublayer}.norm"
            modules[f"h.{block}.{kind}.{first}"] = f"{sublayer}.layer.input"
            modules[f"h.{block}.{kind}.c_proj"] = f"{sublayer}.layer.output"
    for name, module in modules.items():
        weight = ours[f"body.{module}.weight"]
        theirs[f"{name}.weight"] = weight.T  # GPT-2 stores its matrices the other way round
        theirs[f"{name}.bias"] = ours.get(f"body.{module}.bias", np.zeros(len(weight), np.float32))
    config = {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "n_layer": net["layers"],
        "n_embd": net["width"],
        "n_head": net["attention"]["heads"],
        "n_positions": net["context"],
        "n_inner": theirs["h.0.mlp.c_fc.bias"].size,
        "activation_function": net["mlp"]["activation"],
        "layer_norm_epsilon": NORM_EPS,
        "resid_pdrop": net["dropout"],
        "embd_pdrop": net["edge_dropout"],
        "attn_pdrop": net["attention"]["dropout"],
    }
    return config, {f"transformer.{name}": array for name, array in theirs.items()}


def _rope(net: Json, extension: Extension) -> Json:
    size, base = net["width"] // net["attention"]["heads"], net["rope_base"]
    scaling: Json = {"rope_type": extension.method, "factor": float(extension.factor)}
    if extension.method == "yarn":
        scaling["original_max_position_embeddings"] = net["context"]
        scaling |= {"beta_fast": extension.beta, "beta_slow": extension.alpha}
    return {
        "max_position_embeddings": net["context"] * extension.factor,
        "rope_theta": extension.base(size, base),
        "rope_scaling": scaling if extension.method in ("linear", "yarn") else None,
    }


def _llama(net: Json, ours: Arrays, extension: Extension) -> tuple[Json, Arrays]:
    """Mixtral is Llama with experts."""
    moe, width, heads = net["moe"], net["width"], net["attention"]["heads"]
    architecture, kv_heads = "Mixtral" if moe else "Llama", net["attention"]["kv_heads"] or heads
    _require(net, MIXTRAL if moe else LLAMA, architecture)
    theirs = {"embed_tokens.weight": ours["tokens.weight"]}

    def place(module: str, prefix: str, names: list[str], cuts: Any = None) -> None:
        """Cut one of our fused layers into theirs."""
        for part in ("weight", "bias"):
            if (array := ours.get(f"body.{module}.{part}")) is not None:
                pieces = zip(names, np.split(array, cuts or len(names)), strict=True)
                theirs.update({f"{prefix}{name}.{part}": piece for name, piece in pieces})

    place("norm", "", ["norm"])
    for block in range(net["layers"]):
        layer = f"layers.{block}."
        mixer, mlp = f"sublayers.{2 * block}", f"sublayers.{2 * block + 1}"
        cuts = [width, width + kv_heads * width // heads]
        place(f"{mixer}.norm", layer, ["input_layernorm"])
        place(f"{mixer}.layer.input", f"{layer}self_attn.", ["q_proj", "k_proj", "v_proj"], cuts)
        place(f"{mixer}.layer.output", f"{layer}self_attn.", ["o_proj"])
        place(f"{mlp}.norm", layer, ["post_attention_layernorm"])
        place(f"{mlp}.layer.input", f"{layer}mlp.", ["gate_proj", "up_proj"])
        place(f"{mlp}.layer.output", f"{layer}mlp.", ["down_proj"])
        if moe:
            theirs[f"{layer}block_sparse_moe.gate.weight"] = ours[f"body.{mlp}.layer.router.weight"]
        for expert in range(moe["experts"] if moe else 0):
            prefix = f"{layer}block_sparse_moe.experts.{expert}."
            place(f"{mlp}.layer.experts.{expert}.input", prefix, ["w1", "w3"])
            place(f"{mlp}.layer.experts.{expert}.output", prefix, ["w2"])
    down = "block_sparse_moe.experts.0.w2" if moe else "mlp.down_proj"
    config = {
        "architectures": [f"{architecture}ForCausalLM"],
        "model_type": architecture.lower(),
        "num_hidden_layers": net["layers"],
        "hidden_size": width,
        "head_dim": width // heads,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": theirs[f"layers.0.{down}.weight"].shape[1],
        "rms_norm_eps": NORM_EPS,
        "attention_dropout": net["attention"]["dropout"],
    }
    if moe:
        config |= {"num_local_experts": moe["experts"], "num_experts_per_tok": moe["top_k"]}
    else:
        config |= {"attention_bias": net["bias"], "mlp_bias": net["bias"]}
    return config | _rope(net, extension), {f"model.{name}": a for name, a in theirs.items()}


def write_huggingface(stored: Stored, folder: Path) -> None:
    net, ours, anywhere = stored.config["params"]["net"], stored.arrays, "GPT-2, Llama or Mixtral"
    _require(net, COMMON, anywhere)
    _require(net, {f"mixers.{i}": ["full"] for i in range(len(net["mixers"]))}, anywhere)
    extension = Extension(**stored.config.get("extension", {"factor": 1}))
    config, arrays = (
        _gpt2(net, ours) if net["positions"] == "learned" else _llama(net, ours, extension)
    )
    if not net["tie"]:
        arrays["lm_head.weight"] = ours["head.output.weight"]
    config |= {
        "vocab_size": len(ours["tokens.weight"]),
        "tie_word_embeddings": net["tie"],
        "bos_token_id": stored.config["primer"],
        "eos_token_id": None,
    }
    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
    }
    weights = save({name: np.ascontiguousarray(a) for name, a in arrays.items()}, {"format": "pt"})
    refuse_existing(folder)
    with atomic_folder(folder) as scratch:
        write_json(scratch / "config.json", config)
        write_json(scratch / "tokenizer.json", stored.tokenizer)
        write_json(scratch / "tokenizer_config.json", tokenizer)
        (scratch / "model.safetensors").write_bytes(weights)
