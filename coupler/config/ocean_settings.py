"""The base class of the `ocean` section of `run.yaml`, and the lookup of the ocean plugin that it names."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, ValidationInfo

from seamline.errors import SetupError
from seamline.plugins import list_plugins, load_plugin
from seamline.settings import Section

_ENTRY_POINT_GROUP = "seamline.oceans"


def normalize_plugin_name(name: str) -> str:
    """Convert an entry point name to lower case. `module:Class` keeps its case."""
    return name if ":" in name else name.lower()


PluginName = Annotated[str, AfterValidator(normalize_plugin_name)]


class OceanSettings(Section):
    """Selects the ocean. All other keys are defined by that ocean."""

    launch_only_keys: ClassVar[frozenset[str]] = frozenset()
    """Keys that do not affect the result. Restarts do not record them, and they may change between legs."""
    configuration_keys: ClassVar[frozenset[str]] = frozenset()
    """Keys that restarts record but do not compare, because `OceanDriver.record_configuration` covers their effect.

    A key in neither set affects the result, and cannot change within a run.
    """

    model: PluginName
    """An installed ocean, such as `nemo` or `mixed_layer`, or `module:Class`."""
    rivers: Literal["auto", "routed", "none"] = "auto"
    """Runoff. `routed` drains the atmosphere's land into the ocean; `auto` does so if it provides `latent_heat`."""

    def describe_freshwater_correction(self) -> str:
        """Return the setting with which the ocean removes any global freshwater imbalance, or "" if it has none."""
        return ""

    def dump_result_affecting_keys(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(self.launch_only_keys | self.configuration_keys))


def load_driver_class(model: str) -> Any:
    """Import the `OceanDriver` subclass that `ocean.model` names."""
    driver_class = load_plugin(_ENTRY_POINT_GROUP, "ocean.model", normalize_plugin_name(model))
    settings_class = getattr(driver_class, "Settings", None)
    if not (isinstance(settings_class, type) and issubclass(settings_class, OceanSettings)):
        raise SetupError(
            f"ocean.model={model!r} is not an ocean driver.",
            "Derive the class from OceanDriver, and its Settings from OceanSettings.",
        )
    return driver_class


def load_settings_class(section: Any) -> type[OceanSettings]:
    """Import the settings class of the ocean that the unvalidated `ocean` section names."""
    items = section.items() if isinstance(section, dict) else ()
    model = next((value for key, value in items if str(key).lower() == "model"), None)
    if model is None:
        raise SetupError(
            "ocean.model is not set.",
            f"Set it to one of: {', '.join(sorted(list_plugins(_ENTRY_POINT_GROUP)))}.",
        )
    return load_driver_class(str(model)).Settings


def _validate_section(section: Any, info: ValidationInfo) -> OceanSettings:
    if isinstance(section, OceanSettings):
        return section
    try:
        settings_class = load_settings_class(section)
    except SetupError as error:  # As a ValueError, it is reported with the file name and the other errors.
        raise ValueError(str(error)) from None
    return settings_class.model_validate(section, context=info.context)


OceanSection = Annotated[SerializeAsAny[OceanSettings], BeforeValidator(_validate_section)]
"""A field whose value is validated by the settings class of the ocean that it names."""
