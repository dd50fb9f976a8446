"""The families of network that `net.family` can name."""

from typing import Annotated

from pydantic import Field

from lmlab.nets.lstm import LstmConfig
from lmlab.nets.transformer.model import TransformerConfig
from lmlab.nets.window import WindowConfig

AnyArchitecture = Annotated[
    TransformerConfig | LstmConfig | WindowConfig, Field(discriminator="family")
]
