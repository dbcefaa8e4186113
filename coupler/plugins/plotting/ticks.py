"""The ticks of time, month, longitude and latitude axes."""

import calendar
from typing import Any

import numpy as np
from cartopy.mpl.ticker import LatitudeFormatter, LongitudeFormatter
from matplotlib.ticker import MaxNLocator

_MIN_TICK_SPACING = 0.45  # inches
_MONTH_STARTS = (
    np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30]) / 365
)  # as fractions of a year; within two days in every calendar


def _find_month(decimal_year: float) -> int:
    """Return the months since January of year 0."""
    year, fraction = divmod(decimal_year, 1)
    return 12 * int(year) + int(np.searchsorted(_MONTH_STARTS, fraction, "right")) - 1


def _convert_to_decimal_year(month: int) -> float:
    return month // 12 + _MONTH_STARTS[month % 12]


def _count_intervals(axes: Any) -> int:
    return min(max(int(axes.bbox.width / axes.figure.dpi / _MIN_TICK_SPACING), 4), 10)


def set_time_ticks(axes: Any) -> None:
    """Label an x axis in decimal years with calendar dates: each tick is the start of a year or a month."""
    first, last = _find_month(axes.dataLim.x0), _find_month(axes.dataLim.x1) + 1
    interval_count = _count_intervals(axes)
    if step := next((step for step in (1, 2, 3, 6) if last - first <= step * interval_count), 0):
        months = range(first + -first % step, last + 1, step)
        labels = [
            calendar.month_abbr[month % 12 + 1] + f"\n{month // 12}" * (month % 12 == 0 or month == months[0])
            for month in months
        ]
        axes.set_xticks(list(map(_convert_to_decimal_year, months)), labels)
        axes.set_xlim(_convert_to_decimal_year(first), _convert_to_decimal_year(last))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(interval_count, integer=True, steps=(1, 2, 5, 10)))
        axes.set(xlim=(first // 12, -(-last // 12)), xlabel="Year")


def set_month_ticks(axes: Any) -> None:
    axes.set_xticks([1, 4, 7, 10], ["Jan", "Apr", "Jul", "Oct"])


def set_degree_ticks(axes: Any, is_latitude: bool) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(_count_intervals(axes) + 2, steps=(1, 2, 3, 6, 10)))
    axes.xaxis.set_major_formatter(LatitudeFormatter() if is_latitude else LongitudeFormatter())
