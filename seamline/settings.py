"""The base class and field types of the sections of `run.yaml`, including those of plugins."""

import difflib
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from seamline.errors import SetupError


class Section(BaseModel):
    """Settings that reject unknown keys. The docstring under each key is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, values: Any) -> Any:
        """Ignore the letter case of keys and of choices, and treat an empty section as all defaults."""
        if not isinstance(values, dict):
            return {} if values is None else values
        known = {name.lower(): name for name in cls.model_fields}
        normalized = {}
        for key, value in values.items():
            name = known.get(str(key).lower(), key)
            if name in normalized:
                raise ValueError(f"the key '{name}' is given twice")
            if name in cls.model_fields:
                value = _normalize_choice(value, _get_choices(cls.model_fields[name].annotation))
            elif cls.model_config["extra"] == "forbid":
                raise ValueError(f"unknown key '{key}'. {suggest_name(str(key), list(cls.model_fields))}")
            normalized[name] = value
        return normalized


def _get_choices(annotation: Any) -> dict[str, str]:
    if get_origin(annotation) is Literal:
        return {choice.lower(): choice for choice in get_args(annotation) if isinstance(choice, str)}
    return {key: choice for part in get_args(annotation) for key, choice in _get_choices(part).items()}


def _normalize_choice(value: Any, choices: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_normalize_choice(item, choices) for item in value]
    return choices.get(value.lower(), value) if isinstance(value, str) else value


def suggest_name(name: str, known: list[str]) -> str:
    """Return a sentence that suggests the closest of the `known` names, or else lists them all."""
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Valid names: {', '.join(known) or 'none'}."


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("base_directory", ""), path.expanduser()).absolute()


RunPath = Annotated[Path, AfterValidator(_resolve_path)]
"""A path setting. A relative path is resolved against the directory of the file that sets it."""


def _split_command(command: Any) -> Any:
    if isinstance(command, str):
        return shlex.split(command)
    return [str(argument) for argument in command] if isinstance(command, list) else command


CommandLine = Annotated[list[str], BeforeValidator(_split_command), Field(min_length=1)]
"""A command, as a list or as one line that is split as a shell would. No shell ever runs it."""


def validate_config[Model: BaseModel](
    model: type[Model], values: Any, source: Path, section: str = ""
) -> Model:
    """Validate `values`, read from `section` of the file `source`. The `SetupError` lists every invalid key."""
    try:
        return model.model_validate(values, context={"base_directory": source.parent})
    except ValidationError as error:
        messages = []
        for detail in error.errors():
            # A part in brackets is the tag of a union, which the user never wrote.
            key = ".".join(str(part) for part in (section, *detail["loc"]) if str(part)[:1] not in ("", "["))
            message = detail["msg"].removeprefix("Value error, ").rstrip(".")
            if detail["type"] in ("string_type", "path_type") and isinstance(detail["input"], int | float):
                message = f"expected text, but YAML reads this value as {detail['input']}. Put it in quotes"
            messages.append(f"{key}: {message}" if key else message)
        cause = f"{source}: {'; '.join(messages)}"
        raise SetupError(cause if cause.endswith("?") else f"{cause}.", "Correct the file.") from None
