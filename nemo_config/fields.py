"""NEMO's coupling fields by version. The namelist overrides, namcouple and conversions derive from this table.

NEMO's units and signs are those of `seamline.fields`. Only the reference area of a value can differ.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from seamline.errors import SetupError


@dataclass(frozen=True)
class NemoField:
    """One OASIS field, and the entry of `namsbc_cpl` that enables it."""

    name: str  # the OASIS name in NEMO
    field: str  # in `OCEAN_SURFACE_FIELDS`, `OCEAN_FLUX_FIELDS` or `RUNOFF_FIELDS`
    entry: str
    option: str
    versions: tuple[str, ...] | None = None  # None for all
    weight: Literal["water", "ice"] | None = None  # NEMO sends it multiplied by this fraction
    mixed_with: str | None = None  # send the area-weighted mean of `field` and this flux over ice

    @property
    def is_sent_by_nemo(self) -> bool:
        return self.entry.startswith("sn_snd")

    @property
    def router_name(self) -> str:
        """The field's name in the router. OASIS requires it to differ from NEMO's."""
        return f"{'B' if self.name.startswith('A') else 'A'}{self.name[1:]}"


_BOTH, _WEIGHTED, _MEAN = "oce and ice", "weighted oce and ice", "conservative"
_BEFORE_4_2, _BEFORE_5 = ("3.6", "4.0"), ("3.6", "4.0", "4.2")

FIELDS = (
    # "oce and weighted ice" would send conservative temperature unconverted under TEOS-10.
    NemoField("O_SSTSST", "sea_temperature", "sn_snd_temp", _BOTH),
    NemoField("O_TepIce", "ice_temperature", "sn_snd_temp", _BOTH),
    # The unweighted option fills ice-free cells from an array that NEMO never sets.
    NemoField("O_AlbIce", "ice_albedo", "sn_snd_alb", "weighted ice", weight="ice"),
    NemoField("OIceFrc", "ice_fraction", "sn_snd_thick", "ice and snow"),
    NemoField("OIceTck", "ice_thickness", "sn_snd_thick", "ice and snow"),
    NemoField("OSnwTck", "snow_thickness", "sn_snd_thick", "ice and snow"),
    NemoField("O_OCurx1", "eastward_current", "sn_snd_crt", _BOTH, ("5.0",)),
    NemoField("O_OCury1", "northward_current", "sn_snd_crt", _BOTH, ("5.0",)),
    NemoField("O_IVelx1", "eastward_ice_velocity", "sn_snd_crt", _BOTH, ("5.0",)),
    NemoField("O_IVely1", "northward_ice_velocity", "sn_snd_crt", _BOTH, ("5.0",)),
    NemoField("O_OCurx1", "eastward_current", "sn_snd_crt", _WEIGHTED, _BEFORE_5, "water"),
    NemoField("O_OCury1", "northward_current", "sn_snd_crt", _WEIGHTED, _BEFORE_5, "water"),
    NemoField("O_IVelx1", "eastward_ice_velocity", "sn_snd_crt", _WEIGHTED, _BEFORE_5, "ice"),
    NemoField("O_IVely1", "northward_ice_velocity", "sn_snd_crt", _WEIGHTED, _BEFORE_5, "ice"),
    NemoField("O_OTaux1", "eastward_stress_water", "sn_rcv_tau", _BOTH),
    NemoField("O_OTauy1", "northward_stress_water", "sn_rcv_tau", _BOTH),
    NemoField("O_ITaux1", "eastward_stress_ice", "sn_rcv_tau", _BOTH),
    NemoField("O_ITauy1", "northward_stress_ice", "sn_rcv_tau", _BOTH),
    # Without this field, 5.0 computes half the true modulus.
    NemoField("O_TauMod", "stress_modulus_water", "sn_rcv_taumod", "coupled"),
    # NEMO derives the lead flux from a cell mean by dividing by the lead fraction, which changes between exchanges.
    # So send the open-water flux, except before 4.2: 3.6 and 4.0.1 would add the ice flux once per category.
    NemoField("O_QsrOce", "solar_water", "sn_rcv_qsr", _BOTH, ("4.2", "5.0")),
    NemoField("O_QsrIce", "solar_ice", "sn_rcv_qsr", _BOTH, ("4.2", "5.0")),
    NemoField("O_QnsOce", "nonsolar_water", "sn_rcv_qns", _BOTH, ("4.2", "5.0")),
    NemoField("O_QnsIce", "nonsolar_ice", "sn_rcv_qns", _BOTH, ("4.2", "5.0")),
    NemoField("O_QsrMix", "solar_water", "sn_rcv_qsr", _MEAN, _BEFORE_4_2, mixed_with="solar_ice"),
    NemoField("O_QsrIce", "solar_ice", "sn_rcv_qsr", _MEAN, _BEFORE_4_2),
    NemoField("O_QnsMix", "nonsolar_water", "sn_rcv_qns", _MEAN, _BEFORE_4_2, mixed_with="nonsolar_ice"),
    NemoField("O_QnsIce", "nonsolar_ice", "sn_rcv_qns", _MEAN, _BEFORE_4_2),
    NemoField("O_dQnsdT", "nonsolar_ice_slope", "sn_rcv_dqnsdt", "coupled"),
    NemoField("OTotRain", "rain", "sn_rcv_emp", _MEAN),
    NemoField("OTotSnow", "snow", "sn_rcv_emp", _MEAN),
    NemoField("OTotEvap", "evaporation", "sn_rcv_emp", _MEAN),
    NemoField("OIceEvap", "sublimation", "sn_rcv_emp", _MEAN),
)
_RUNOFF_FIELDS = (
    NemoField("O_Runoff", "runoff", "sn_rcv_rnf", "coupled"),
    NemoField("OCalving", "calving", "sn_rcv_cal", "coupled"),  # NEMO removes its heat of melting
)
VECTOR_ENTRIES = ("sn_snd_crt", "sn_rcv_tau")


@dataclass(frozen=True)
class Version:
    """A NEMO release line, with its version-specific namelist keys and fields."""

    name: str
    identifying_key: str  # in its namelist_ref, and in that of no later version
    time_step_key: str = "namdom.rn_dt"
    flux_distribution_key: str = "ice.namsbc.nn_flxdist"
    ice_group: str = "ice.nampar"  # holds the category and layer counts, and the restart name
    calls_xios_enddef: bool = False  # whether it always calls xios_oasis_enddef
    renamed: tuple[tuple[str, str], ...] = ()  # pairs of a standard field name and a patched NEMO's name
    receives_runoff: bool = False

    @cached_property
    def fields(self) -> list[NemoField]:
        names = dict(self.renamed)
        standard_fields = [field for field in FIELDS if field.versions is None or self.name in field.versions]
        standard_fields += _RUNOFF_FIELDS if self.receives_runoff else ()
        return [replace(field, name=names.get(field.name, field.name)) for field in standard_fields]

    @property
    def surface(self) -> list[NemoField]:
        return [field for field in self.fields if field.is_sent_by_nemo]

    @property
    def fluxes(self) -> list[NemoField]:
        return [field for field in self.fields if not field.is_sent_by_nemo]

    def with_runoff(self, receives_runoff: bool = True) -> Version:
        return replace(self, receives_runoff=receives_runoff)

    def rename_fields(self, names: dict[str, str]) -> Version:
        """Return a copy whose fields are renamed by `names`, the value of `ocean.rename`."""
        standard_names = [field.name for field in self.with_runoff().fields]
        if unknown := sorted(names.keys() - set(standard_names)):
            raise SetupError(
                f"ocean.rename names {unknown[0]}, which Seamline does not exchange with NEMO {self.name}.",
                f"The fields are {', '.join(standard_names)}.",
            )
        version = replace(self, renamed=tuple(names.items()))
        name_counts = Counter(
            name for field in version.with_runoff().fields for name in (field.name, field.router_name)
        )
        if max(name_counts.values()) > 1:
            raise SetupError(
                f"ocean.rename={names} gives two fields names that differ at most in the first letter.",
                "Give each a distinct name.",
            )
        return version


# Version detection tests the identifying keys in this order.
VERSIONS = {
    version.name: version
    for version in (
        Version("3.6", "namsbc.ln_blk_core", "namdom.rn_rdt", "namsbc.nn_limflx", "ice.namicerun"),
        Version("4.0", "namdom.rn_rdt", "namdom.rn_rdt"),
        Version("4.2", "namdom.ln_linssh"),
        Version("5.0", "namdom.rn_dt", calls_xios_enddef=True),
    )
}
