"""Loss during training, for the first seed of each side."""

from lmlab.report.plotting import BPC, Canvas
from lmlab.scoring.metrics import ModelResults


def draw(canvas: Canvas, name: str, models: dict[str, ModelResults], found: None) -> None:
    if not any("training" in model for model in models.values()):
        return
    with canvas.figure(f"curves-{name}") as (axes,):
        for side, style in canvas.models(models).items():
            model, colour = models[side], style["color"]
            per_character = model["tokens"] / model["characters"]
            curve = model.get("training", {}).get("curve", [])
            steps = [point["step"] for point in curve]
            train = [point["train_bits"] * per_character for point in curve]
            axes.plot(steps[1:], train[1:], color=colour, ls="--", lw=0.8)
            valid = {p["step"]: p["valid_bits"] * per_character for p in curve if "valid_bits" in p}
            if valid:
                axes.plot(list(valid), list(valid.values()), label=side, **style)
            else:
                axes.axhline(model["bpc_windows"], color=colour, ls=":", label=side)
        title = "Solid: validation. Dashed: training. Dotted: final validation loss."
        axes.set(xlabel="training steps", ylabel=f"{BPC}, disjoint windows", title=title)
