"""The cost, throughput and waiting times of a member."""

import statistics
import time
from collections import defaultdict, deque
from typing import Any

_SECONDS_PER_YEAR = 365.25 * 86400
_THROUGHPUT_SAMPLE_SECONDS = 600.0  # of wall time
_MIN_THROUGHPUT_SAMPLES = 4


def _sum_by_key(*summands: dict[str, float]) -> defaultdict[str, float]:
    total = defaultdict[str, float](float)
    for summand in summands:
        for key, seconds in summand.items():
            total[key] += seconds
    return total


class ResourceUsage:
    """Accumulates seconds over all jobs of a run. An uncommitted leg adds cost, but no simulated time.

    Args:
        totals: `MemberStatus.totals` from the previous job, or empty.
    """

    def __init__(self, totals: dict[str, float]) -> None:
        self._totals = _sum_by_key(totals)
        self._uncommitted: dict[str, float] = {}
        self._last_update_time: float | None = None
        self._job_wall_seconds = self._leg_wall_seconds = 0.0
        self._sample_start = (0.0, self._totals["simulated"])  # wall and simulated seconds
        self._throughputs: deque[float] = deque(maxlen=1000)

    def record_progress(
        self, core_count: int, gpu_count: float, simulated_seconds: float, router_seconds: dict[str, float]
    ) -> None:
        """Add the wall time since the last call. Both `_seconds` arguments count from the leg's start."""
        now = time.monotonic()
        elapsed, self._last_update_time = now - (self._last_update_time or now), now
        cost = {"wall": elapsed, "core": core_count * elapsed, "gpu": gpu_count * elapsed}
        self._totals = _sum_by_key(self._totals, cost)
        router_totals = {f"router_{key}": value for key, value in router_seconds.items()}
        self._uncommitted = {"simulated": simulated_seconds, **router_totals}
        self._job_wall_seconds += elapsed
        self._leg_wall_seconds += elapsed
        start_wall, start_simulated = self._sample_start
        if (sample_seconds := self._job_wall_seconds - start_wall) >= _THROUGHPUT_SAMPLE_SECONDS:
            total_simulated = self._totals["simulated"] + simulated_seconds
            self._throughputs.append(max(total_simulated - start_simulated, 0) / sample_seconds)
            self._sample_start = (self._job_wall_seconds, total_simulated)

    def end_leg(self, is_committed: bool) -> None:
        leg_totals, self._uncommitted = self._uncommitted, {}
        if is_committed:
            last_leg = {
                "last_leg_wall": self._leg_wall_seconds,
                "last_leg_simulated": leg_totals["simulated"],
            }
            self._totals = _sum_by_key(self._totals, leg_totals) | last_leg
        self._leg_wall_seconds = 0.0

    def estimate_wall_seconds(self, simulated_seconds: float) -> float:
        """Extrapolate from the throughput of the last committed leg. Returns 0 if there is none."""
        return simulated_seconds * self._totals["last_leg_wall"] / (self._totals["last_leg_simulated"] or 1)

    def compute_slowdown(self) -> float:
        """Return the ratio of this job's median throughput to that of the last ten minutes."""
        throughputs = list(self._throughputs)
        if len(throughputs) < _MIN_THROUGHPUT_SAMPLES or not (median := statistics.median(throughputs)):
            return 1.0
        return median / max(throughputs[-1], median / 1000)

    def compute_figures(self, remaining_simulated_seconds: float) -> dict[str, Any]:
        """Return the throughput, cost and waiting attributes of `MemberStatus`."""
        committed_totals = dict(self._totals)
        totals = _sum_by_key(committed_totals, self._uncommitted)

        def divide(numerator: str, denominator: str, factor: float = 1.0) -> float | None:
            return factor * totals[numerator] / totals[denominator] if totals[denominator] else None

        return {
            "simulated_years_per_day": divide("simulated", "wall", 86400 / _SECONDS_PER_YEAR) or None,
            "seconds_left": divide("wall", "simulated", remaining_simulated_seconds),
            "core_hours_per_simulated_year": divide("core", "simulated", _SECONDS_PER_YEAR / 3600),
            "gpu_hours_per_simulated_year": divide("gpu", "simulated", _SECONDS_PER_YEAR / 3600),
            "ocean_waiting_share": divide("router_ocean_waiting", "router_wall"),
            "waiting_for_atmosphere_share": divide("router_waiting_for_atmosphere", "router_wall"),
            "totals": committed_totals,
        }
