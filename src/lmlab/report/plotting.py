"""What all figures share: sizes, and one colour and marker for each model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.figure import Figure

from lmlab.core.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart, less its faint yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "osD^vP<X>*"
GREY = "#777777"
BPC = "bits per character"
SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # a $ in the user's text is a dollar
    "pdf.fonttype": 42,  # TrueType, as publishers ask
    "svg.hashsalt": "lmlab",
}
# No dates or versions, so that equal figures have equal bytes.
UNSTAMPED = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def look(index: int) -> dict[str, Any]:
    """A colour and marker for the nth of several things that are not models."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def log_axis(axis: Any, ticks: Iterable[float] | None = None) -> None:
    """Logarithmic, with plain numbers for labels."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    if ticks is not None:
        axis.set_ticks(list(ticks))
        axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


class Canvas:
    """Makes figures in one folder. A model keeps its look where it can."""

    def __init__(self, folder: Path, formats: Iterable[str] = ("png",)) -> None:
        self.folder, self.formats = folder, list(formats)
        self.looks: dict[str, int] = {}

    def models(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Looks for models that are drawn together. Each keeps its own, unless colours clash."""
        chosen: dict[str, int] = {}
        for name in names:
            taken = {index % len(COLOURS) for index in chosen.values()}
            usual = self.looks.setdefault(name, len(self.looks))
            free = (index for index in count(usual) if index % len(COLOURS) not in taken)
            chosen[name] = next(free) if len(taken) < len(COLOURS) else usual
        return {name: look(index) for name, index in chosen.items()}

    @contextmanager
    def figure(self, name: str, panels: int = 1, height: float = 3.4) -> Iterator[list[Any]]:
        """Yield the axes of each panel, then save the figure, with a legend for any labels."""
        with matplotlib.rc_context(SETTINGS):
            figure = Figure((min(3 + 3.2 * panels, 11.5), height), dpi=110, layout="constrained")
            yield (row := list(figure.subplots(1, panels, squeeze=False)[0]))
            for axes in row:
                if axes.get_legend_handles_labels()[0] and not axes.get_legend():
                    axes.legend()
            for suffix in self.formats:
                with atomic(self.folder / f"{name}.{suffix}") as scratch:
                    figure.savefig(scratch, format=suffix, metadata=UNSTAMPED[suffix])
