"""A trained model, as users handle it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
lazy from pandas import DataFrame

from lmlab.core.errors import LabError
from lmlab.core.params import Runtime, lookup, parse
from lmlab.core.saved import SavedModel
from lmlab.corpus.read import rereadable
from lmlab.corpus.settings import ReadOptions, StoredOptions
from lmlab.export.arpa import arpa_words
from lmlab.export.formats import export
from lmlab.models import frames
from lmlab.models.loading import build, for_sampling
from lmlab.ngram.model import NgramModel
from lmlab.report.page import spelling
from lmlab.rows.files import Outputs, score_file, score_string
from lmlab.rows.lists import score_list
from lmlab.rows.pairs import Pairs, score_pairs
from lmlab.rows.texts import Reading
from lmlab.sampling.filters import Sampler
from lmlab.sampling.prompts import prompt_tokens
from lmlab.sampling.writing import write
from lmlab.scoring.tables import Columns, Score, join
from lmlab.scoring.texts import ScoredText
from lmlab.tokenizers.tokens import decode, encode
lazy from lmlab.models.inside import Inside
lazy from lmlab.models.network import NetworkModel

type File = str | Path


def _count(count: int | None) -> int | None:
    return parse(PositiveInt | None, count, "count")


def _file(file: File) -> Path:
    if Path(file).is_dir():
        raise LabError(f"{file} is a folder; give one file, or join its files into one")
    return Path(file)


class Model:
    """`raw` follows `lmlab.core.protocol.LanguageModel`; `config` is the folder's config.json."""

    def __init__(self, saved: SavedModel, runtime: Runtime, name: str, **network: Any) -> None:
        self.saved, self.config, self.name = saved, saved.config, name
        self.raw = build(saved, runtime, **network)

    @property
    def vocab_size(self) -> int:
        return len(self.raw.tokenizer.pieces)

    def encode(self, text: str) -> list[int]:
        return encode(self.raw.tokenizer, text).tolist()

    def decode(self, tokens: Iterable[int]) -> str:
        return decode(self.raw.tokenizer, tokens)

    def pieces(self, text: str) -> list[str]:
        """The tokens of a text, spelled out."""
        return [spelling(self.raw.tokenizer.pieces[token]) for token in self.encode(text)]

    def stream(
        self,
        prompt: str = "",
        max_tokens: int = 500,
        *,
        seed: int = 0,
        cache: bool = True,
        stop: str | Sequence[str] = (),
        **sampler: Any,
    ) -> Iterator[str]:
        """What follows `prompt`, as it is written, up to any `stop`.

        See `Sampler` for the rest. With none of its settings, `DEFAULT_SAMPLER` holds.
        """
        how = parse(Sampler, sampler, "")
        count = parse(NonNegativeInt, max_tokens, "max_tokens")
        seed = parse(NonNegativeInt, seed, "seed")
        stops = [stop] if isinstance(stop, str) else list(stop)
        if not all(parse(list[str], stops, "stop")):
            raise LabError("stop must not be empty")
        model = for_sampling(self.raw, seed)
        return write(model, prompt, count, how, seed, cache, stops, self.config.get("inherited"))

    def sample(self, prompt: str = "", max_tokens: int = 500, **options: Any) -> str:
        """`stream`, all at once."""
        return "".join(self.stream(prompt, max_tokens, **options))

    def score(
        self,
        file: File,
        *,
        encoding: str = "utf-8",
        field: str | list[str] | None = None,
        separator: str | None = None,
        tokens: File | None = None,
        html: File | None = None,
        rows: File | None = None,
        words: File | None = None,
        stream: bool = False,
        end: bool = False,
    ) -> Score:
        """The loss on a file. Its rows or documents are read alone, unless it is one `stream`.

        `rows`, `words` and `tokens` name tables to write, and `html` a page. With `end`, the end
        of each row is scored too.
        """
        options = self.read_options(encoding, field, separator)
        paths = [Path(path) if path else None for path in (rows, words, tokens, html)]
        outputs = Outputs(f"{Path(file).name} under {self.name}", *paths)
        reading = Reading(self.raw, options.separator, end)
        return score_file(reading, _file(file), options, stream, outputs)

    def score_text(self, text: str, *, stream: bool = False, end: bool = False) -> Score:
        """As `score` gives it for a file that holds this text."""
        return score_string(self._reading(end), text, stream)

    def score_texts(
        self, texts: Iterable[str], prefixes: Iterable[str] | None = None, *, end: bool = False
    ) -> DataFrame:
        """A row for each text, read alone after any prefix, which is not scored."""
        return score_list(self._reading(end), texts, prefixes)

    def pairs(self, file: File, *, encoding: str = "utf-8", end: bool = False) -> Pairs:
        """The accuracy on a table's minimal pairs, from `sentence_good` and `sentence_bad`."""
        options = parse(ReadOptions, {"encoding": encoding}, "")
        with rereadable(_file(file)) as path:
            return score_pairs(self._reading(end), path, options)

    def _reading(self, end: bool) -> Reading:
        return Reading(self.raw, lookup(self.config, "made_from.corpus.separator"), end)

    def rows(self, blocks: Iterable[str]) -> Iterator[Columns]:
        """The per-token table of a text, in parts."""
        return ScoredText(self.raw, list(blocks).copy).rows()

    def table(self, text: str) -> DataFrame:
        """A row for each token of a text, with its bits and the model's likeliest token there."""
        return frames.token_table(self.raw, join(self.rows([text])))

    def next_tokens(self, context: str = "", count: int | None = 10) -> DataFrame:
        """The likeliest tokens after those of `context`. A count of None gives them all."""
        return frames.next_tokens(self.raw, self._primed(context), _count(count))

    def by_order(self, context: str = "", count: int | None = 10) -> DataFrame:
        """Like `next_tokens` for a count model, with what each of its orders makes of them."""
        if not isinstance(self.raw, NgramModel):
            raise LabError(f"{self.name} is not a count model, so it has no orders")
        return frames.by_order(self.raw, self._primed(context), _count(count))

    def inside(self, text: str) -> Inside:
        """A network's attention, hidden states and choices of experts, as it reads a text."""
        if not isinstance(self.raw, NetworkModel):
            raise LabError(f"{self.name} is not a network, so it has no layers to look inside")
        return Inside(self.raw, self._primed(text))

    def _primed(self, text: str) -> list[int]:
        return prompt_tokens(self.raw, text, self.config.get("inherited"))

    def read_options(
        self, encoding: str, field: str | list[str] | None, separator: str | None
    ) -> ReadOptions:
        """How to read a file: as asked, or else as the model's own corpus was read."""
        own = lookup(self.config, "made_from.corpus") or {}
        kind = StoredOptions if field is None else ReadOptions
        field = own.get("field") if field is None else field
        separator = own.get("separator") if separator is None else separator
        options = {"encoding": encoding, "field": field, "separator": separator}
        return parse(kind, options, "")

    def arpa_words(self, text: str) -> str:
        """The primer and the text's tokens, as the words of the ARPA export."""
        return arpa_words(self.raw, self.encode(text))

    def export(self, path: File, with_text: bool = False) -> None:
        """As a GGUF file if `path` ends so; else as a Hugging Face folder, or counts as ARPA."""
        export(self.saved, self.raw, self.name, Path(path), with_text)

    def round_to_bf16(self) -> None:
        if not isinstance(self.raw, NetworkModel):
            raise LabError(f"{self.name} is not a network, so it has no matrices to round to bf16")
        self.raw.round_to_bf16()
