import pytest

from nemo_config import logs
from tests.shared_data import get_shared_file


def read_recorded_log(name):
    return get_shared_file(f"nemo5_orca2/logs/{name}.txt").read_text()


@pytest.mark.parametrize(
    ("parts", "expected_suffix"),
    [
        (
            ["badnamelist.first_error", "badnamelist.ocean.output"],
            ": sbc_cpl_init: wrong definition of sn_snd_alb%cldes",
        ),
        (["blowup.ocean.output"], "kt 5 Sal max 40.64 at i j k 147 96 1 MPI rank 0"),
        (["nan.ocean.output"], "kt 8 Sal max NaN at i j k 50 2 1 MPI rank 0"),
    ],
)
@pytest.mark.parametrize("name", ["ocean.output", "ocean.output_0007"])
def test_first_nemo_error_is_reported_from_any_rank(tmp_path, parts, expected_suffix, name):
    (tmp_path / "ocean.output").write_text(read_recorded_log("ok.ocean.output"))
    (tmp_path / name).write_text("\n".join(map(read_recorded_log, parts)))
    assert logs.find_fatal_error(tmp_path).endswith(expected_suffix)


def test_log_without_errors_does_not_prove_a_clean_end(tmp_path):
    assert logs.read_last_step(tmp_path) is None
    (tmp_path / "ocean.output").write_text(read_recorded_log("ok.ocean.output"))
    (tmp_path / "time.step").write_text(read_recorded_log("ok.time.step"))
    (tmp_path / "debug.root.01").write_text(" oasis_terminate SUCCESSFUL RUN\n")
    (tmp_path / "debug.root.02").write_text("")
    assert (logs.find_fatal_error(tmp_path), logs.read_last_step(tmp_path)) == (None, 80)
    assert not logs.has_terminated_cleanly(tmp_path)
    (tmp_path / "debug.root.02").write_text(" oasis_terminate SUCCESSFUL RUN\n")
    assert logs.has_terminated_cleanly(tmp_path)


@pytest.mark.parametrize(
    ("line", "is_fatal"),
    [
        (" oasis_advance_run ERROR: model time beyond namcouple maxtime 1000016200 43200", True),
        (" (oasis_coupler_setup) ERROR: namcouple variable not used: O_TauMod", True),
        (" (oasis_mpi_chkerr) ERROR: MPI_ERR_PROC_FAILED", False),
        (" (oasis_abort) ABORT: message = another component has exited", False),
    ],
)
def test_only_oasis_configuration_errors_are_fatal(tmp_path, line, is_fatal):
    (tmp_path / "debug.root.01").write_text(line + "\n")
    assert bool(logs.find_fatal_error(tmp_path)) == is_fatal
    assert logs.find_oasis_error(tmp_path).endswith(line.strip())
