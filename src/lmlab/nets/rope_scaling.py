"""Running a RoPE model on more positions than it was trained on."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from lmlab.core.errors import LabError
from lmlab.core.params import Config, Json, parse
from lmlab.core.saved import Metadata
from lmlab.nets.transformer.attention import Attention
from lmlab.nets.transformer.positions import Rotary, frequencies

Factor = Annotated[int, Field(ge=1, le=256)]


class Method(Config):
    # A `window` leaves RoPE alone, and lets attention reach only as far as it did in training.
    method: Literal["none", "linear", "ntk", "yarn", "window"] = "none"
    alpha: PositiveFloat = 1.0  # YaRN interpolates pairs that made fewer turns in training,
    beta: PositiveFloat = 32.0  # and leaves alone those that made more than this

    @property
    def scales_rope(self) -> bool:
        return self.method not in ("none", "window")

    def check(self) -> None:
        if self.alpha >= self.beta:
            raise ValueError("alpha must be below beta")


class Extension(Method):
    factor: Factor

    @property
    def gain(self) -> float:
        """What queries and keys are each multiplied by."""
        return 0.1 * math.log(self.factor) + 1 if self.method == "yarn" else 1.0

    def apply(self, net: nn.Module) -> None:
        """Adjust a network that was built for the longer context."""
        if self.method == "window":
            for layer in (module for module in net.modules() if isinstance(module, Attention)):
                layer.slide(layer.context // self.factor)
        rotaries = [module for module in net.modules() if isinstance(module, Rotary)]
        if not rotaries and self.scales_rope:
            raise LabError(f"{self.method} scaling needs net.positions: rope")
        for rotary in rotaries:
            trained = rotary.context // self.factor
            rotary.tune(self.frequencies(rotary.size, rotary.base, trained), self.gain)

    def base(self, size: int, base: float) -> float:
        return base * self.factor ** (size / max(size - 2, 1)) if self.method == "ntk" else base

    def frequencies(self, size: int, base: float, trained: int) -> Tensor:
        original = frequencies(size, self.base(size, base))
        if self.method in ("none", "window", "ntk"):
            return original
        if self.method == "linear":
            return original / self.factor

        # The ramp runs over whole pair numbers, as in the authors' code and in Hugging Face.
        def pair_that_makes(turns: float) -> float:
            return size * math.log(trained / (2 * math.pi * turns)) / (2 * math.log(base))

        low = max(math.floor(pair_that_makes(self.beta)), 0)
        high = min(math.ceil(pair_that_makes(self.alpha)), size - 1)
        slowed = ((torch.arange(size // 2) - low) / (high - low or 1e-3)).clamp(0, 1)
        return original * (1 - slowed + slowed / self.factor)


def extension_of(config: Metadata) -> Extension:
    return parse(Extension, config.get("extension", {"factor": 1}), "extension")


def composed(config: Metadata, further: Json) -> Json:
    """The one extension that multiplies the present context, which may be extended already."""
    present, wanted = extension_of(config), parse(Extension, further, "extension")
    if present.factor == 1:
        return further
    if wanted.factor == 1:
        return config["extension"]
    if wanted.method != present.method:
        raise LabError(
            f"the model has {present.method} scaling by {present.factor} already, which "
            f"{wanted.method} cannot be added to; extend it with {present.method}:{wanted.factor}"
        )
    return config["extension"] | further | {"factor": present.factor * wanted.factor}
