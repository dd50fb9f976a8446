"""Whether one model is really better than another."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from lmlab.core.files import Json
from lmlab.core.protocol import Floats

BLOCK, FEWEST_BLOCKS, RESAMPLES = 1000, 20, 2000
STUDENT_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)  # by degrees of freedom


def bits_by_character(table: Any, characters: int) -> Floats:
    """Each token's bits spread over its characters, so that tokenizers can differ."""
    edges = np.append(np.asarray(table["offset"]), characters)
    spent = np.append(0, np.cumsum(np.asarray(table["bits"]), dtype=np.float64))
    # Tokens that end a character begun earlier share an edge with the next; take the last.
    last = np.append(edges[1:] != edges[:-1], True)
    return np.diff(np.interp(np.arange(characters + 1), edges[last], spent[last]))


def paired_difference(a: Floats, b: Floats, block: int = BLOCK) -> Json:
    """`b - a` in bits a character, with a 95% interval from resampling blocks of the text.

    Blocks, since neighbouring characters are not independent.
    """
    blocks = min(max(len(a) // block, FEWEST_BLOCKS), len(a))
    edges = np.arange(blocks + 1) * len(a) // blocks
    sums, sizes = np.add.reduceat(b - a, edges[:-1]), np.diff(edges)
    random = np.random.default_rng(0)
    draws = (random.integers(blocks, size=blocks) for _ in range(RESAMPLES))
    low, high = np.quantile([sums[i].sum() / sizes[i].sum() for i in draws], [0.025, 0.975])
    return {
        "difference": float(sums.sum() / len(a)),
        "low": float(low),
        "high": float(high),
        "beyond_text_noise": bool(low > 0 or high < 0),
    }


def flatten(tree: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in tree.items():
        name = prefix + key
        flat |= flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def seed_groups(networks: dict[str, Json]) -> dict[str, list[str]]:
    """The networks whose params differ only in the seed, under the name of the first."""
    groups = defaultdict(list)
    for name, params in networks.items():
        groups[repr(sorted((flatten(params) | {"train.seed": 0}).items()))].append(name)
    return {names[0]: names for names in groups.values() if len(names) > 1}


def replicates(models: dict[str, Json]) -> Json:
    """For each group of seeds, their names and the mean and spread of their losses."""
    networks = {name: m["params"] for name, m in models.items() if m["kind"] == "network"}

    def spread(names: list[str], metric: str) -> Json:
        values = [models[name][metric] for name in names]
        return {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1))}

    return {
        first: {"names": names}
        | {m: spread(names, m) for m in ("bpc", "bpc_windows") if m in models[first]}
        for first, names in seed_groups(networks).items()
    }


def seed_noise(groups: list[Json], metric: str) -> Json | None:
    """The standard deviation between seeds, pooled over these groups of replicates."""
    freedom = sum(len(group["names"]) - 1 for group in groups)
    squares = sum((len(group["names"]) - 1) * group[metric]["sd"] ** 2 for group in groups)
    return {"sd": math.sqrt(squares / freedom), "freedom": freedom} if freedom else None


def verdict(paired: Json, noise: Json | None, seeds: tuple[int, int] = (1, 1)) -> str:
    """A difference counts if it is beyond the text's noise and passes a t-test against seeds'."""
    margin = 0.0
    if noise:
        t = STUDENT_95[min(noise["freedom"], len(STUDENT_95)) - 1]
        margin = t * noise["sd"] * math.sqrt(1 / seeds[0] + 1 / seeds[1])
    if not paired["beyond_text_noise"] or abs(paired["difference"]) <= margin:
        return "within noise"
    return "better" if paired["difference"] < 0 else "worse"
