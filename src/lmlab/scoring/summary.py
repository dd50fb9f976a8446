"""A stored model's scores on the lab's texts: tables for each seed, and one summary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from statistics import fmean

from lmlab.core.files import Json, sha256_of, stored_blocks
from lmlab.core.folders import scored_texts, seed_folder, seed_folders, text_folder
from lmlab.core.protocol import LanguageModel
from lmlab.core.stored import Stored
from lmlab.scoring.tables import Score, written
from lmlab.scoring.texts import Text
from lmlab.scoring.windows import cache_bytes


def _mean(scores: list[Score]) -> Score:
    return replace(scores[0], bits=fmean(score.bits for score in scores))


@dataclass(frozen=True)
class OnText:
    """Each seed's score on one text. Only the validation text is scored in disjoint windows too."""

    sha256: str
    vocabulary: str | None  # as `Text` has it
    sliding: list[Score]
    disjoint: list[Score]

    def _bpcs(self, pick: Callable[[list[Score]], Score]) -> Json:
        ways = {"bpc": self.sliding, "bpc_windows": self.disjoint}
        return {key: pick(way).bpc for key, way in ways.items() if way and not way[0].unknown}

    def to_json(self) -> Json:
        seeds = [self._bpcs(itemgetter(index)) for index in range(len(self.sliding))]
        means = _mean(self.sliding).to_json() | self._bpcs(_mean)
        means |= {"vocabulary_sha256": self.vocabulary} if self.vocabulary else {}
        return means | {"seeds": seeds, "text_sha256": self.sha256}


@dataclass(frozen=True)
class Summary:
    texts: dict[str, OnText]  # "valid", any "test", and any further ones
    context: int | None
    vocab_size: int
    cache_bytes: int
    config: Json  # the first seed's

    def to_json(self) -> Json:
        """The validation text's figures stand at the top, and the other texts' under `texts`."""
        texts = {name: text.to_json() for name, text in self.texts.items()}
        valid, test = texts.pop("valid"), texts.get("test", {})
        tested = {f"{key}_test": test[key] for key in ("bpc", "word_perplexity") if key in test}
        about = {key: getattr(self, key) for key in ("context", "vocab_size", "cache_bytes")}
        return valid | tested | {"texts": texts} | about | self.config

    def describe(self) -> str:
        """A clause for each text."""
        clauses = []
        for name, text in self.texts.items():
            score = _mean(text.sliding)
            if score.unknown:
                figures = [f"{score.unknown:,} unknown words"]
            else:
                figures = [f"{score.bpc:.4f} bits a character"]
                figures += [f"{_mean(text.disjoint).bpc:.4f} in windows"] if text.disjoint else []
            if score.word_perplexity:
                figures.append(f"perplexity {score.word_perplexity:,.2f} a word")
            clauses.append(", ".join(figures) + f" on {name}" * (len(self.texts) > 1))
        return "; ".join(clauses)


def score_seeds(folder: Path, load: Callable[[Stored], LanguageModel], out: Path) -> Summary:
    """Score each seed of the model in `folder`, and write their tables into `out`."""
    texts: dict[str, OnText] = {}
    configs = []
    for index, each in enumerate(seed_folders(folder)):
        stored = Stored.read(each)
        model = load(stored)
        configs.append(stored.config)
        for name, path in scored_texts().items():
            text = Text(model, partial(stored_blocks, path))
            if name not in texts:
                texts[name] = OnText(sha256_of(path), text.vocabulary, [], [])
            tables = text_folder(seed_folder(out, index), name)
            texts[name].sliding.append(text.score(written(text.rows(), tables / "tokens.parquet")))
            if name == "valid":
                rows = written(text.rows(in_windows=True), tables / "windows.parquet")
                texts[name].disjoint.append(text.score(rows))
    vocab_size = len(model.tokenizer.pieces)
    return Summary(texts, model.context, vocab_size, cache_bytes(model), configs[0])
