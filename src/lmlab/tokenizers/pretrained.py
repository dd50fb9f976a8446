"""A pretrained model's tokenizer, run by the `tokenizers` library.

Bits per character are exact only if the tokens spell the text, byte for byte. So `lossless` takes
out the steps that change a text, and `encode` checks the spelling of what it returns.
"""

import json
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any, Self, TypedDict

import numpy as np
import regex

from lmlab.core.errors import LabError
from lmlab.core.params import Json, lookup
from lmlab.core.protocol import END_OF_TEXT, WRITTEN_END, Tokenizer, Tokens
from lmlab.tokenizers.bpe import BYTE_NAMES
from lmlab.tokenizers.characters import CUT

END_IDS = "post_processor.special_tokens.end_of_text.ids"  # where `lossless` notes the EOS token
SPACE = "▁"  # as SentencePiece writes it
_BYTES = {name: byte for byte, name in enumerate(BYTE_NAMES)}
_LAST_WORD_END = regex.compile(r"(?r)(?<=[\p{L}\p{N}])[ \n]")  # no token reaches across one


class Inherited(TypedDict):
    """What a checkpoint came with. A model that is fine-tuned from it keeps this."""

    tokenizer: Json  # the parts of tokenizer.json that `lossless` changes, as they were
    adds_bos: bool
    tokenizer_config: Json  # with the chat template
    ids: Json  # of the special tokens, in config.json
    generation: Json  # generation_config.json


def eos_ids(settings: Json) -> list[int]:
    """`transformers` takes none, one or a list."""
    ids = settings.get("eos_token_id")
    return [ids] if isinstance(ids, int) else ids or []


def extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise LabError(
            f"pretrained models need {module}; install lmlab with its `pretrained` extra, "
            'or run `pip install huggingface_hub "tokenizers<1"`'
        ) from None


def _steps(part: Json | None) -> list[Json]:
    """Of a normalizer, a decoder or the like, which may be a sequence of such."""
    if not part:
        return []
    lists = ("normalizers", "pretokenizers", "processors", "decoders")
    inner = next((part[key] for key in lists if key in part), None)
    return [step for each in inner for step in _steps(each)] if inner else [part]


def parsed(stored: Json) -> Any:
    library = extra("tokenizers")
    if not library.__version__.startswith("0."):
        raise LabError('pretrained models need tokenizers 0.x; run `pip install "tokenizers<1"`')
    if stored.get("version") == "2.0":
        raise LabError(
            "tokenizer.json is in the newer format of tokenizers 1.0, which lmlab cannot read; "
            "replace it with one that tokenizers 0.x saved, such as the original model's"
        )
    try:
        return library.Tokenizer.from_str(json.dumps(stored))
    except Exception as error:  # the library has no class of its own
        raise LabError(f"tokenizer.json is damaged: {error}") from None


def _ids(library: Any, text: str) -> list[int]:
    try:
        return library.encode(text, add_special_tokens=False).ids
    except Exception as error:  # the library has no class of its own
        raise LabError(f"the tokenizer cannot read this text: {error}") from None


def leading_token(contents: Json) -> int | None:
    """The token that this tokenizer.json puts before a text, if any."""
    for step in _steps(contents.get("post_processor")):
        if name := lookup(step, "single.0.SpecialToken.id"):
            return lookup(step["special_tokens"].get(name), "ids.0")
    return None


def lossless(contents: Json, vocab_size: int, eos: int | None) -> Json:
    """A checkpoint's tokenizer.json, less whatever adds to a text, alters it or cuts it short."""
    tokenizer = parsed(contents)
    if (count := tokenizer.get_vocab_size()) > vocab_size:
        raise LabError(f"tokenizer.json has {count:,} tokens, but vocab_size is {vocab_size:,}")
    # Embeddings are often padded to a round number of rows.
    tokenizer.add_special_tokens([f"<|unused-{index}|>" for index in range(count, vocab_size)])
    stored = json.loads(tokenizer.to_str())
    if (kind := stored["model"]["type"]) != "BPE" and stored["pre_tokenizer"] != CUT:
        raise LabError(f"a {kind} tokenizer cannot be loaded; only BPE and characters can")

    stored["model"]["dropout"] = stored["truncation"] = stored["padding"] = None
    spaces = [step for step in _steps(stored["normalizer"]) if step.get("content") == SPACE]
    stored["normalizer"] = spaces[0] if spaces else None
    for step in _steps(stored["pre_tokenizer"]):
        step |= {"add_prefix_space": False} if step["type"] == "ByteLevel" else {}
        step |= {"prepend_scheme": "never"} if step["type"] == "Metaspace" else {}
    for token in stored["added_tokens"]:
        token["lstrip"] = token["rstrip"] = False

    ends = [token for token in stored["added_tokens"] if token["special"] and token["id"] == eos]
    end = {"ids": [token["id"] for token in ends], "tokens": [token["content"] for token in ends]}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    stored["post_processor"] = {
        "type": "TemplateProcessing",  # one that adds nothing
        "single": [first],
        "pair": [first, second],
        "special_tokens": {"end_of_text": {"id": "end_of_text", **end}},
    }
    return stored


