"""What a checkpoint says beside its weights: how a text starts and ends, and how to generate."""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import MAX_JSON_BYTES, read_json, regular
from lmlab.core.params import Json, lookup, parse
from lmlab.core.protocol import WRITTEN_END
from lmlab.models.pretrained import hub
from lmlab.models.pretrained.architectures import HubConfig
from lmlab.tokenizers.pretrained import Inherited, leading_token

SETTINGS, NAMES = "tokenizer_config.json", "special_tokens_map.json"
GENERATION = "generation_config.json"
TEMPLATE, MORE_TEMPLATES = "chat_template.jinja", "additional_chat_templates/*.jinja"
FILES = [SETTINGS, NAMES, GENERATION, TEMPLATE, MORE_TEMPLATES]

# What config.json says of generation, in a checkpoint from before generation_config.json.
OLD_GENERATION = {
    *("do_sample", "temperature", "top_k", "top_p", "num_beams", "max_length", "min_length"),
    *("repetition_penalty", "no_repeat_ngram_size"),
}


def _optional(file: Path) -> Json:
    return parse(Json, read_json(file), file.name) if file.is_file() else {}


def _template(file: Path) -> str:
    try:
        return regular(file, MAX_JSON_BYTES).read_text("utf-8")
    except UnicodeDecodeError:
        raise LabError(f"{file.name} is damaged: it is not UTF-8") from None


def _tokenizer_config(folder: Path) -> Json:
    """With all that `transformers` would take from the files beside it."""
    settings = _optional(folder / SETTINGS)
    settings.pop("auto_map", None)  # its code does not come along
    if "added_tokens_decoder" not in settings:  # which took the place of the older file
        for role, token in _optional(folder / NAMES).items():
            settings[role] = lookup(token, "content") or token
    files = {"default": folder / TEMPLATE} if (folder / TEMPLATE).is_file() else {}
    files |= {file.stem: file for file in sorted(folder.glob(MORE_TEMPLATES))}
    if list(files) == ["default"]:
        settings["chat_template"] = _template(files["default"])
    elif files:
        settings["chat_template"] = [{"name": n, "template": _template(files[n])} for n in files]
    return settings


def read_inherited(folder: Path, config: HubConfig, tokenizer: Json) -> Inherited:
    """`tokenizer` is the checkpoint's own tokenizer.json."""
    ids = config.model_dump(include={"bos_token_id", "eos_token_id", "pad_token_id"})
    old = {k: v for k, v in _optional(folder / hub.CONFIG).items() if k in OLD_GENERATION}
    generation = _optional(folder / GENERATION) or old | ids
    parse(int | list[int] | None, generation.get("eos_token_id"), f"{GENERATION}: eos_token_id")
    steps = ("added_tokens", "normalizer", "pre_tokenizer", "post_processor")
    return {
        "tokenizer": {step: tokenizer.get(step) for step in steps},
        "adds_bos": leading_token(tokenizer) is not None,
        "tokenizer_config": _tokenizer_config(folder),
        "ids": ids,
        "generation": generation,
    }


def text_ends(config: HubConfig, tokenizer: Json, inherited: Inherited) -> tuple[int, int | None]:
    """The tokens before and after a plain text.

    A chat model's BOS and EOS may be the markers that its template puts around each turn. Plain
    texts were then parted by the token that its base model had for that.
    """
    template = str(inherited["tokenizer_config"].get("chat_template"))
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens") or []}
    of_turns = {token for name, token in added.items() if name in template}
    bos, eos = config.bos_token_id, config.eos
    if eos in of_turns:
        eos = added.get(WRITTEN_END, eos)
    if (leading := leading_token(tokenizer)) is not None:
        bos = leading
    elif bos is None or bos in of_turns:
        bos = eos
    if bos is None or bos >= config.vocab_size:
        raise LabError("a text starts with bos_token_id, which must be in the vocabulary")
    return bos, eos
