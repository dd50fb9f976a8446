"""A stored model's scores on the lab's text: tables for each seed, and one summary."""

from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from statistics import fmean

from lmlab.core.files import Json, stored_blocks
from lmlab.core.folders import VALID, seed_folder, seed_folders
from lmlab.core.protocol import LanguageModel
from lmlab.core.stored import Stored
from lmlab.scoring.tables import Score, token_rows, total, written
from lmlab.scoring.windows import cache_bytes, disjoint, sliding
from lmlab.tokenizers.tokens import primed

HEADLINE = ("bpc", "bpc_windows")


def _score(model: LanguageModel, out: Path) -> list[Score]:
    """With sliding windows, then with disjoint ones."""
    tokenizer = model.tokenizer
    tokens = primed(tokenizer, model.primer, stored_blocks(VALID))
    return [
        total(tokenizer, written(token_rows(tokenizer, way(model, tokens), tokens), out / table))
        for way, table in [(sliding, "tokens.parquet"), (disjoint, "windows.parquet")]
    ]


def score_seeds(folder: Path, load: Callable[[Stored], LanguageModel], out: Path) -> Json:
    """The means over the seeds, each seed's own figures, and the first seed's config."""
    scores, seeds, configs = [], [], []
    for index, each in enumerate(seed_folders(folder)):
        stored = Stored.read(each)
        model = load(stored)
        score, windows = _score(model, seed_folder(out, index))
        scores.append(score)
        seeds.append({"bpc": score.bpc, "bpc_windows": windows.bpc})
        configs.append(stored.config)
    mean = replace(scores[0], bits=fmean(score.bits for score in scores))
    return mean.to_json() | {
        "bpc_windows": fmean(seed["bpc_windows"] for seed in seeds),
        "seeds": seeds,
        "text_sha256": sha256(VALID.read_bytes()).hexdigest(),
        "context": model.context,
        "vocab_size": len(model.tokenizer.pieces),
        "cache_bytes": cache_bytes(model),
        **configs[0],
    }


def headline(summary: Json) -> Json:
    """What `dvc metrics` shows. Seven digits are all that fp32 arithmetic supports."""
    return {key: float(f"{summary[key]:.7g}") for key in HEADLINE if key in summary}
