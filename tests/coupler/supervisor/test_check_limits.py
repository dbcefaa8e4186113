import resource

from tests.helpers.cli import make_run, run_cli


def test_check_takes_seconds_at_the_largest_run_size(tmp_path):
    make_run(tmp_path, length="10000 years", leg_length="2 months", members=100)
    seconds_before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert " TB of output" in run_cli("check", tmp_path, expect=2)  # the last of its checks
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - seconds_before < 30
