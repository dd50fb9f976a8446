"""Kinds of network and of tokenizer register themselves: a new one needs only its file."""

from functools import cache, reduce
from importlib import import_module
from operator import or_
from pkgutil import walk_packages
from typing import Annotated, Any

from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema


@cache
def subclasses(base: type, package: str) -> list[Any]:
    """Those that the modules of a package define."""
    found = walk_packages(import_module(package).__path__, f"{package}.")
    values = [*vars(import_module(module.name)).values() for module in found]
    classes = dict.fromkeys(each for each in values if isinstance(each, type))
    return [each for each in classes if base in each.__mro__[1:]]


def any_subclass(package: str, tag: str) -> GetPydanticSchema:
    """Annotates a config, so that it stands for whichever subclass the key `tag` names."""

    def schema(base: Any, handler: GetCoreSchemaHandler) -> Any:
        union = reduce(or_, subclasses(base, package))
        return handler.generate_schema(Annotated[union, Field(discriminator=tag)])

    return GetPydanticSchema(schema)
