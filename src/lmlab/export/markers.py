"""A model's tokenizer with the BOS, EOS and padding tokens that other programs expect.

The model gets no new token, as that would change its probabilities. BOS is its primer, and EOS is
the token that parts documents.
"""

from copy import deepcopy
from dataclasses import dataclass

from lmlab.core.params import Json
from lmlab.core.protocol import WRITTEN_END, eos_token
from lmlab.core.saved import SavedModel
from lmlab.tokenizers.registry import tokenizer_of
from lmlab.tokenizers.words import WordTokenizer


@dataclass(frozen=True)
class Marked:
    tokenizer: Json  # for tokenizer.json
    names: list[str]  # of the tokens, by id
    bos: int
    eos: int | None  # characters or words from a single document have none

    @property
    def pad(self) -> int:
        return self.bos if self.eos is None else self.eos

    def ids(self) -> Json:
        """For config.json."""
        return {"bos_token_id": self.bos, "eos_token_id": self.eos, "pad_token_id": self.pad}

    def settings(self) -> Json:
        """For tokenizer_config.json."""
        return {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": self.names[self.bos],
            "eos_token": WRITTEN_END if self.eos is None else self.names[self.eos],
            "pad_token": self.names[self.pad],
            "padding_side": "left",  # so that every row's next token comes last
            "model_input_names": ["input_ids", "attention_mask"],  # GPT-2 would embed token types
            "clean_up_tokenization_spaces": False,
            "added_tokens_decoder": {},  # or else transformers 4 makes the newline special
        }


def _added(token: int, name: str, special: bool, single_word: bool = False) -> Json:
    flags = dict.fromkeys(["lstrip", "rstrip", "normalized"], False)
    return {"id": token, "content": name, "special": special, "single_word": single_word} | flags


def _leading(token: int, name: str) -> Json:
    """A post-processor that puts this token before each text."""
    lead = {"SpecialToken": {"id": name, "type_id": 0}}
    first, second = ({"Sequence": {"id": text, "type_id": 0}} for text in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [lead, first],
        "pair": [lead, first, lead, second],
        "special_tokens": {name: {"id": name, "ids": [token], "tokens": [name]}},
    }


def mark(saved: SavedModel) -> Marked:
    ours = tokenizer_of(saved)
    tokenizer = deepcopy(ours.to_json())  # written afresh, as an old file may not load everywhere
    vocab, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    names = {token: name for name, token in vocab.items()}
    listed = {token["id"]: token["content"] for token in added}  # a pretrained model has its own
    bos, eos = saved.config["primer"], eos_token(ours)

    if eos is not None and eos not in listed:
        vocab[WRITTEN_END], listed[eos] = vocab.pop(names[eos]), WRITTEN_END
        added.append(_added(eos, WRITTEN_END, special=True))
    if bos not in listed:
        # A newline. Unless it is listed as plain text, decoding would skip each as special.
        # BPE names it Ċ, which must stay a letter inside a word.
        added.append(_added(bos, names[bos], special=False, single_word=names[bos].isalpha()))
    if isinstance(ours, WordTokenizer):
        space = {"type": "Replace", "pattern": {"Regex": r"\A(?=[^\n])"}, "content": " "}
        tokenizer["decoder"] = {"type": "Sequence", "decoders": [space, {"type": "Fuse"}]}
    names |= listed
    tokenizer["post_processor"] = _leading(bos, names[bos])
    return Marked(tokenizer, [names[token] for token in range(len(ours.pieces))], bos, eos)
