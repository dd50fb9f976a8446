"""Figures of long contexts."""

import numpy as np

from lmlab.core.files import Json
from lmlab.plotting import BPC, GREY, Canvas, log_axis, look

ANGLES = {"none": "unchanged", "linear": "interpolation", "ntk": "NTK-aware", "yarn": "YaRN"}


def angles(canvas: Canvas, entries: Json) -> None:
    for name, entry in entries.items():
        with canvas.figure(f"angles-{name}", 2) as (left, right):
            seen = np.array(entry["all"]["seen"])
            left.plot(seen, color=GREY, lw=5, alpha=0.4, label="in training")
            for index, (method, label) in enumerate(ANGLES.items()):
                left.plot(entry["all"][method], label=label, markevery=8, **look(index))
                right.plot(entry["all"][method] / seen, markevery=8, **look(index))
            log_axis(left.yaxis)
            left.axhline(1, color=GREY, ls=":")
            left.set(xlabel="pair", ylabel=f"turns at {entry['factor']} times the length")
            right.set(xlabel="pair", ylabel="turns, as a multiple of those in training")
            left.legend()


def extension(canvas: Canvas, entries: Json) -> None:
    with canvas.figure("lengths") as (axes,):
        ticks = set()
        for name, style in canvas.models(entries).items():
            scores = next(iter(entries[name]["at_once"].values()))
            lengths = [int(factor) * entries[name]["trained"] for factor in scores]
            label = f"{name} (cannot go further)" if "refused" in entries[name] else name
            axes.plot(lengths, [score["bpc"] for score in scores.values()], label=label, **style)
            ticks.update(lengths)
        log_axis(axes.xaxis, sorted(ticks))
        axes.set(xlabel="window (tokens)", ylabel=BPC)
        axes.legend()
    for name, entry in entries.items():
        if len(entry["at_once"]) > 1:
            _methods(canvas, name, entry)


def _methods(canvas: Canvas, name: str, entry: Json) -> None:
    factors = list(next(iter(entry["at_once"].values())))
    factor = str(entry.get("tune_factor", factors[-1]))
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


def needle(canvas: Canvas, entries: Json) -> None:
    panels = {
        f"{name}, {label}": (entry["depths"], variant["lengths"])
        for name, entry in entries.items()
        for label, variant in entry["variants"].items()
    }
    most = max(max(row["saved"]) for _, rows in panels.values() for row in rows.values())
    with canvas.figure("needle", len(panels), 3) as all_axes:
        for axes, (title, (depths, rows)) in zip(all_axes, panels.items(), strict=True):
            saved = np.array([row["saved"] for row in rows.values()]).T
            axes.imshow(saved, cmap="cividis", vmin=0, vmax=max(most, 1), aspect="auto")
            for (y, x), bits in np.ndenumerate(saved):
                ink = "black" if bits > max(most, 1) / 2 else "white"
                axes.text(x, y, f"{bits:z.1f}", ha="center", va="center", color=ink)
            axes.set_xticks(range(len(rows)), list(rows))
            axes.set_yticks(range(len(depths)), [f"{depth:.0%}" for depth in depths])
            axes.set(xlabel="length (characters)", ylabel="depth (share of the length)")
            axes.set_title(f"{title}: bits saved")
            axes.grid(False)