def original(stored: Json, inherited: Json) -> Json:
    """The inverse of `lossless`, but that the unused rows keep their names."""
    theirs = inherited.get("tokenizer", {})
    added = [*stored["added_tokens"], *(theirs.get("added_tokens") or [])]
    by_id = {token["id"]: token for token in added}
    return stored | theirs | {"added_tokens": [by_id[token] for token in sorted(by_id)]}


def _spelling(name: str, kinds: set[str], spaces: bool) -> bytes:
    if "ByteLevel" in kinds and _BYTES.keys() >= set(name):
        return bytes(_BYTES[character] for character in name)
    if "ByteFallback" in kinds and regex.fullmatch(r"<0x[0-9A-F]{2}>", name):
        return bytes.fromhex(name[3:5])
    return (name.replace(SPACE, " ") if spaces else name).encode()


class PretrainedTokenizer(Tokenizer):
    """The name of a special token in a corpus is plain text. The EOS token parts documents."""

    kind = "pretrained"

    def __init__(self, stored: Json) -> None:
        self._stored, self._library = stored, parsed(stored)
        self._library.encode_special_tokens = True
        steps = [s for p in ("normalizer", "pre_tokenizer", "decoder") for s in _steps(stored[p])]
        kinds = {step["type"] for step in steps}
        spaces = any(SPACE in (step.get("content"), step.get("replacement")) for step in steps)
        names = map(self._library.id_to_token, range(self._library.get_vocab_size()))
        self.pieces = [_spelling(name, kinds, spaces) for name in names]
        for token in stored["added_tokens"]:  # these are written as they are
            self.pieces[token["id"]] = token["content"].encode()

        self._apart: dict[str, list[int]] = {}  # characters that the library must not see
        if spaces and "ByteFallback" in kinds:  # or it would be read as a space
            self._apart[SPACE] = [self.pieces.index(bytes([byte])) for byte in SPACE.encode()]
        for eos in lookup(stored, END_IDS):
            end = END_OF_TEXT.encode()
            self.pieces = [piece.replace(end, "\ufffd".encode()) for piece in self.pieces]
            self.pieces[eos], self._apart[END_OF_TEXT] = end, [eos]

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        held = ""
        for block in blocks:
            if word_end := _LAST_WORD_END.search(block):
                yield self._tokens(held + block[: word_end.start()])
                held = block[word_end.start() :]
            else:
                held += block
        yield self._tokens(held)

    def has_marker(self, prompt: str) -> bool:
        """Whether it names a special token, other than the one that any of our prompts may."""
        names = {token["content"] for token in self._stored["added_tokens"] if token["special"]}
        return any(name in prompt for name in names - {WRITTEN_END})

    def encode_marked(self, prompt: str, inherited: Json) -> list[int]:
        """As the checkpoint's own tokenizer does, less the tokens that it puts around a text."""
        return _ids(parsed(original(self._stored, inherited)), prompt)

    def _tokens(self, text: str) -> Tokens:
        tokens: list[int] = []
        for part in regex.split(f"([{''.join(self._apart)}])", text) if self._apart else [text]:
            tokens += self._apart.get(part) or self._spelled(part)
        return np.array(tokens, np.int64)

    def _spelled(self, text: str) -> list[int]:
        tokens = _ids(self._library, text)
        spelled = b"".join(self.pieces[token] for token in tokens)
        if spelled != text.encode():  # it drops a byte that it has no token for
            got = spelled.decode(errors="replace")
            at = next((n for n, c in enumerate(text) if got[n : n + 1] != c), len(text) - 1)
            raise LabError(
                f"the tokenizer cannot spell {text[at]!r} (U+{ord(text[at]):04X}), met after "
                f"{text[max(at - 20, 0) : at]!r}, so the model gives the text no probability"
            )
        return tokens

    def to_json(self) -> Json:
        return self._stored

    @classmethod
    def from_json(cls, contents: Json) -> Self:
        return cls(contents)
