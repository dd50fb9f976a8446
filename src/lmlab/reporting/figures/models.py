"""Figures of whole models and of their training."""

from lmlab.core.files import Json
from lmlab.plotting import BPC, GREY, Canvas, log_axis, look


def leaderboard(canvas: Canvas, rows: list[Json]) -> None:
    looks = canvas.models(row["name"] for row in rows)
    with canvas.figure("leaderboard", height=0.9 + 0.2 * len(rows)) as (axes,):
        colours = [each["color"] for each in looks.values()]
        bars = axes.barh(list(looks), [row["bpc"] for row in rows], 0.7, color=colours)
        axes.bar_label(bars, fmt="%.3f", padding=3)
        axes.set_xlabel(f"{BPC} on the validation text (lower is better)")
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.margins(x=0.1)
        axes.grid(False, axis="y")


def curves(canvas: Canvas, name: str, models: Json) -> None:
    with canvas.figure(f"curves-{name}") as (axes,):
        for label, style in canvas.models(models).items():
            model = models[label]
            per_character = model["tokens"] / model["characters"]
            points = [p for p in model.get("training", {}).get("curve", []) if "valid_bits" in p]
            if not points:
                axes.axhline(model["bpc_windows"], color=style["color"], ls=":", label=label)
                continue
            whole = model["training"]["curve"][1:]
            train = [p["train_bits"] * per_character for p in whole]
            axes.plot([p["step"] for p in whole], train, color=style["color"], ls="--", lw=0.8)
            valid = [p["valid_bits"] * per_character for p in points]
            axes.plot([p["step"] for p in points], valid, label=label, **style)
        title = "Solid: validation. Dashed: training. Dotted: final validation loss."
        axes.set(xlabel="training steps", ylabel=f"{BPC}, disjoint windows", title=title)
        axes.legend()


def cache(canvas: Canvas, models: Json, means: Json) -> None:
    with canvas.figure("cache") as (axes,):
        for name, style in canvas.models(models).items():
            point = models[name]["cache_bytes"] / 1024, means[name]["loss"]
            axes.plot(*point, markersize=8, **style)
            axes.annotate(name, point, (0, 7), textcoords="offset points", ha="center")
        axes.margins(0.15)
        axes.set(xlabel="cache after one full window (KiB, fp32)", ylabel=BPC, xlim=(0, None))


def vocabulary(canvas: Canvas, entries: Json) -> None:
    with canvas.figure("vocabulary") as (axes,):
        for entry in entries.values():
            sizes = [int(size) for size in entry["sizes"]]
            axes.plot(sizes, [row["characters"] for row in entry["sizes"].values()], **look(0))
        log_axis(axes.xaxis, sizes)
        axes.set(xlabel="vocabulary (tokens)", ylabel="characters per token, validation text")


def orders(canvas: Canvas, entries: Json) -> None:
    lines = {f"{kind}, {n}": e[kind] for n, e in entries.items() for kind in ("plain", "modified")}
    with canvas.figure("orders") as (axes,):
        for index, (label, row) in enumerate(lines.items()):
            axes.plot(list(row), list(row.values()), label=label, **look(index))
        axes.set(xlabel="order (tokens)", ylabel=BPC)
        axes.legend()


def position(canvas: Canvas, entries: Json) -> None:
    with canvas.figure("position") as (axes,):
        for name, style in canvas.models(entries).items():
            bits = entries[name]["bits"]
            axes.plot(list(bits), list(bits.values()), label=name, **style)
        axes.set(xlabel="context (tokens)", ylabel="bits per token")
        axes.legend()


def calibration(canvas: Canvas, entries: Json) -> None:
    with canvas.figure("calibration") as (axes,):
        axes.plot([0, 1], [0, 1], color=GREY, ls=":", label="calibrated")
        for name, style in canvas.models(entries).items():
            axes.plot(entries[name]["predicted"], entries[name]["observed"], label=name, **style)
        axes.set(xlabel="mean predicted probability", ylabel="share that came true")
        axes.legend()


def rank(canvas: Canvas, entries: Json) -> None:
    with canvas.figure("rank") as (axes,):
        for name, style in canvas.models(entries).items():
            values = entries[name]["values"]
            axes.plot(range(1, len(values) + 1), values, label=name, markersize=2.5, **style)
        for bound in sorted({entry["bound"] for entry in entries.values()}):
            axes.axvline(bound, color=GREY, ls=":", label=f"width + 1 = {bound}")
        log_axis(axes.yaxis)
        axes.set(xlabel="singular value's index", ylabel="singular value (share of the largest)")
        axes.legend()


def _printable(token: str) -> str:
    """The figures' font has few scripts, so spell out what it may lack."""
    shown = (c if c <= "\u024f" and c.isprintable() else ascii(c)[1:-1] for c in token)
    return "".join(shown).replace(" ", "␣")


def decoding(canvas: Canvas, entries: Json) -> None:
    for name, entry in entries.items():
        with canvas.figure(f"decoding-{name}", 2) as (left, right):
            places, width = range(len(entry["candidates"])), 0.8 / len(entry["temperatures"])
            for index, (temperature, p) in enumerate(entry["temperatures"].items()):
                x = [place - 0.4 + (index + 0.5) * width for place in places]
                colour = look(index)["color"]
                left.bar(x, p, width, color=colour, label=f"temperature {temperature}")
            left.set_xticks(places, map(_printable, entry["candidates"]))
            left.set(xlabel="next token", ylabel="probability")
            left.legend()
            for index, (label, row) in enumerate(entry["samplers"].items()):
                point = 100 * row["repetition"], 100 * row["real_words"]
                right.plot(*point, ls="", markersize=8, label=label, **look(index))
            right.set(xlabel="repeated runs (%)", ylabel="words that training has too (%)")
            right.legend(ncols=2, frameon=True)
