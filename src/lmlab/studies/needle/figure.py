"""Bits saved, by depth and length."""

import numpy as np

from lmlab.report.plotting import Canvas
lazy from lmlab.studies.needle.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    for name, entry in entries.items():
        variants, depths = entry["variants"], entry["depths"]
        most = max(
            1, *(max(row["saved"]) for v in variants.values() for row in v["lengths"].values())
        )
        with canvas.figure(f"needle-{name}", len(variants), 3) as panels:
            for axes, (label, variant) in zip(panels, variants.items(), strict=True):
                rows = variant["lengths"]
                saved = np.array([row["saved"] for row in rows.values()]).T
                axes.imshow(saved, cmap="cividis", vmin=0, vmax=most, aspect="auto")
                for (y, x), bits in np.ndenumerate(saved):
                    ink = "black" if bits > most / 2 else "white"
                    axes.text(x, y, f"{bits:z.1f}", ha="center", va="center", color=ink)
                axes.set_xticks(range(len(rows)), list(rows))
                axes.set_yticks(range(len(depths)), [f"{depth:.0%}" for depth in depths])
                axes.set(xlabel=f"length ({entry['unit']})", title=f"{name}, {label}: bits saved")
                axes.grid(False)
            panels[0].set_ylabel("depth (share of the length)")
