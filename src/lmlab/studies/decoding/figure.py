"""The next token by temperature, and how each sampler writes."""

from lmlab.report.plotting import Canvas, look
lazy from lmlab.studies.decoding.measure import Result


def _printable(token: str) -> str:
    """The figures' font has few scripts, so spell out what it may lack."""
    shown = (c if c <= "\u024f" and c.isprintable() else ascii(c)[1:-1] for c in token)
    return "".join(shown).replace(" ", "␣")


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    for name, entry in entries.items():
        with canvas.figure(f"decoding-{name}", 2) as (left, right):
            places, width = range(len(entry["candidates"])), 0.8 / len(entry["temperatures"])
            for index, (temperature, p) in enumerate(entry["temperatures"].items()):
                x = [place - 0.4 + (index + 0.5) * width for place in places]
                colour = look(index)["color"]
                left.bar(x, p, width, color=colour, label=f"temperature {temperature}")
            left.set_xticks(places, map(_printable, entry["candidates"]))
            left.set(xlabel="next token", ylabel="probability")
            for index, (label, row) in enumerate(entry["samplers"].items()):
                point = 100 * row["repetition"], 100 * row["real_words"]
                right.plot(*point, ls="", markersize=8, label=label, **look(index))
            right.set(xlabel="repeated runs (%)", ylabel="words that training has too (%)")
            right.legend(ncols=2, frameon=True)
