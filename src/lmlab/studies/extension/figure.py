"""Loss and retrieval against the length of the window, and the head that does the copying."""

from typing import Any

from lmlab.report.plotting import BPC, COLOURS, GREY, Canvas, log_axis, look
lazy from lmlab.studies.extension.head import AttentionMap
lazy from lmlab.studies.extension.measure import CopyingHead, Measured, Result

type Curves = dict[str, dict[str, Measured]]  # by label, then by factor

MULTIPLE = "window, as a multiple of the trained one"


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    _lengths(canvas, entries)
    for name, entry in entries.items():
        if len(entry["at_once"]) > 1:
            _methods(canvas, name, entry)
        if entry["head"]:
            _head(canvas, name, entry["head"])
    planted = {name: entry for name, entry in entries.items() if _has_needles(entry)}
    if planted:
        _retrieval(canvas, "retrieval", _curves(planted, "at_once"), "at once")
    if tuned := _curves(planted, "tuned_at"):
        _retrieval(canvas, "retrieval-tuned", tuned, "after fine-tuning at each length")


def _has_needles(entry: Result) -> bool:
    return any("needle" in each for each in entry["at_once"][entry["baseline"]].values())


def _curves(entries: dict[str, Any], when: str) -> Curves:
    return {
        f"{name}, {method}" if len(entry[when]) > 1 else name: scores
        for name, entry in entries.items()
        for method, scores in entry[when].items()
    }


def _lengths(canvas: Canvas, entries: dict[str, Result]) -> None:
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


def _methods(canvas: Canvas, name: str, entry: Result) -> None:
    factor = str(entry["factor"])
    with canvas.figure(f"extension-{name}", 3 if entry["tuned"] else 2) as (overall, *by_place):
        for index, (method, scores) in enumerate(entry["at_once"].items()):
            losses = [score["bpc"] for score in scores.values()]
            overall.plot(list(scores), losses, label=method, **look(index))
            before_and_after = scores.get(factor), entry["tuned"].get(method)
            for axes, score in zip(by_place, before_and_after, strict=False):
                positions = score["positions"] if score else {}
                ends = [int(span.rpartition("-")[2]) for span in positions]
                axes.plot(ends, list(positions.values()), markersize=3, **look(index))
        overall.set(xlabel=MULTIPLE, ylabel=BPC, title="at once")
        for axes, when in zip(by_place, ("at once", "after fine-tuning"), strict=False):
            axes.axvline(entry["trained"], color=GREY, ls=":")
            axes.set(xlabel="position (tokens)", ylabel="bits per token")
            axes.set_title(f"{factor}×, {when}")


def _retrieval(canvas: Canvas, file: str, curves: Curves, when: str) -> None:
    """Side by side, since a flat loss can hide a context that is not used."""
    with canvas.figure(file, 2) as (loss, retrieval):
        for index, (label, scores) in enumerate(curves.items()):
            factors = list(map(int, scores))
            loss.plot(factors, [s["bpc"] for s in scores.values()], label=label, **look(index))
            shares = [100 * s["needle"]["share"] for s in scores.values()]
            retrieval.plot(factors, shares, **look(index))
        for axes in (loss, retrieval):
            log_axis(axes.xaxis, sorted({int(f) for scores in curves.values() for f in scores}))
        loss.set(xlabel=MULTIPLE, ylabel=BPC, title=f"Loss, {when}")
        retrieval.set(xlabel=MULTIPLE, ylabel="needle's bits saved (%)", title=f"Retrieval, {when}")


def _head(canvas: Canvas, name: str, head: CopyingHead) -> None:
    looks: dict[str, AttentionMap] = {"trained length": head["before"], **head["after"]}
    with canvas.figure(f"head-{name}", len(looks), 2.8) as panels:
        for axes, (title, seen) in zip(panels, looks.items(), strict=True):
            axes.axvspan(0, seen["needle"], color=COLOURS[4], alpha=0.3, lw=0)
            areas = [80 * weight for weight in seen["weights"]]
            axes.scatter(seen["keys"], seen["queries"], areas, COLOURS[0], lw=0, clip_on=False)
            axes.set_xscale("symlog", linthresh=seen["needle"])  # to leave room for the needle
            ticks = [0, seen["needle"], seen["length"]]
            axes.set_xticks(ticks, map(str, ticks))
            axes.set(xlim=(0, seen["length"]), ylim=(seen["needle"] - 1, -1), xlabel="position")
            axes.set_title(f"{title}\n{seen['on_target']:.0%} on target")
        panels[0].set_ylabel("token of the recurrence")
