"""The largest sizes that a config may ask for, so that a typo is refused at once."""

from typing import Annotated

from pydantic import Field

MAX_PARAMETERS = 4_000_000_000
MAX_CONTEXT = 1 << 20
MAX_EXPERTS = 1024

Context = Annotated[int, Field(ge=1, le=MAX_CONTEXT)]
Width = Annotated[int, Field(ge=1, le=1 << 16)]
Layers = Annotated[int, Field(ge=1, le=1000)]
Count = Annotated[int, Field(ge=1, le=1024)]  # of what a loop goes over at each position
CountOrZero = Annotated[int, Field(ge=0, le=1024)]
