"""Bits saved, by depth and length."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lmlab.plotting import Canvas

if TYPE_CHECKING:
    from lmlab.studies.needle.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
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
