"""Parsing and formatting of times of day, in user input and in file names."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.core.errors import InvalidInputError
from camtuner.core.times import format_duration, format_time_of_day, parse_duration_s, parse_file_name_time, parse_time


@pytest.mark.parametrize(
    "file_stem",
    [
        "20260331_183005",
        "2026-03-31_18_30_05",
        "gate2-2026-03-31T18:30:05Z",
        "2026-03-31_18-30-05+0200",
        "IMG_20260331_183005_1",
        "PXL_20260331_183005123",
        "192.168.1.64_01_20260331183005123_TIMING",
        "Screenshot 2026-03-31 at 6.30.05\u202fPM",
        "2026-03-31_6-30-05_PM",
        "2026.03.31 18h30m05s",
    ],
)
def test_parse_file_name_time_accepts_common_formats(file_stem):
    assert parse_file_name_time(Path(f"{file_stem}.jpg")) == 66605
    assert parse_time("18:30:05") == 66605


@pytest.mark.parametrize("file_stem", ["000123", "2026-03-31", "20260331_256100", "03-04-2026_183005"])
def test_parse_file_name_time_returns_none_for_ambiguous_or_invalid_name(file_stem):
    assert parse_file_name_time(Path(f"{file_stem}.jpg")) is None


@pytest.mark.parametrize("text", ["18:30", " 18.30", "6:30 PM", "6:30pm", "18:30:00", "2026-03-31 18:30"])
def test_parse_time_accepts_common_formats(text):
    assert format_time_of_day(parse_time(text)) == "18:30"


@pytest.mark.parametrize("text", ["", "24:00", "18:60", "13:00pm", "18", "18.5", "noon", "-1:00"])
def test_parse_time_rejects_invalid_text(text):
    with pytest.raises(InvalidInputError, match="such as 18:30"):
        parse_time(text)


@given(st.integers(0, 24 * 60 - 1))
def test_time_of_day_round_trips_through_format_and_parse(minute_of_day):
    assert parse_time(format_time_of_day(60 * minute_of_day)) == 60 * minute_of_day


@pytest.mark.parametrize(
    ("duration_s", "expected_text"),
    [(0, "0 s"), (45, "45 s"), (59.9, "1 min"), (5400, "1.5 h"), (86_400, "24 h"), (2_592_000, "30 days")],
)
def test_format_duration_selects_unit(duration_s, expected_text):
    assert format_duration(duration_s) == expected_text


@pytest.mark.parametrize(
    ("text", "expected_s"), [("2h", 7200), ("45 min", 2700), ("1H30m", 5400), ("1.5 days", 129_600)]
)
def test_parse_duration_sums_its_terms(text, expected_s):
    assert parse_duration_s(text) == expected_s


@pytest.mark.parametrize("text", ["", "2", "-2h", "1h30", "2 weeks", "1e3s", "1,5h", "9" * 400 + "h"])
def test_parse_duration_rejects_incomplete_text(text):
    with pytest.raises(InvalidInputError, match="not a duration"):
        parse_duration_s(text)
