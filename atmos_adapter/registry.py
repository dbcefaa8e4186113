"""Load and validate the atmosphere that `atmosphere.model` names in `run.yaml`."""

from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from atmos_adapter.files.settings import PrescribedForcingConfig
from atmos_adapter.interface import Atmosphere
from seamline.description import Description
from seamline.errors import SetupError
from seamline.fields import ATMOSPHERE_FIELDS, REQUIRED_AIR
from seamline.plugins import find_plugin, load_plugin, translate_import_errors
from seamline.settings import suggest_name, validate_config
from seamline.time import Date, Window

GROUP, MODEL_KEY = "seamline.atmospheres", "atmosphere.model"
FILL_IN = "fill_in"  # the only key that every atmosphere accepts


def load_settings_model(model: str) -> type[BaseModel]:
    """Import the adapter `model` and return its settings class. An `ImportError` propagates."""
    return cast(type[BaseModel], find_plugin(GROUP, MODEL_KEY, model).load().Settings)


def load_atmosphere(model: str, options: dict[str, Any], period: Window, source: Path) -> Atmosphere[Any]:
    """Construct the adapter `model` and validate its description.

    Args:
        model: An entry point name or `module:Class`.
        options: The other keys of the `atmosphere` section.
        period: The whole run.
        source: The file that holds `options`. Errors name it, and paths are relative to its directory.
    """
    adapter_options = {key: value for key, value in options.items() if key.lower() != FILL_IN}
    fill_in = [
        validate_config(PrescribedForcingConfig, options[key], source, f"atmosphere.{FILL_IN}")
        for key in options.keys() - adapter_options.keys()
    ]
    adapter = load_plugin(GROUP, MODEL_KEY, model)
    # An adapter's constructor may import further packages.
    with translate_import_errors(find_plugin(GROUP, MODEL_KEY, model), MODEL_KEY):
        settings = validate_config(adapter.Settings, adapter_options, source, "atmosphere")
        atmosphere: Atmosphere[Any] = adapter(settings, period)
    if fill_in:
        from atmos_adapter.files.fill_in import AtmosphereWithPrescribedFields  # It imports xarray.

        atmosphere = cast(Atmosphere[Any], AtmosphereWithPrescribedFields(atmosphere, fill_in[0], period))
    _validate_description(atmosphere.description, period)
    return atmosphere


def _validate_description(description: Description, period: Window) -> None:
    if missing := [name for name in REQUIRED_AIR if name not in description.provides]:
        raise SetupError(
            f"{description.name} does not provide {', '.join(missing)}.",
            f"The flux calculation requires them. Read them from files with atmosphere.{FILL_IN}.",
        )
    if unknown := [name for name in description.provides if name not in ATMOSPHERE_FIELDS]:
        raise SetupError(
            f"{description.name} provides an unknown field, {unknown[0]}.",
            suggest_name(unknown[0], [*ATMOSPHERE_FIELDS]),
        )
    if duplicates := [name for name in description.extra if name in ATMOSPHERE_FIELDS]:
        raise SetupError(
            f"{description.name} declares the coupling field {duplicates[0]} in Description.extra.",
            "Rename that variable.",
        )
    if description.calendar != period.start.calendar:
        raise SetupError(
            f"{description.name} has calendar={description.calendar}, but the run has {period.start.calendar}.",
            f"Set calendar: {description.calendar}.",
        )


def require_start(atmosphere: Atmosphere[Any], date: Date) -> None:
    """Raise `SetupError` if `atmosphere.start` would fail at `date`, without running a spin-up.

    `load_atmosphere` does not check this, because a run that starts from a restart needs no initial condition.
    """
    if hasattr(atmosphere, "require_start"):
        atmosphere.require_start(date)
