"""Where in the text the sides differ."""

import numpy as np

from lmlab.comparisons.words.measure import Result
from lmlab.report.plotting import BPC, Canvas, look
from lmlab.scoring.metrics import ModelResults


def draw(canvas: Canvas, name: str, models: dict[str, ModelResults], found: Result) -> None:
    differences = found["differences"]
    with canvas.figure(f"words-{name}") as (axes,):
        places = np.arange(len(differences))
        for index, kind in enumerate(found["share"]):
            lengths = [row[kind] for row in differences.values()]
            colour = look(index)["color"]
            axes.barh(places + 0.2 * (index - 1.5), lengths, 0.2, color=colour, label=kind)
        axes.set_yticks(places, list(differences))
        axes.invert_yaxis()
        axes.set_xlabel(f"extra {BPC}")
