"""A saved model's scores on the lab's texts: tables for each seed, and one summary."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from lmlab.core.files import sha256_of, stored_blocks
from lmlab.core.folders import (
    SEEN_TEXT,
    SPLITS,
    scored_texts,
    seed_folder,
    seed_folders,
    text_folder,
)
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import Metadata, SavedModel
from lmlab.core.seen import Seen, has_new, seen_by
from lmlab.scoring.metrics import Metrics, Summary
from lmlab.scoring.tables import Score, read_table, write_table, written
from lmlab.scoring.texts import ScoredText
from lmlab.scoring.windows import cache_bytes


def _mean(seeds: list[dict[str, Score]]) -> Metrics:
    """From each seed's scores on one text: the sliding `bpc`, any `bpc_windows` and `bpc_new`."""
    means = {
        key: replace(score, bits=fmean(seed[key].bits for seed in seeds))
        for key, score in seeds[0].items()
    }
    metrics = means["bpc"].to_json()
    if "bpc_windows" in means and "bpc" in metrics:
        metrics["bpc_windows"] = means["bpc_windows"].bpc
    if new := means.get("bpc_new"):
        if not new.unknown:
            metrics["bpc_new"] = new.bpc
        if new.word_perplexity:
            metrics["word_perplexity_new"] = new.word_perplexity
    metrics["seeds"] = [{key: s.bpc for key, s in seed.items() if not s.unknown} for seed in seeds]
    return metrics


def _with_members(config: Metadata) -> list[Metadata]:
    return [config, *(*_with_members(member) for member in config.get("members", []))]


def score_seeds(folder: Path, load: Callable[[SavedModel], LanguageModel], out: Path) -> Summary:
    """Score each seed of the model in `folder`, and write their tables into `out`."""
    scores, vocabularies, configs = defaultdict(list), {}, []
    lab, shares = Seen.read(SPLITS), {}
    for index, each in enumerate(seed_folders(folder)):
        saved = SavedModel.read(each)
        model = load(saved)
        configs.append(saved.config)
        for name, path in scored_texts().items():
            text = ScoredText(model, partial(stored_blocks, path))
            tables = text_folder(seed_folder(out, index), name)
            own = {"bpc": text.score(written(text.rows(), tables / "tokens.parquet"))}
            if name == "valid":
                rows = written(text.rows(in_windows=True), tables / "windows.parquet")
                own["bpc_windows"] = text.score(rows)
            if (seen := seen_by([lab, saved.seen], [*stored_blocks(path)])).any():
                write_table({"seen": seen.view(np.uint8)}, tables / SEEN_TEXT)
                shares[name] = float(seen.mean())
            if seen.any() and has_new(seen):
                own["bpc_new"] = text.score_of_new(read_table(tables / "tokens.parquet"), seen)
            scores[name].append(own)
            vocabularies[name] = text.vocabulary

    texts = {name: _mean(seeds) for name, seeds in scores.items()}
    for name, path in scored_texts().items():
        texts[name]["text_sha256"] = sha256_of(path)
        if name in shares:
            texts[name]["seen"] = shares[name]
        if vocabulary := vocabularies[name]:
            texts[name]["vocabulary_sha256"] = vocabulary
    summary: Summary = {
        **texts.pop("valid"),
        "texts": texts,
        "context": model.context,
        "vocab_size": len(model.tokenizer.pieces),
        "cache_bytes": cache_bytes(model),
        **configs[0],
    }
    for config in _with_members(summary):
        config.pop("probe", None)  # the model's folder has it
    if "bpc" in texts.get("test", {}):
        summary["bpc_test"] = texts["test"]["bpc"]
    if "word_perplexity" in texts.get("test", {}):
        summary["word_perplexity_test"] = texts["test"]["word_perplexity"]
    return summary


def _clause(metrics: Metrics) -> str:
    forms = {
        "bpc": "{:.4f} bits a character",
        "bpc_windows": "{:.4f} in windows",
        "unknown": "{:,} unknown words",
        "word_perplexity": "perplexity {:,.2f} a word",
    }
    if "seen" in metrics:
        forms = {
            "bpc_new": forms["bpc"],
            "unknown": forms["unknown"],
            "word_perplexity_new": forms["word_perplexity"],
            "seen": "leaving out the {:.1%} that it was trained on",
        }
    return ", ".join(form.format(metrics.get(key)) for key, form in forms.items() if key in metrics)


def describe(summary: Summary) -> str:
    """A clause for each text, about the part of it that is new to the model."""
    if not summary["texts"]:
        return _clause(summary)
    texts = {"valid": summary, **summary["texts"]}
    return "; ".join(f"{_clause(metrics)} on {name}" for name, metrics in texts.items())
