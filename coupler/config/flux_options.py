"""Resolves the `fluxes` settings and the atmosphere's provided fields into a source for each flux."""

from typing import NamedTuple, get_args

from coupler.config.flux_settings import FluxSettings, Group
from seamline.description import Description
from seamline.errors import SetupError

_GROUPS = {
    "stress": ("eastward_stress", "northward_stress"),
    "turbulent_heat": ("sensible_heat", "latent_heat"),
    "radiation": ("shortwave_net", "longwave_net"),
}


class FluxSourceFlags(NamedTuple):
    """One flag for each flux that the atmosphere may provide."""

    stress: bool
    shortwave_net: bool
    longwave_net: bool
    sensible_heat: bool
    latent_heat: bool


class GroupFactors(NamedTuple):
    """1 for each flux group that is sent, and 0 for each in `fluxes.switched_off`."""

    stress_water: float
    stress_ice: float
    heat_water: float
    heat_ice: float
    evaporation: float
    sublimation: float
    precipitation: float


class FluxOptions(NamedTuple):
    """Run-time arguments of the flux kernel, so that no setting requires recompilation."""

    provided: FluxSourceFlags
    water: FluxSourceFlags  # true where the atmosphere's flux is used
    ice: FluxSourceFlags
    enabled: GroupFactors
    blend_leads: bool
    relative_wind: bool
    use_atmosphere_snowfall: bool
    snow_temperature: float
    coastal_ice_limit: float
    coastal_ice_thickness: float


def resolve_flux_options(settings: FluxSettings, description: Description) -> FluxOptions:
    """Raise `SetupError` if the settings select a flux that the atmosphere does not provide."""

    def require_fields(key: str, names: tuple[str, ...], alternative: str) -> None:
        if missing := [name for name in names if name not in description.provides]:
            raise SetupError(
                f"fluxes.{key} is 'atmosphere', but {description.name} provides no {' or '.join(missing)}.",
                f"Set it to 'auto' or '{alternative}' in run.yaml.",
            )

    provided = {name: name in description.provides for name in FluxSourceFlags._fields}
    provided["stress"] = set(_GROUPS["stress"]) <= set(description.provides)

    def select_sources(surface: str) -> FluxSourceFlags:
        components = dict(provided)
        for group, names in _GROUPS.items():
            source = getattr(getattr(settings, surface), group)
            if source == "atmosphere":
                require_fields(f"{surface}.{group}", names, "bulk")
            elif source == "bulk":
                components |= dict.fromkeys(components.keys() & {group, *names}, False)
        return FluxSourceFlags(**components)

    if settings.snow == "atmosphere":
        require_fields("snow", ("snowfall",), "rule")
    return FluxOptions(
        provided=FluxSourceFlags(**provided),
        water=select_sources("water"),
        ice=select_sources("ice"),
        enabled=GroupFactors(
            **{group: float(group not in settings.switched_off) for group in get_args(Group)}
        ),
        blend_leads=settings.leads == "bulk",
        relative_wind=settings.relative_wind,
        use_atmosphere_snowfall=settings.snow != "rule" and "snowfall" in description.provides,
        snow_temperature=settings.snow_temperature,
        coastal_ice_limit=settings.coastal_ice_limit,
        coastal_ice_thickness=settings.coastal_ice_thickness,
    )


def find_conservation_obstacles(
    settings: FluxSettings, description: Description, is_global: bool
) -> dict[str, str | None]:
    """Return why each of `heat` and `water` gets no conservation correction, or None if it gets one."""

    def find_obstacle(group: str, fields: set[str]) -> str | None:
        if not settings.conserve:
            return "fluxes.conserve is false"
        if not is_global:
            return "the ocean is regional"
        if fields.intersection(description.provides) <= set(description.prescribed):
            return "the atmosphere's fluxes are prescribed"
        return f"fluxes.switched_off has {group}" if group in settings.switched_off else None

    heat_fields = {"shortwave_down", "longwave_down", *_GROUPS["turbulent_heat"], *_GROUPS["radiation"]}
    return {
        "heat": find_obstacle("heat_water", heat_fields),
        "water": find_obstacle("evaporation", {"precipitation", "latent_heat"}),
    }


def describe_conservation(obstacles: dict[str, str | None]) -> list[str]:
    """Describe the result of `find_conservation_obstacles`, for `seamline check`."""
    returned = "the coupler's adjustments are returned over ice-free water"
    return [
        f"{kind}: {f'no correction, because {obstacle}' if obstacle else returned}"
        for kind, obstacle in obstacles.items()
    ]


def list_unused_fields(options: FluxOptions) -> list[str]:
    """Return the optional atmosphere fields that `options` replaces by a formula over both water and ice."""
    components = [
        component
        for component in FluxSourceFlags._fields
        if not getattr(options.water, component) and not getattr(options.ice, component)
    ]
    names = [name for component in components for name in _GROUPS.get(component, (component,))]
    return names if options.use_atmosphere_snowfall else [*names, "snowfall"]


def describe_flux_sources(options: FluxOptions, scheme: str) -> dict[str, str]:
    """Describe the source of each flux, for `seamline check` and the `flux_sources` output attribute."""
    native = "the atmosphere"
    bulk = "the ECMWF bulk kernel" if scheme == "kernel" else f"AirSeaFluxCode's {scheme} method"
    from_water = f"{native}, blended toward bulk formulae among ice" if options.blend_leads else native
    descriptions = {}
    for component in FluxSourceFlags._fields:
        group = "stress" if component == "stress" else "heat"
        over_water = "the water's albedo and emissivity" if component in _GROUPS["radiation"] else bulk
        for surface, from_atmosphere, formula in (
            ("water", from_water, over_water),
            ("ice", native, "the CORE formulae"),
        ):
            source = from_atmosphere if getattr(getattr(options, surface), component) else formula
            enabled = getattr(options.enabled, f"{group}_{surface}")
            descriptions[f"{component.replace('_', ' ')} over {surface}"] = (
                source if enabled else "switched off"
            )
    rule = f"the snow rule, at {options.snow_temperature:g} K"
    for name, source, enabled in (
        ("evaporation", "the latent heat over water", options.enabled.evaporation),
        ("sublimation", "the latent heat over ice", options.enabled.sublimation),
        ("precipitation", native, options.enabled.precipitation),
        ("snow", native if options.use_atmosphere_snowfall else rule, options.enabled.precipitation),
    ):
        descriptions[name] = source if enabled else "switched off"
    return descriptions
