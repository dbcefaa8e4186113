"""Pydantic types for durations in `run.yaml`."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from seamline.time import Duration


def _parse_duration(text: Any) -> Duration:
    return Duration.parse(str(text or ""))


def parse_fixed_duration(text: Any) -> Duration:
    if (duration := _parse_duration(text)).months:
        raise ValueError(
            f"{text!r} has no fixed length, since months differ. Use days, hours, minutes or seconds"
        )
    return duration


DurationSetting = Annotated[Duration, PlainValidator(_parse_duration), PlainSerializer(str)]
FixedDurationSetting = Annotated[Duration, PlainValidator(parse_fixed_duration), PlainSerializer(str)]
