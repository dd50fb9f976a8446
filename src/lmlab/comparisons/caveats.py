"""What makes a comparison unfair, in sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from lmlab.core.params import lookup
from lmlab.core.saved import Metadata, trained_networks

MIN_STEPS = 100  # in which networks get past their start
ALIKE = 1.1  # sizes that differ by a smaller factor are not remarked on
SIZES = {"size.parameters": "parameters", "size.flops": "FLOPs", "effective.steps": "steps"}


def listed(names: list[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _groups(descriptions: list[tuple[str, str]]) -> str | None:
    """Which names have which description, if there are several."""
    groups = defaultdict(list)
    for name, description in dict.fromkeys(descriptions):
        groups[description].append(name)
    parts = (f"{description} for {listed(names)}" for description, names in groups.items())
    return "; ".join(parts) if len(groups) > 1 else None


def _grid(config: Metadata) -> str:
    grid = config["search"]["grid"] if "search" in config else {}
    return " and ".join(f"`{path}` over {values}" for path, values in grid.items()) or "none"


def _sizes(configs: Mapping[str, Metadata]) -> Iterator[str]:
    """Of each network against the baseline."""
    (baseline, theirs), *others = configs.items()
    for name, own in others if theirs["kind"] == "network" else []:
        parts = []
        for path, what in SIZES.items() if own["kind"] == "network" else []:
            a, b = lookup(theirs, path), lookup(own, path)
            if a and b and max(a / b, b / a) > ALIKE:
                counts = f" ({b:,} for {a:,})" if what == "steps" else ""
                parts.append(f"{float(f'{b / a:.2g}'):g} times the {what}{counts}")
        if parts:
            yield f"Beside `{baseline}`, `{name}` has {' and '.join(parts)}."


def caveats(configs: Mapping[str, Metadata]) -> Iterator[str]:
    """The first is the baseline."""
    if outside := [name for name, config in configs.items() if "outside_data" in config]:
        yield f"{listed(outside)} learned from outside data, which may hold the scored text."
    yield from _sizes(configs)
    (baseline, theirs), *others = ((n, c.get("tokenizer_sha256")) for n, c in configs.items())
    if theirs and (names := [name for name, own in others if own and own != theirs]):
        yield f"The tokenizer of {listed(names)} is not that of `{baseline}`."
    networks = [
        (name, each) for name, config in configs.items() for each in trained_networks(config)
    ]
    for name, network in networks:
        for path in network["search"]["at_edge"] if "search" in network else []:
            best = network["search"]["chosen"][path]
            yield f"For `{name}`, the best `{path}` is {best}, at the edge of its grid."
    if unequal := _groups([(name, _grid(network)) for name, network in networks]):
        yield f"The searches differ: {unequal}."
    elif len(dict(networks)) > 1 and "search" not in networks[0][1]:
        yield "No side was searched, so a difference may come from how well a rate suits it."
    made = [(n, each["trained_with"]) for n, each in networks if "trained_with" in each]
    described = [(n, "{device}, {precision}, torch {torch}".format(**how)) for n, how in made]
    if unequal := _groups(described):
        yield f"The sides were not trained alike: {unequal}."
    steps = max((lookup(each, "effective.steps") or 0 for _, each in networks), default=0)
    if others and 0 < steps < MIN_STEPS:
        yield (
            f"No network here took more than {steps} steps, "
            "so this shows which starts faster, not which design is better."
        )
