"""Bringing a lab's params and claims from the forms of release 0.1.0 to today's."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from lmlab.core.params import MODEL_BLOCKS, Json, flatten, lookup, merge

# In 0.1.0, the name of a sweep or of a comparison chose its analysis.
ANALYSES = {
    "ablation": "words",
    "attention": "cache",
    "balancing": "load",
    "scaling": "scaling",
    "tokenizers": "perplexity",
}
NO_SEED = {"train.seed": 0}
TARGETS_PER_WINDOW = 32  # which takes about as long as a window did


def _seed_groups(entries: dict[str, Json], recipes: Json) -> list[list[str]]:
    """The names of the entries that differ only in their seed, where those count up by one.

    `seeds: 3` stands for just such entries. Any other seed stays in an entry of its own.
    """
    groups: list[list[str]] = []
    awaited: dict[tuple[str, int], list[str]] = {}  # by the settings and the seed that would follow
    for name, entry in entries.items():
        seed = lookup(merge(recipes.get(entry.get("recipe", ""), {}), entry), "train.seed") or 0
        settings = name if "seeds" in entry else repr(sorted((flatten(entry) | NO_SEED).items()))
        if (group := awaited.pop((settings, seed), None)) is None:
            groups.append(group := [])
        group.append(name)
        awaited[settings, seed + 1] = group
    return groups


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}-sweep", taken) if name in taken else name


def _rewrite_claims(claims: Json, rewrite: Callable[[list[str]], list[str]]) -> None:
    def path(old: str) -> str:
        return ".".join(rewrite(old.split(".")))

    for claim in claims.get("claims") or []:
        if claim.get("metric"):
            claim["metric"] = path(claim["metric"])
        if claim.get("ascending"):
            claim["ascending"][:] = [path(each) for each in claim["ascending"]]


def _mentioned(tree: Any) -> set[str]:
    """Every key and string in it, and every part of a dotted path."""
    if isinstance(tree, dict):
        return _mentioned([*tree, *tree.values()])
    if isinstance(tree, list):
        return set().union(*map(_mentioned, tree))
    return set(str(tree).split("."))


def _fold_seeds(params: Json, claims: Json) -> None:
    """Networks alike but for the seed become one. A later one stays if something names it."""
    named = _mentioned(
        [claims, *(params.get(key) for key in ("comparisons", "mixtures", "studies"))]
    )
    networks = params.get("networks") or {}
    for first, *later in _seed_groups(networks, params.get("recipes") or {}):
        if later:
            networks[first]["seeds"] = 1 + len(later)
        for name in later:
            if name in named:
                networks[name]["seeds"] = 1
            else:
                del networks[name]
                params["models"].remove(name)


def _fold_sweep(name: str, sweep: Json, params: Json, claims: Json) -> None:
    """Each variant becomes a network named SWEEP-VARIANT, and the sweep a comparison."""
    shared = {key: value for key, value in sweep.items() if key not in ("variants", "max_tokens")}
    if sweep.get("max_tokens"):
        shared = merge(shared, {"train": {"max_tokens": sweep["max_tokens"]}})
    variants = {label: deepcopy(merge(shared, own)) for label, own in sweep["variants"].items()}
    sides, compared, named = {}, [], _mentioned(claims)
    for first, *later in _seed_groups(variants, params.get("recipes") or {}):
        seeds = {first: 1 + len(later)} | {label: 1 for label in later if label in named}
        for label, count in seeds.items():
            defined = [each for block in MODEL_BLOCKS for each in params.get(block) or {}]
            sides[label] = side = _unused(f"{name}-{label}", defined)
            own = {"seeds": count} if later else {}
            params.setdefault("networks", {})[side] = variants[label] | own
            params["models"].append(side)
        compared.append(sides[first])
    comparison = _unused(name, list(params.setdefault("comparisons", {})))
    params["comparisons"][comparison] = {
        "sides": compared,
        "analyses": [ANALYSES[name]] if name in ANALYSES else [],
        "leaderboard": False,
    }

    def rewrite(keys: list[str]) -> list[str]:
        if keys[:2] != ["sweeps", name]:
            return keys
        match [sides.get(key, key) if place == 1 else key for place, key in enumerate(keys[2:])]:
            case ["variants", *rest]:
                return ["models", *rest]
            case ["law" | "where", *rest] if name in ANALYSES:
                return ["comparisons", comparison, "analyses", ANALYSES[name], *rest]
            case rest:
                return ["comparisons", comparison, *rest]

    _rewrite_claims(claims, rewrite)


def migrate(params: Json, claims: Json) -> None:
    """Rewrite both in place."""
    _fold_seeds(params, claims)
    for name, sides in list((params.get("comparisons") or {}).items()):
        if not sides:
            del params["comparisons"][name]
        elif name == "attention" and isinstance(sides, list):
            params["comparisons"][name] = {"sides": sides, "analyses": [ANALYSES[name]]}
    for name, sweep in (params.pop("sweeps", None) or {}).items():
        _fold_sweep(name, sweep, params, claims)
    for settings in (lookup(params, "studies.position") or {}).values():
        if "windows" in settings:
            settings["max_tokens"] = TARGETS_PER_WINDOW * settings.pop("windows")
