from datetime import datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seamline.time import Duration, Window, format_date, normalize_calendar, parse_date

GREGORIAN = "proleptic_gregorian"


@pytest.mark.parametrize(
    "text",
    [
        "1951-02-03",
        "1951/2/3",
        "3 Feb 1951",
        "February 3, 1951",
        "19510203",
        "1951-02-03T00:00:00Z",
        " 1951.02.03 00:00",
        "1951-02-03T0000",
    ],
)
def test_spellings_of_a_date(text):
    assert format_date(parse_date(text, GREGORIAN)) == "1951-02-03"


@pytest.mark.parametrize("text", ["03/02/1951", "3 Foo 1951", "1951", "1951-02-03T00:00+02:00", "1951-02-30"])
def test_ambiguous_and_impossible_dates_are_refused(text):
    with pytest.raises(ValueError, match="1951"):
        parse_date(text, GREGORIAN)


@pytest.mark.parametrize(
    ("text", "duration"),
    [
        ("70 years", Duration(months=840)),
        ("1 Month", Duration(months=1)),
        ("0.5yr", Duration(months=6)),
        ("10d", Duration(seconds=864000)),
        ("1.5 HOURS", Duration(seconds=5400)),
        ("2 weeks", Duration(seconds=1209600)),
        ("30 s", Duration(seconds=30)),
        ("1-12:00:00", Duration(seconds=129600)),
    ],
)
def test_spellings_of_a_length(text, duration):
    assert Duration.parse(text) == duration == Duration.parse(str(duration))


@pytest.mark.parametrize("text", ["10", "1 m", "5 ms", "0 days", "-1 day", "1.5 months", "ten days"])
def test_unclear_lengths_are_refused(text):
    with pytest.raises(ValueError, match="length"):
        Duration.parse(text)


@settings(derandomize=True, deadline=None)
@given(st.datetimes(datetime(1700, 1, 1), datetime(2100, 1, 1)), st.integers(1, 1200))
def test_months_add_as_in_pandas(moment, months):
    moment = moment.replace(microsecond=0)
    expected = pd.Timestamp(moment) + pd.DateOffset(months=months)
    result = Duration(months=months).add_to(parse_date(moment.isoformat(), GREGORIAN))
    assert result.isoformat() == expected.isoformat()
    assert parse_date(format_date(result), GREGORIAN) == result


@pytest.mark.parametrize(
    ("calendar", "days"), [("Gregorian", (28, 29, 28, 28)), ("365_day", (28,) * 4), ("360-day", (30,) * 4)]
)
def test_length_of_february_in_each_calendar_beyond_2262(calendar, days):
    for year, count in zip((1900, 2000, 2100, 2300), days, strict=True):
        first = parse_date(f"{year}-02-01", normalize_calendar(calendar))
        assert len(Window(first, Duration(months=1).add_to(first)).split(timedelta(hours=6))) == 4 * count
