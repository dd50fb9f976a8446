"""A model's tokenizer with the BOS, EOS and padding tokens that other programs expect.

The model gets no new token, as that would change its probabilities. BOS is its primer, and EOS is
the token that parts documents. Trainers give no loss to the padding token wherever it stands, so
that must be one that texts do not have. A pretrained model keeps all that it came with.
"""

from copy import deepcopy
from dataclasses import dataclass

from lmlab.core.params import Json, lookup
from lmlab.core.protocol import WRITTEN_END, Tokenizer, eos_token
from lmlab.core.saved import SavedModel
from lmlab.tokenizers.pretrained import eos_ids, original
from lmlab.tokenizers.registry import tokenizer_of
from lmlab.tokenizers.words import UNKNOWN, WordTokenizer

PAD = "<|pad|>"
NEWLINE = "Ċ"  # as byte-level BPE names it
NEVER_IN_UTF8 = b"\xff"


@dataclass(frozen=True)
class Marked:
    tokenizer: Json  # for tokenizer.json
    settings: Json  # for tokenizer_config.json
    ids: Json  # for config.json
    generation: Json  # for generation_config.json
    names: list[str]  # of the model's tokens, by id
    bos: int
    adds_bos: bool


def _list(tokenizer: Json, token: int, name: str, **flags: bool) -> None:
    """As an added token, which `transformers` wants each marker to be."""
    if all(each["id"] != token for each in tokenizer["added_tokens"]):
        off = dict.fromkeys(["special", "single_word", "lstrip", "rstrip", "normalized"], False)
        tokenizer["added_tokens"].append({"id": token, "content": name} | off | flags)


def _make_special(tokenizer: Json, names: list[str], token: int, name: str) -> None:
    if all(each["id"] != token for each in tokenizer["added_tokens"]):
        vocab = tokenizer["model"]["vocab"]
        vocab[name], names[token] = vocab.pop(names[token]), name
        _list(tokenizer, token, name, special=True)


def _hide_newline(tokenizer: Json) -> None:
    """An added token is found by its name, and that of the newline is also a letter of Maltese.

    A name is normalised as if it were a whole text, so it can change where no longer text does.
    """
    alias, whole = "<|newline|>", rf"\A{NEWLINE}\z"
    tokenizer["normalizer"] = {"type": "Replace", "pattern": {"Regex": whole}, "content": alias}
    back = {"type": "Replace", "pattern": {"String": alias}, "content": NEWLINE}
    tokenizer["decoder"] = {"type": "Sequence", "decoders": [back, tokenizer["decoder"]]}


def _lead_with(tokenizer: Json, token: int, name: str) -> None:
    """Put this token before each text. A newline stays ordinary, or decoding would skip each."""
    if name == NEWLINE:
        _hide_newline(tokenizer)
    _list(tokenizer, token, name, normalized=name == NEWLINE)
    lead = {"SpecialToken": {"id": name, "type_id": 0}}
    first, second = ({"Sequence": {"id": text, "type_id": 0}} for text in "AB")
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [lead, first],
        "pair": [lead, first, lead, second],
        "special_tokens": {name: {"id": name, "ids": [token], "tokens": [name]}},
    }


def _spare(ours: Tokenizer, tokenizer: Json, names: list[str], in_use: str) -> int | None:
    """A token that no text has, made special. `in_use` names the special tokens with a role."""
    if [piece for piece in ours.pieces if NEVER_IN_UTF8 in piece] == [NEVER_IN_UTF8]:
        _make_special(tokenizer, names, token := ours.pieces.index(NEVER_IN_UTF8), PAD)
        return token
    special = [token for token in tokenizer["added_tokens"] if token["special"]]
    return max((token["id"] for token in special if token["content"] not in in_use), default=None)


def _padding(
    ours: Tokenizer, tokenizer: Json, names: list[str], in_use: str, rarest: int | None
) -> int | None:
    if (spare := _spare(ours, tokenizer, names, in_use)) is not None or rarest is None:
        return spare
    if isinstance(ours, WordTokenizer):  # a word's name would be found inside longer words
        rarest = names.index(UNKNOWN)
    elif "merges" in tokenizer["model"]:  # and so would that of any BPE token
        return eos_token(ours)
    _list(tokenizer, rarest, names[rarest])
    return rarest


def _generation(saved: SavedModel, bos: int, eos: int | None, pad: int | None) -> Json:
    if not (theirs := lookup(saved.config, "inherited.generation")):
        filler = next(token for token in (eos, pad, bos) if token is not None)  # of ended rows
        return {"bos_token_id": bos, "eos_token_id": eos, "pad_token_id": filler}
    ends = eos_ids(theirs)
    if saved.config["origin"] == "fine-tuned" and eos is not None and eos not in ends:
        return theirs | {"eos_token_id": [*ends, eos]}  # it has learned to end a document so
    return theirs


def mark(saved: SavedModel, rarest: int | None = None) -> Marked:
    """If the model must read its padding and has no token to spare, it is padded with `rarest`."""
    ours, inherited = tokenizer_of(saved), saved.config.get("inherited", {})
    # Written afresh, as an old file may not load everywhere.
    tokenizer = deepcopy(original(ours.to_json(), inherited))
    by_id = {token: name for name, token in tokenizer["model"]["vocab"].items()}
    by_id |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    names = [by_id[token] for token in range(len(ours.pieces))]
    bos, eos = saved.config["primer"], eos_token(ours)

    if eos is not None:
        _make_special(tokenizer, names, eos, WRITTEN_END)
    if not inherited:
        _lead_with(tokenizer, bos, names[bos])
    if isinstance(ours, WordTokenizer):
        space = {"type": "Replace", "pattern": {"Regex": r"\A(?=[^\n])"}, "content": " "}
        tokenizer["decoder"] = {"type": "Sequence", "decoders": [space, {"type": "Fuse"}]}
    settings: Json = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": names[bos],
        "eos_token": WRITTEN_END if eos is None else names[eos],
        "padding_side": "left",  # so that every row's next token comes last
        "model_input_names": ["input_ids", "attention_mask"],  # GPT-2 would embed token types
        "clean_up_tokenization_spaces": False,
        "added_tokens_decoder": {},  # or else transformers 4 makes the newline special
    } | inherited.get("tokenizer_config", {})
    ids = {"bos_token_id": bos, "eos_token_id": eos} | inherited.get("ids", {})
    if not settings.get("pad_token"):
        in_use = str([settings.get(key) for key in ("bos_token", "eos_token", "chat_template")])
        pad = _padding(ours, tokenizer, names, in_use, rarest)
        settings["pad_token"], ids["pad_token_id"] = PAD if pad is None else names[pad], pad
    generation = _generation(saved, bos, eos, ids["pad_token_id"])
    return Marked(tokenizer, settings, ids, generation, names, bos, inherited.get("adds_bos", True))
