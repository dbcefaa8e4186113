"""The progress lines of a redirected run, and the history's sparkline."""

import numpy as np

from coupler.cli.progress import ProgressLines
from coupler.cli.status_view import format_sparkline
from coupler.rundir.status import MemberStatus, RunStatus


def test_line_intervals_double_up_to_ten_minutes_and_end_with_the_member(capsys):
    clock, line_times = [0], []
    lines = ProgressLines(lambda: clock[0])
    for clock[0] in range(4000):
        state = "running" if clock[0] < 2000 else "failed"
        member = MemberStatus(name="m00", state=state, date="2001-01-01", committed="2001-01-01")
        lines.show_status(RunStatus(state=state, members=(member,)))
        line_times += [clock[0]] * len(capsys.readouterr().out.splitlines())
    assert line_times == [0, 5, 10, 20, 40, 80, 160, 320, 640, 1240, 1840, 2000]


def test_a_sparkline_keeps_the_order_of_its_values():
    rng = np.random.default_rng(0)
    for _ in range(50):
        values = rng.normal(rng.uniform(-300, 300), 10, 24)
        bars = np.array(list(format_sparkline(values.tolist(), resolution=0.01)))[values.argsort()].tolist()
        assert bars == sorted(bars) and (bars[0], bars[-1]) == ("▁", "█")


def test_a_sparkline_does_not_magnify_changes_below_the_printed_precision():
    assert format_sparkline([18.0, 18.001, 18.002], resolution=0.01) == "▁▁▁"
