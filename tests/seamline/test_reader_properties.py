"""One field, saved in seeded random combinations of forms, gives the same values through every reader."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from atmos_adapter.files.catalog import FileCatalog
from coupler.plugins.emulators.reading import read_annual_dataset
from coupler.plugins.sources import open_sources

LAT, LON = np.arange(-75.0, 90, 30), np.arange(15.0, 360, 30)
TIMES = pd.date_range("2003-01-01", periods=24, freq="MS")
UNITS = {
    "K": (1, 0),
    "degC": (1, -273.15),
    "deg. C": (1, -273.15),
    "°F": (1.8, -459.67),
    "degF": (1.8, -459.67),
}
TOLERANCE = 2e-3  # K; the packing's resolution


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def encode_time(data, rng):
    """Return `data` with its dimension `time` in one of the forms that date a monthly mean."""
    form = pick(rng, ["offsets", "julian", "integers", "reference time", "empty bounds", "months"])
    days = (TIMES - pd.Timestamp("2001-01-01")).days.to_numpy()
    unit, scale = pick(rng, [("days", 1), ("hours", 24), ("microseconds", 86400e6)])
    attributes = {
        "units": f"{unit} since 2001-01-01",
        "calendar": "julian" if form == "julian" else "standard",
    }
    if form == "integers":
        return data.rename(time="date").assign_coords(date=TIMES.strftime("%Y%m%d").astype(int))
    if form == "months":
        return data.assign_coords(time=("time", np.arange(24), {"units": "months since 2003-01-01"}))
    if form == "reference time":
        reference = "time", (days - 20) * scale, attributes | {"standard_name": "forecast_reference_time"}
        return data.assign_coords(time=reference, valid_time=("time", days * scale, attributes))
    if form == "empty bounds":
        data = data.assign(time_bnds=(("time", "bnds"), np.full((24, 2), np.nan)))
    return data.assign_coords(time=("time", days * scale, attributes))


def pack_values(values, rng):
    """Return the stored array and its attributes."""
    offset, scale = float(values.min()), float(np.ptp(values)) / 60000
    counts = np.rint((values - offset) / scale)
    return pick(
        rng,
        [
            (values, {}),
            (values.astype("f4"), {}),
            ((counts - 30000).astype("i2"), {"scale_factor": scale, "add_offset": offset + 30000 * scale}),
            (
                counts.astype("u2").view("i2"),
                {"scale_factor": scale, "add_offset": offset, "_Unsigned": "true"},
            ),
        ],
    )


def save_in_random_form(expected, rng, directory):
    """Return the path, the variable's name and the dataset."""
    units, name = pick(rng, UNITS), pick(rng, ["tas", "t2m", "TMP2m", "TREFHT", "temperature"])
    stored, attributes = pack_values(expected * UNITS[units][0] + UNITS[units][1], rng)
    attributes |= {"units": units, "standard_name": "air_temperature" if name == "temperature" else "unknown"}
    data = xr.Dataset({name: (("time", "lat", "lon"), stored, attributes)}, {"lat": LAT, "lon": LON})
    if rng.random() < 0.5:
        data = data.isel(lat=slice(None, None, -1))
    if rng.random() < 0.5:
        data = data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon")
    if rng.random() < 0.3:
        data = data.expand_dims(pick(rng, ["height", "number", "expver"]))
    data = data.transpose(*rng.permutation(list(data.dims)).tolist())
    data = encode_time(data, rng)
    data = data.rename(
        pick(rng, [{}, {"lat": "Latitude", "lon": "Longitude"}, {"lat": "grid_yt", "lon": "grid_xt"}])
    )
    file_format = pick(rng, ["NETCDF4", "NETCDF3_64BIT", "zarr 2", "zarr 3"])
    if file_format.startswith("zarr"):
        pytest.importorskip("zarr")
        data.to_zarr(path := directory / "field.zarr", zarr_format=int(file_format[-1]), consolidated=False)
    else:
        data.to_netcdf(path := directory / "field.nc", format=file_format, engine="netcdf4")
    return path, name, data


@pytest.mark.filterwarnings("ignore:The time bounds 'time_bnds'")
@pytest.mark.parametrize("seed", range(40))
def test_every_reader_returns_the_saved_field(seed, tmp_path):
    rng = np.random.default_rng(seed)
    expected = 250 + 45 * np.cos(np.radians(LAT))[:, None] + rng.normal(0, 3, (24, len(LAT), len(LON)))
    path, _, in_memory = save_in_random_form(expected, rng, tmp_path)

    for source in (path, tmp_path, in_memory):
        tas = open_sources([source])[0].members[0]["tas"].array()
        np.testing.assert_allclose(tas, expected, atol=TOLERANCE)
        assert tas.start.dt.strftime("%Y-%m-%d").values.tolist() == TIMES.strftime("%Y-%m-%d").tolist()

    days = TIMES.days_in_month.to_numpy().reshape(2, 12, 1)
    annual_means = (expected.reshape(2, 12, -1) * days).sum(axis=1) / days.sum(axis=1)
    np.testing.assert_allclose(read_annual_dataset(path).values, annual_means, atol=TOLERANCE)

    catalog = FileCatalog([path], {})
    (variable,) = catalog.find_variables("air_temperature")
    forcing = [catalog.read_record(variable, record, LON, LAT) for record in range(24)]
    np.testing.assert_allclose(forcing, expected, atol=TOLERANCE)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is not supported")
@pytest.mark.parametrize("seed", range(40))
def test_aces_reader_returns_the_saved_field(seed, tmp_path):
    from atmos_adapter.ace.model_file import ModelFile

    rng = np.random.default_rng(seed)
    expected = rng.uniform(250, 300, (24, len(LAT), len(LON)))
    path, name, _ = save_in_random_form(expected, rng, tmp_path)
    with ModelFile(path, "forcing file", [name], (LAT, LON)) as file:
        np.testing.assert_allclose([file.read(index)[name] for index in range(24)], expected, atol=TOLERANCE)
        assert [(date.year, date.month) for date in file.read_dates()] == [(t.year, t.month) for t in TIMES]
