"""A stub NEMO executable that replays a recording of real NEMO, in NEMO's order of OASIS calls.

It reads the namelists and imports nothing from Seamline, so it independently tests the files that Seamline wrote.
Its SST is the recorded one, plus `WARMING` per hour since step 0, plus a small multiple of the heat received.
A file `fault` with a kind and a step, such as `nan 4`, injects that fault. A file `renamed` with pairs of field
names makes it a patched NEMO.
"""

import sys
from pathlib import Path

import cftime
import f90nml
import netCDF4
import numpy as np

WARMING = 0.01  # K
FRAME = 21600  # s between the recording's frames
EAST_NORTH = ("spherical", "eastward-northward", "T")
DECLARED = {  # as in sbccpl.F90; an option that is not here stops the program
    ("sn_snd_temp", "oce and ice"): "O_SSTSST O_TepIce",
    ("sn_snd_alb", "weighted ice"): "O_AlbIce",
    ("sn_snd_thick", "ice and snow"): "OIceFrc OIceTck OSnwTck",
    ("sn_snd_crt", "oce and ice", *EAST_NORTH): "O_OCurx1 O_OCury1 O_IVelx1 O_IVely1",
    ("sn_rcv_tau", "oce and ice", *EAST_NORTH): "O_OTaux1 O_OTauy1 O_ITaux1 O_ITauy1",
    ("sn_rcv_rnf", "coupled"): "O_Runoff",
    ("sn_rcv_cal", "coupled"): "OCalving",
    ("sn_rcv_emp", "conservative"): "OTotRain OTotSnow OTotEvap OIceEvap",
    ("sn_rcv_qns", "oce and ice"): "O_QnsOce O_QnsIce",
    ("sn_rcv_qsr", "oce and ice"): "O_QsrOce O_QsrIce",
    ("sn_rcv_dqnsdt", "coupled"): "O_dQnsdT",
    ("sn_rcv_taumod", "coupled"): "O_TauMod",
}


def read_namelist(stem):
    merged = f90nml.read(f"{stem}_ref")
    merged.patch(f90nml.read(f"{stem}_cfg"))
    return merged


def stop(message):
    """Like NEMO, log the error and abort the job with exit code 0."""
    from mpi4py import MPI

    Path("ocean.output").write_text(f"\n  ===>>> : E R R O R\n          ===========\n\n {message}\n")
    MPI.COMM_WORLD.Abort(0)


def list_declared_fields(coupling):
    names = {"snd": [], "rcv": []}
    for entry, arguments in coupling.items():
        if entry.startswith("sn_") and arguments != "none" and arguments[0] != "none":
            key = (entry, arguments[0], *filter(None, arguments[2:]))
            if key not in DECLARED or arguments[1] != "no":
                stop(f"sbc_cpl_init: wrong definition of {entry}%cldes")
            names[entry[3:6]] += DECLARED[key].split()
    return names["snd"], names["rcv"]


def compute_surface(recording, seconds, heat):
    """The recording holds temperature and thicknesses weighted by the ice fraction."""
    names = " ".join(names for key, names in DECLARED.items() if "snd" in key[0]).split()
    state = {name: np.float64(recording[name][seconds // FRAME % 12]) for name in names}
    ice = state["OIceFrc"]
    for name, without_ice in {"O_TepIce": 273.15, "OIceTck": 0, "OSnwTck": 0}.items():
        state[name] = np.where(ice > 0, state[name] / np.where(ice > 0, ice, 1), without_ice)
    state["O_SSTSST"] += WARMING * seconds / 3600 + 1e-12 * heat
    return state


def read_restart(run, ice):
    for directory, name in [(run["cn_ocerst_indir"], run["cn_ocerst_in"]), (".", ice["cn_icerst_in"])]:
        if not Path(directory, f"{name}.nc").exists():
            stop(f"iom_open ~~~ File {name}.nc* not found")
    with netCDF4.Dataset(f"{run['cn_ocerst_in']}.nc") as file:
        if run["nn_rstctl"] and file["kt"][:] + 1 != run["nn_it000"]:
            stop("===>>>> : problem with nit000 for the restart")
        return np.array(file["heat"][:])


def write_fields(path, fields, **attributes):
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.setncatts(attributes)
        file.createVariable("kt", "f8")[:] = attributes["kt"]
        for dimension, size in zip("yx", next(iter(fields.values())).shape, strict=True):
            file.createDimension(dimension, size)
        for name, values in fields.items():
            file.createVariable(name, "f8", ("y", "x"))[:] = values


def main(recording_path):
    import pyoasis

    component = pyoasis.Component("oceanx")
    ocean, ice = read_namelist("namelist"), read_namelist("namelist_ice")["nampar"]
    run, step = ocean["namrun"], round(ocean["namdom"]["rn_dt"])
    fault, fault_step = Path("fault").read_text().split() if Path("fault").exists() else ("", 0)
    recording = netCDF4.Dataset(recording_path)
    recording.set_auto_mask(False)
    shape = recording["tmask"].shape
    heat = read_restart(run, ice) if run["ln_rstart"] else np.zeros(shape)
    Path("ocean.output").write_text("AAAAAAAA\n")

    sent, received = list_declared_fields(ocean["namsbc_cpl"])
    partition = pyoasis.SerialPartition(heat.size)
    renamed = (
        dict(map(str.split, Path("renamed").read_text().splitlines())) if Path("renamed").exists() else {}
    )
    variables = {name: pyoasis.Var(renamed.get(name, name), partition, pyoasis.OASIS.OUT) for name in sent}
    variables |= {
        name: pyoasis.Var(renamed.get(name, name), partition, pyoasis.OASIS.IN) for name in received
    }
    if not ocean["namsbc"]["ln_cpl"] or not all(variable.is_active for variable in variables.values()):
        stop("real NEMO would now continue with fluxes that it never received")
    component.enddef()

    calendar = {0: "noleap", 1: "proleptic_gregorian", 30: "360_day"}[run["nn_leapy"]]
    start = cftime.datetime.strptime(f"{run['nn_date0']:08d}{run['nn_time0']:04d}", "%Y%m%d%H%M", calendar)
    fluxes = {name: np.full(shape, np.nan) for name in received}
    for kt in range(run["nn_it000"], run["nn_itend"] + 1):
        date = (kt - run["nn_it000"]) * step
        codes = {variables[name].get(date, values) for name, values in fluxes.items()}
        if codes != {pyoasis.OASIS.OK} and run["nn_write"] > 0:
            when = cftime.num2date(date, f"seconds since {start}", calendar)
            write_fields(f"received_{kt:04d}.nc", fluxes, kt=kt, date=str(when), calendar=calendar)
        heat += fluxes["O_QnsOce"] * step
        state = compute_surface(recording, kt * step, heat)
        Path("time.step").write_text(f"{kt:9d}\n")
        if kt >= int(fault_step) and fault == "nan":
            state["O_SSTSST"][70, 60] = np.nan
        if kt >= int(fault_step) and fault == "blowup":
            stop("stp_ctl: |ssh| > 20 m  or  |U| > 10 m/s")
        if kt >= int(fault_step) and fault == "clock":
            date += 10**9
        if kt == run["nn_stock"]:
            for name in (run["cn_ocerst_out"], ice["cn_icerst_out"]):
                write_fields(f"{run['cn_exp']}_{kt:08d}_{name}.nc", {"heat": heat}, kt=kt)
        for name in sent:
            variables[name].put(date, state[name])


if __name__ == "__main__":
    main(sys.argv[1])
