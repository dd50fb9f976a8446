"""Transformers as GPT-2, Llama or Mixtral folders that `transformers` loads."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from lmlab.core.errors import LabError
from lmlab.core.files import Json, atomic_folder, refuse_existing, write_json
from lmlab.core.stored import Arrays, Stored
from lmlab.export.carried import GPT2, LLAMA, MIXTRAL, require, require_common
from lmlab.nets.layers import NORM_EPS
from lmlab.rope_scaling import Extension


def _gpt2(net: Json, ours: Arrays) -> tuple[Json, Arrays]:
    require(net, GPT2 | {"attention.kv_heads": [None, net["attention"]["heads"]]}, "GPT-2")
    theirs = {
        "wte.weight": ours.pop("tokens.weight"),
        "wpe.weight": ours.pop("body.learned.weight"),
    }
    modules = {"ln_f": "norm"}
    for block in range(net["layers"]):
        for half, (kind, first) in enumerate([("attn", "c_attn"), ("mlp", "c_fc")]):
            sublayer = f"sublayers.{2 * block + half}"
            modules[f"h.{block}.ln_{half + 1}"] = f"{sublayer}.norm"
            modules[f"h.{block}.{kind}.{first}"] = f"{sublayer}.layer.input"
            modules[f"h.{block}.{kind}.c_proj"] = f"{sublayer}.layer.output"
    for name, module in modules.items():
        weight = ours.pop(f"body.{module}.weight")
        theirs[f"{name}.weight"] = weight.T  # GPT-2 stores its matrices the other way round
        theirs[f"{name}.bias"] = ours.pop(f"body.{module}.bias", np.zeros(len(weight), np.float32))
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
    require(net, MIXTRAL if moe else LLAMA, architecture)
    theirs = {"embed_tokens.weight": ours.pop("tokens.weight")}

    def place(module: str, prefix: str, names: list[str], cuts: Any = None) -> None:
        """Cut one of our fused layers into theirs."""
        for part in ("weight", "bias"):
            if (array := ours.pop(f"body.{module}.{part}", None)) is not None:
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
            place(f"{mlp}.layer.router", f"{layer}block_sparse_moe.", ["gate"])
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
    net = stored.config["params"]["net"]
    require_common(net)
    # Each array is taken out as it finds its place. A router's bias is zero without a bias step.
    ours = {name: a for name, a in stored.arrays.items() if not name.endswith("router.bias")}
    extension = Extension(**stored.config.get("extension", {"factor": 1}))
    config, arrays = (
        _gpt2(net, ours) if net["positions"] == "learned" else _llama(net, ours, extension)
    )
    if not net["tie"]:
        arrays["lm_head.weight"] = ours.pop("head.output.weight")
    if ours:
        raise LabError(f"{min(ours)} has no place in {config['architectures'][0]}")
    config |= {
        "vocab_size": len(stored.arrays["tokens.weight"]),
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
