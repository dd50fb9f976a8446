"""Loss against the length of the window, and against the position in it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lmlab.plotting import BPC, GREY, Canvas, log_axis, look

if TYPE_CHECKING:
    from lmlab.studies.extension.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    with canvas.figure("lengths") as (axes,):
        ticks: set[int] = set()
        for name, style in canvas.models(entries).items():
            scores = entries[name]["at_once"][entries[name]["baseline"]]
            lengths = [int(factor) * entries[name]["trained"] for factor in scores]
            label = f"{name} (cannot go further)" if entries[name]["refused"] else name
            axes.plot(lengths, [score["bpc"] for score in scores.values()], label=label, **style)
            ticks.update(lengths)
        log_axis(axes.xaxis, sorted(ticks))
        axes.set(xlabel="window (tokens)", ylabel=BPC)
        axes.legend()
    for name, entry in entries.items():
        if len(entry["at_once"]) > 1:
            _methods(canvas, name, entry)


def _methods(canvas: Canvas, name: str, entry: Result) -> None:
    factors = list(entry["at_once"][entry["baseline"]])
    factor = str(entry["factor"])
    with canvas.figure(f"extension-{name}", 3 if entry["tuned"] else 2) as (overall, *by_place):
        for index, (method, scores) in enumerate(entry["at_once"].items()):
            overall.plot(factors, [s["bpc"] for s in scores.values()], label=method, **look(index))
            before_and_after = scores.get(factor), entry["tuned"].get(method)
            for axes, score in zip(by_place, before_and_after, strict=False):
                positions = score["positions"] if score else {}
                ends = [int(span.rpartition("-")[2]) for span in positions]
                axes.plot(ends, list(positions.values()), markersize=3, **look(index))
        overall.set(xlabel="window, as a multiple of the trained one", ylabel=BPC, title="at once")
        overall.legend()
        for axes, when in zip(by_place, ("at once", "after fine-tuning"), strict=False):
            axes.axvline(entry["trained"], color=GREY, ls=":")
            axes.set(xlabel="position (tokens)", ylabel="bits per token")
            axes.set_title(f"{factor}×, {when}")
