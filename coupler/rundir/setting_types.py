"""The declared type of a `run.yaml` value, which decides whether it is text or a path."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

from pydantic import BaseModel, create_model

from coupler.config.ocean_settings import OceanSettings
from coupler.config.settings import RunSettings


@cache
def build_run_schema(ocean_class: type[OceanSettings]) -> type[RunSettings]:
    """Return `RunSettings` with the keys of one ocean declared, for looking up their types."""
    return create_model("RunSchema", __base__=RunSettings, ocean=(ocean_class, ...))


def iter_value_types(annotation: Any, keys: Sequence[str]) -> Iterator[Any]:
    """Yield the scalar types that `annotation` declares for the value at the nested `keys`.

    A list counts as its items, and a union as all of its options. An undeclared key yields nothing.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from iter_value_types(annotation.__value__, keys)
    elif origin is Annotated:
        yield from iter_value_types(arguments[0], keys)
    elif origin is Literal:
        yield from () if keys else map(type, arguments)
    elif origin is dict:
        yield from iter_value_types(arguments[1], keys[1:]) if keys else ()
    elif origin:
        for argument in arguments:
            yield from iter_value_types(argument, keys)
    elif not keys:
        yield from () if annotation in (NoneType, ...) else (annotation,)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            if name.lower() == keys[0].lower():
                yield from iter_value_types(field.annotation, keys[1:])


def is_text_setting(model: type[BaseModel], keys: Sequence[str]) -> bool:
    types = set(iter_value_types(model, keys))
    return bool(types) and types <= {str, Path}


def is_path_setting(model: type[BaseModel], keys: Sequence[str]) -> bool:
    return Path in iter_value_types(model, keys)
