import numpy as np
import pytest

from nemo_config.conversion import convert_fluxes_to_nemo, convert_surface_from_nemo
from nemo_config.fields import VERSIONS
from seamline.fields import OCEAN_FLUX_FIELDS, OCEAN_SURFACE_FIELDS

ICE = np.array([0, 1e-10, 0.005, 0.25, 0.997])


def make_nemo_fields(version, **replaced):
    """Return the fields that NEMO sends, by the formulae of sbc_cpl_snd."""
    water_weight, ice_weight = (1, 1) if version == "5.0" else (1 - ICE, ICE)
    fields = {"O_SSTSST": 271.5, "O_TepIce": np.where(ICE > 0, 250, 273.15), "O_AlbIce": 0.7 * ICE}
    fields |= {"OIceFrc": ICE, "OIceTck": 2.0 * (ICE > 0), "OSnwTck": 0.3 * (ICE > 0)}
    fields |= {"O_OCurx1": 0.1 * water_weight, "O_OCury1": -0.2 * water_weight}
    fields |= {"O_IVelx1": 0.3 * ice_weight, "O_IVely1": -0.4 * ice_weight}
    return {name: np.float32(values + np.zeros(ICE.size)) for name, values in (fields | replaced).items()}


@pytest.mark.parametrize("version", VERSIONS.values(), ids=VERSIONS)
def test_each_version_exchanges_every_field_once_under_one_option(version):
    assert sorted(field.field for field in version.surface) == sorted(OCEAN_SURFACE_FIELDS)
    assert sorted(field.field for field in version.fluxes) == sorted(OCEAN_FLUX_FIELDS)
    assert len({field.router_name for field in version.fields}) == len(version.fields)
    options = {(field.entry, field.option) for field in version.fields}
    assert len(options) == len(dict(options))


@pytest.mark.parametrize("version", VERSIONS)
def test_area_weights_are_removed_exactly_once(version):
    surface = convert_surface_from_nemo(make_nemo_fields(version), VERSIONS[version])
    expected = {"sea_temperature": 271.5, "ice_temperature": 250, "ice_albedo": 0.7, "ice_fraction": ICE[1:]}
    expected |= {
        "ice_thickness": 2,
        "snow_thickness": 0.3,
        "eastward_current": 0.1,
        "northward_current": -0.2,
    }
    expected |= {"eastward_ice_velocity": 0.3, "northward_ice_velocity": -0.4}
    for name, field in OCEAN_SURFACE_FIELDS.items():
        np.testing.assert_allclose(surface[name][1:], expected[name], rtol=2e-5)  # 1 - 0.997 in float32
        assert field.valid[0] <= surface[name][0] <= field.valid[1]
    assert surface["ice_temperature"][0] == 271.5


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("version", VERSIONS)
def test_non_finite_values_are_preserved_with_or_without_ice(version, bad):
    for field in VERSIONS[version].surface:
        with np.errstate(invalid="ignore"):
            surface = convert_surface_from_nemo(
                make_nemo_fields(version, **{field.name: bad}), VERSIONS[version]
            )
        assert not np.isfinite(surface[field.field]).any(), field.name


def test_ice_temperature_is_clamped_only_for_trace_ice():
    def convert_temperature(value):
        return convert_surface_from_nemo(make_nemo_fields("5.0", O_TepIce=value), VERSIONS["5.0"])[
            "ice_temperature"
        ][1:]

    assert convert_temperature(177).tolist() == [200, 200, 177, 177]
    assert convert_temperature(-20).tolist() == [-20] * 4
    assert convert_temperature(1e20).min() > 1e19


def test_version_3_6_gets_the_mean_of_ice_and_water():
    fluxes = dict.fromkeys(OCEAN_FLUX_FIELDS, np.zeros(1))
    fluxes |= {"nonsolar_water": np.array([-400.0]), "nonsolar_ice": np.array([-40.0])}
    fluxes |= {"solar_water": np.array([200.0]), "nonsolar_ice_slope": np.array([-20.0])}
    sent = convert_fluxes_to_nemo(fluxes, {"ice_fraction": np.array([0.75])}, VERSIONS["3.6"], ice_steps=8)
    assert [sent[name].item() for name in ("O_QnsMix", "O_QnsIce", "O_QsrMix", "O_dQnsdT")] == [
        -130,
        -40,
        50,
        -160,
    ]
    assert fluxes["nonsolar_ice_slope"].item() == -20


def test_early_3_6_takes_all_evaporation_from_the_water():
    fluxes, surface = dict.fromkeys(OCEAN_FLUX_FIELDS, np.ones(1)), {"ice_fraction": np.zeros(1)}
    sent = convert_fluxes_to_nemo(fluxes, surface, VERSIONS["3.6"], ice_steps=1, sublimates=False)
    assert (sent["OTotEvap"].item(), sent["OIceEvap"].item(), fluxes["sublimation"].item()) == (1, 0, 1)
