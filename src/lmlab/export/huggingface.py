"""Folders that `transformers` loads, as GPT-2, Llama or Mixtral where one of those fits."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save

from lmlab.core.files import atomic_folder, refuse_existing, write_json, write_text
from lmlab.core.params import Json, parse
from lmlab.core.probe import make_probe, mismatch
from lmlab.core.protocol import LanguageModel, eos_token
from lmlab.core.saved import Arrays, SavedModel
from lmlab.export import adapted
from lmlab.export.carried import (
    ANYWHERE,
    GPT2,
    LLAMA,
    MIXTRAL,
    NoEquivalent,
    require,
    require_common,
)
from lmlab.export.markers import mark
from lmlab.export.names import ACTIVATIONS, to_theirs
from lmlab.export.reference import Reference
from lmlab.nets.rope_scaling import Extension, extension_of
from lmlab.nets.transformer.model import TransformerConfig


def _gpt2(net: TransformerConfig) -> Json:
    same_heads = {"attention.kv_heads": [None, net.attention.heads]}
    require(net.model_dump(), GPT2 | same_heads, "GPT-2")
    return {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "n_layer": net.layers,
        "n_embd": net.width,
        "n_head": net.attention.heads,
        "n_positions": net.context,
        "activation_function": ACTIVATIONS[net.mlp.activation],
        "layer_norm_epsilon": net.norm_eps,
        "resid_pdrop": net.dropout,
        "embd_pdrop": net.edge_dropout,
        "attn_pdrop": net.attention.dropout,
    }


def _rope(net: TransformerConfig, extension: Extension) -> Json:
    if extension.method == "window":
        raise NoEquivalent(f"a window extension has no equivalent in {ANYWHERE}")
    scaling: Json = {"rope_type": extension.method, "factor": float(extension.factor)}
    if extension.method == "yarn":
        scaling["original_max_position_embeddings"] = net.context
        scaling |= {"beta_fast": extension.beta, "beta_slow": extension.alpha}
    return {
        "max_position_embeddings": net.context * extension.factor,
        "rope_theta": extension.base(net.width // net.attention.heads, net.rope_base),
        "rope_scaling": scaling if extension.method in ("linear", "yarn") else None,
    }


def _llama(net: TransformerConfig, extension: Extension) -> Json:
    """Mixtral is Llama with experts."""
    moe, heads = net.moe, net.attention.heads
    architecture = "Mixtral" if moe else "Llama"
    require(net.model_dump(), MIXTRAL if moe else LLAMA, architecture)
    config: Json = {
        "architectures": [f"{architecture}ForCausalLM"],
        "model_type": architecture.lower(),
        "num_hidden_layers": net.layers,
        "hidden_size": net.width,
        "head_dim": net.width // heads,
        "num_attention_heads": heads,
        "num_key_value_heads": net.attention.kv_heads or heads,
        "rms_norm_eps": net.norm_eps,
        "attention_dropout": net.attention.dropout,
    }
    if moe:
        config |= {"num_local_experts": moe.experts, "num_experts_per_tok": moe.top_k}
    else:
        config |= {"attention_bias": net.bias, "mlp_bias": net.bias}
    return config | _rope(net, extension)


def _zero_biases(ours: Arrays) -> Arrays:
    """GPT-2 cannot do without them."""
    layers = [name for name in ours if name.startswith(("body.norm", "body.sublayers"))]
    return {n.replace("weight", "bias"): np.zeros(len(ours[n]), np.float32) for n in layers}


def translate(saved: SavedModel, model: LanguageModel) -> tuple[Json, Arrays]:
    """The config and the weights, under the names that `transformers` has for them."""
    if saved.config["kind"] != "network":
        raise NoEquivalent("the model is not a network")
    require_common(saved.config["params"]["net"])
    net = parse(TransformerConfig, saved.config["params"]["net"], "net")
    # A router's bias is zero without a bias step.
    ours = {name: a for name, a in saved.arrays.items() if not name.endswith("router.bias")}
    hidden = ours[f"body.sublayers.1.layer.{'experts.0.' if net.moe else ''}output.weight"].shape[1]
    if net.positions == "learned":
        config, ours = _gpt2(net) | {"n_inner": hidden}, _zero_biases(ours) | ours
    else:
        config = _llama(net, extension_of(saved.config)) | {"intermediate_size": hidden}
    config |= {"vocab_size": len(ours["tokens.weight"]), "tie_word_embeddings": net.tie}
    arrays = to_theirs(net, ours)
    if ours:
        raise NoEquivalent(f"{min(ours)} has no place in {config['architectures'][0]}")
    if saved.config["origin"] != "pretrained":  # whose weights are theirs, whatever we compute
        extension, size = extension_of(saved.config), net.width // net.attention.heads
        frequencies = extension.frequencies(size, net.rope_base, net.context)
        probe = saved.config.get("probe")
        probe = probe or make_probe(model.predict, config["vocab_size"], net.context)
        if mismatch(probe, Reference(config, arrays, frequencies, extension.gain)):
            raise NoEquivalent(f"this source computes something else than {config['model_type']}")
    return config, arrays


def _rarest(model: LanguageModel) -> int:
    """The token that the model expects least, after each of its first tokens alone."""
    contexts = np.arange(len(model.tokenizer.pieces))[:256, None]
    log_p = model.predict(contexts)[:, 0].mean(0)
    for token in {model.primer, eos_token(model.tokenizer)} - {None}:
        log_p[token] = 0
    return int(log_p.argmin())


def write_huggingface(saved: SavedModel, model: LanguageModel, folder: Path) -> None:
    """As a standard class if one fits, or else for our adapter."""
    refuse_existing(folder)
    try:
        config, arrays = translate(saved, model)
        marked = mark(saved, _rarest(model))
    except NoEquivalent:
        config, arrays = adapted.adapt(saved, model)
        marked = mark(saved)  # the adapter does not read padding
    if "extension" in saved.config:
        marked.settings["model_max_length"] = model.context
    generation = marked.generation | {key: config[key] for key in config.keys() & {"use_cache"}}
    weights = save({name: np.asarray(a, order="C") for name, a in arrays.items()}, {"format": "pt"})
    with atomic_folder(folder) as scratch:
        write_json(scratch / "config.json", config | marked.ids)
        write_json(scratch / "generation_config.json", generation)
        write_json(scratch / "tokenizer.json", marked.tokenizer)
        write_json(scratch / "tokenizer_config.json", marked.settings)
        (scratch / "model.safetensors").write_bytes(weights)
        if "auto_map" in config:
            write_text(scratch / f"{adapted.MODULE}.py", adapted.CODE)
