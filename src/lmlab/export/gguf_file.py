"""A Llama-shaped network as a GGUF file, the format of llama.cpp."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from lmlab.core.errors import LabError
from lmlab.core.files import atomic
from lmlab.core.params import Json, lookup
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import Arrays, SavedModel
from lmlab.export.carried import require
from lmlab.export.huggingface import translate
from lmlab.export.markers import Marked, mark
from lmlab.tokenizers.bpe import portable
from lmlab.tokenizers.chunks import GPT2_CHUNK
from lmlab.tokenizers.pretrained import eos_ids


def _chunk_rule(tokenizer: Json) -> str:
    """llama.cpp's name for the way that this tokenizer cuts a text."""
    rule = tokenizer.get("pre_tokenizer") or {}
    *earlier, last = rule.get("pretokenizers", [rule])
    if last.get("type") == "ByteLevel" and tokenizer["model"]["merges"]:
        cuts = last.get("use_regex", True)  # by GPT-2's own pattern
        patterns = [portable(lookup(step, "pattern.Regex") or "") for step in earlier]
        if patterns == ([] if cuts else [portable(GPT2_CHUNK)]):
            return "gpt-2"
        if cuts and earlier == [{"type": "Digits", "individual_digits": True}]:
            return "smollm"
    raise LabError(
        "llama.cpp cannot cut text as this tokenizer does; "
        "train on BPE with `chunks: gpt2`, as the llama recipe does"
    )


def _add_tokenizer(writer: gguf.GGUFWriter, marked: Marked, rule: str) -> None:
    kinds = [gguf.TokenType.NORMAL] * len(marked.names)
    for token in marked.tokenizer["added_tokens"]:
        if token["special"]:
            kinds[token["id"]] = gguf.TokenType.CONTROL
        elif token["id"] != marked.bos:
            kinds[token["id"]] = gguf.TokenType.USER_DEFINED
    merges = marked.tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(rule)
    writer.add_token_list(marked.names)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(marked.bos)
    writer.add_add_bos_token(marked.adds_bos)
    # llama.cpp stops at any of these three.
    roles = [writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id]
    for add, end in zip(roles, eos_ids(marked.generation), strict=False):
        add(end)
    if template := marked.settings.get("chat_template"):
        writer.add_chat_template(template)


def _add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["head_dim"])
    writer.add_rope_freq_base(config["rope_theta"])
    if scaling := config["rope_scaling"]:
        writer.add_rope_scaling_type(gguf.RopeScalingType(scaling["rope_type"]))
        writer.add_rope_scaling_factor(scaling["factor"])
        if scaling["rope_type"] == "yarn":
            if (scaling["beta_slow"], scaling["beta_fast"]) != (1, 32):
                raise LabError("llama.cpp reads no ramp for YaRN from a file; leave beta at 32")
            writer.add_rope_scaling_orig_ctx_len(scaling["original_max_position_embeddings"])


def _interleaved(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Our RoPE pairs row j of a head with row j + size / 2, and llama.cpp's pairs neighbours."""
    halves = rows.reshape(-1, 2, head_size // 2, *rows.shape[1:])
    return halves.swapaxes(1, 2).reshape(rows.shape)


def _add_weights(writer: gguf.GGUFWriter, config: Json, arrays: Arrays) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, array in arrays.items():
        layer, _, part = name.rpartition(".")
        if layer.endswith(("q_proj", "k_proj")):
            array = _interleaved(array, config["head_dim"])
        writer.add_tensor(f"{names[layer]}.{part}", np.ascontiguousarray(array))


def write_gguf(saved: SavedModel, model: LanguageModel, path: Path) -> None:
    try:
        config, arrays = translate(saved, model)
        require(saved.config["params"]["net"], {"positions": ["rope"], "moe": [None]}, "Llama")
    except LabError as error:
        raise LabError(f"GGUF needs Llama's shape, as the llama recipe has, but {error}") from None
    rule = _chunk_rule(saved.tokenizer)
    writer = gguf.GGUFWriter(None, "llama")
    writer.add_name(path.stem)
    _add_shape(writer, config)
    _add_tokenizer(writer, mark(saved), rule)
    _add_weights(writer, config, arrays)
    with atomic(path) as scratch:
        writer.write_header_to_file(scratch)
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
