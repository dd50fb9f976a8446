"""What keeps a comparison from being fair, in sentences. Each takes the sides' configs by name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from lmlab.core.metadata import Metadata, trained_networks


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


def caveats(configs: Mapping[str, Metadata]) -> Iterator[str]:
    if outside := [name for name, config in configs.items() if "outside_data" in config]:
        yield f"{listed(outside)} learned from outside data, which may hold the scored text."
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
