"""Sunrises and sunsets in `hours`: their syntax, `location`, and the periods to which they resolve."""

import random
import time
from datetime import datetime
from pathlib import Path

import ephem
import pytest

from camtuner.config.hours import SunTime, parse_span
from camtuner.config.loading import parse_config
from camtuner.core.errors import InvalidInputError
from camtuner.core.sun import SunEvent
from camtuner.core.times import DAY_S, HOUR_S, MINUTE_S
from camtuner.daemon.limits import find_schedule_block
from camtuner.tools.check.hours import describe_sun_hours
from tests.support import create_camera_config

ATLANTA = {"latitude": 33 + 46 / 60, "longitude": -84 - 25 / 60}
TROMSO = {"latitude": 69.5, "longitude": 19.0}
REYKJAVIK = {"latitude": 64.15, "longitude": -21.94}
SUNSET = SunTime(SunEvent.SUNSET)
SUNRISE = SunTime(SunEvent.SUNRISE)
OFFSET_SPAN = (SunTime(SunEvent.SUNSET, 1800), SunTime(SunEvent.SUNRISE, -3600))
TIME_ZONES = ("UTC", "America/New_York", "Europe/Oslo", "Pacific/Kiritimati", "Australia/Lord_Howe")


@pytest.fixture
def set_time_zone():
    """Yields a function that sets this process's time zone until the test ends."""
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name):
            patch.setenv("TZ", name)
            time.tzset()

        yield set_zone
    time.tzset()


def parse_timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def create_schedule(hours, location):
    return create_camera_config(hours=hours, location=location).schedule


def load_cameras(top_level_text, camera_text=""):
    """Returns the cameras of a file with `top_level_text` and a camera that has sun times and `camera_text`."""
    text = f"{top_level_text}\ncameras:\n- name: gate\n  url: http://127.0.0.1:9\n  hours: [sunset-sunrise]\n"
    return parse_config(f"{text}  {camera_text}".encode(), Path("c.yaml")).cameras


@pytest.mark.parametrize(
    ("text", "expected_span"),
    [
        ("sunset-sunrise", (SUNSET, SUNRISE)),
        ("From Sunset until Sunrise", (SUNSET, SUNRISE)),
        ("sunset+30m-sunrise-1h", OFFSET_SPAN),
        ("sunset + 30 min \u2013 sunrise \u2212 1 hour", OFFSET_SPAN),
        ("(sunset+0.5h)-(sunrise-60m)", OFFSET_SPAN),
        ("sunset+00:30-sunrise-01:00", OFFSET_SPAN),
        ("30 minutes after sunset to 1h before sunrise", OFFSET_SPAN),
        ("sunset-1h30-23:00", (SunTime(SunEvent.SUNSET, -5400), 23 * HOUR_S)),
        ("sunset-01:00", (SUNSET, HOUR_S)),
        ("sunset to midnight", (SUNSET, 0)),
        ("10pm-sunrise", (22 * HOUR_S, SUNRISE)),
        ("20:00-24:00", (20 * HOUR_S, 0)),
    ],
)
def test_span_syntax(text, expected_span):
    assert parse_span(text) == expected_span


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("sunset", "a start and an end"),
        ("dusk-dawn", "each `sunset`, `sunrise` or a time of day"),
        ("sunset+30-sunrise", "a unit on any offset"),
        ("sunset+30h-sunrise", "at most 6 h"),
        ("sunset+1h-sunset-1h", "later than its start"),
    ],
)
def test_invalid_span_is_rejected(text, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        parse_span(text)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "needs `location`"),
        ("location: {latitude: 151.2, longitude: -33.9}", "location: .* swapped"),
        ("location: {latitude: 13.4 E, longitude: 52.5 N}", "location.latitude: .* swapped"),
        ("location: {latitude: 525, longitude: 13}", "from -90 to 90"),
        ("location: {latitude: 52, longitude: 286}", "from -180 to 180"),
        ("location: {latitude: 52,52, longitude: 13,40}", "line 1: location: it has a decimal comma"),
        ("location: {latitude: 52,5, longitude: 13,5}", "decimal comma"),
        ("location:\n  latitude: 52,52\n  longitude: 13,40", "location.latitude: it has a decimal comma"),
        ("location: {latitude: 52, longitude: -13 W}", "both a sign and the letter W"),
        ("location: {latitude: nan, longitude: 13}", "decimal degrees"),
        ("location: {latitude: 52}", "location.longitude: it is missing"),
        ("location: {lat: 52, lon: 13}", "location.lat: there is no such key"),
        ("location: 52.52, 13.40", "name both coordinates"),
    ],
)
def test_invalid_location_is_rejected(text, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        load_cameras(text)


def test_camera_inherits_or_overrides_location():
    top_level_text = "location: {latitude: 33.9° S, longitude: 70.6W}"
    (inheriting_camera,) = load_cameras(top_level_text)
    (overriding_camera,) = load_cameras(top_level_text, "location: {latitude: 1, longitude: 2}")
    assert inheriting_camera.location.model_dump() == {"latitude": -33.9, "longitude": -70.6}
    assert overriding_camera.location.model_dump() == {"latitude": 1, "longitude": 2}
    assert "33.9" not in repr(inheriting_camera)


@pytest.mark.parametrize("time_zone", TIME_ZONES)
@pytest.mark.parametrize(
    ("location", "sunrise_text", "sunset_text"),
    [
        (ATLANTA, "2007-01-01T07:43-05", "2007-01-01T17:40-05"),
        (ATLANTA, "2007-03-11T06:54-05", "2007-03-11T18:42-05"),
        (ATLANTA, "2007-07-01T05:31-05", "2007-07-01T19:52-05"),
        (ATLANTA, "2007-11-04T06:59-05", "2007-11-04T17:43-05"),
        (TROMSO, "2014-04-01T04:50+01", "2014-04-01T18:49+01"),
        (TROMSO, "2014-04-30T02:29+01", "2014-04-30T20:58+01"),
    ],
)
def test_times_match_almanac(set_time_zone, time_zone, location, sunrise_text, sunset_text):
    """The expected times are the US Naval Observatory's. New York changed its clocks on 11 March and 4 November."""
    set_time_zone(time_zone)
    expected_period = (parse_timestamp(sunrise_text), parse_timestamp(sunset_text))
    (period,) = create_schedule("sunrise-sunset", location).list_periods(*expected_period)
    assert period == pytest.approx(expected_period, abs=MINUTE_S)


@pytest.mark.parametrize(
    ("hours", "date", "expected_hour_count"),
    [
        ("sunset-sunrise", "2027-06-21", 0),
        ("sunset-1h-sunrise+1h", "2027-06-21", 0),
        ("sunset-06:00", "2027-06-21", 0),
        ("22:00-sunrise", "2027-06-21", 0),
        ("sunrise+1h-sunset-1h", "2027-06-21", 24),
        ("sunset-sunrise", "2027-12-21", 24),
        ("sunset+1h-sunrise-1h", "2027-12-21", 24),
        ("sunset-23:00", "2027-12-21", 11),
        ("sunrise-sunset", "2027-12-21", 0),
        ("sunset-1h-sunset+1h", "2027-12-21", 0),
    ],
)
def test_polar_seasons(set_time_zone, hours, date, expected_hour_count):
    set_time_zone("Europe/Oslo")
    schedule = create_schedule(hours, TROMSO)
    start_s = parse_timestamp(date)
    assert sum(schedule.includes_time(start_s + hour * HOUR_S) for hour in range(24)) == expected_hour_count


def test_midnight_sun_is_one_period():
    schedule = create_schedule("sunrise-sunset", TROMSO)
    solstice_s = parse_timestamp("2014-06-21T00:00Z")
    periods = schedule.list_periods(solstice_s - 40 * DAY_S, solstice_s + 40 * DAY_S)
    longest_duration_s = max(end_s - start_s for start_s, end_s in periods)
    assert longest_duration_s / DAY_S == pytest.approx(69, abs=1.1)


@pytest.mark.parametrize(
    ("hours", "expected_hours"),
    [
        ("sunset-sunrise", [1, 2]),
        ("sunset-23:00", []),
        ("sunset-02:00", [1]),
        ("05:00-sunrise", []),
        ("22:00-sunrise", [0, 1, 2, 22, 23]),
        ("sunset+2h-sunrise-2h", []),
        ("sunrise-24:00", list(range(3, 24))),
    ],
)
def test_sunset_after_midnight(set_time_zone, hours, expected_hours):
    """In Reykjavik at the solstice, the sun sets just after 00:00 and rises just before 03:00."""
    set_time_zone("Atlantic/Reykjavik")
    schedule = create_schedule(hours, REYKJAVIK)
    start_s = parse_timestamp("2027-06-21")
    assert [hour for hour in range(24) if schedule.includes_time(start_s + hour * HOUR_S)] == expected_hours


@pytest.mark.parametrize(
    ("evening_text", "end_text"),
    [("2007-03-10T22:00-05", "2007-03-11T05:00-04"), ("2007-11-03T22:00-04", "2007-11-04T05:00-05")],
)
def test_time_of_day_follows_daylight_saving(set_time_zone, evening_text, end_text):
    set_time_zone("America/New_York")
    evening_s = parse_timestamp(evening_text)
    ((_, end_s),) = create_schedule("sunset-05:00", ATLANTA).list_periods(evening_s, evening_s)
    assert end_s == parse_timestamp(end_text)


def test_night_matches_sun_altitude_for_random_locations(set_time_zone):
    """Half of the locations are polar. Samples within 0.02 degrees of the horizon are skipped."""
    generator = random.Random(1)
    for sample_index in range(400):
        set_time_zone(generator.choice(TIME_ZONES))
        latitude = generator.choice((-1, 1)) * generator.uniform(65 * (sample_index % 2), 89)
        location = {"latitude": latitude, "longitude": generator.uniform(-180, 180)}
        at_s = parse_timestamp("2027-01-01T00:00Z") + generator.uniform(0, 3650 * DAY_S)
        observer = ephem.Observer()
        observer.lat = latitude * ephem.degree
        observer.lon = location["longitude"] * ephem.degree
        observer.pressure = 0
        observer.date = time.gmtime(at_s)[:6]
        height_degrees = ephem.Sun(observer).alt / ephem.degree + 50 / 60
        if abs(height_degrees) < 0.02:
            continue
        is_night = height_degrees < 0
        assert create_schedule("sunset-sunrise", location).includes_time(at_s) == is_night
        assert create_schedule("sunrise-sunset", location).includes_time(at_s) != is_night
        assert is_night or not create_schedule("sunset+2h-sunrise-3h", location).includes_time(at_s)
        assert not is_night or create_schedule("sunset-2h-sunrise+3h", location).includes_time(at_s)


@pytest.mark.parametrize(
    ("hours", "expected_ending"),
    [
        ("sunset+30m-sunrise", "from 30 min after sunset to sunrise. These hours next start on 11 Mar 20:1"),
        ("sunset-sunrise, 13:00-14:00", "from 13:00 to 14:00. These hours next start on 11 Mar 13:00."),
        ("sunset-17:00", "These hours do not start within a year"),
    ],
)
def test_status_gives_next_start(set_time_zone, hours, expected_ending):
    set_time_zone("America/New_York")
    config = create_camera_config(hours=hours, location=ATLANTA)
    assert expected_ending in find_schedule_block(config, parse_timestamp("2007-03-11T12:00"), "normal").reason


@pytest.mark.parametrize(
    ("location", "date", "expected_text"),
    [
        (TROMSO, "2027-06-21", "no tuning in the next 24 hours. These hours next start on 26 Jul"),
        (TROMSO, "2027-12-21", "all of the next 24 hours"),
        (TROMSO | {"longitude": -19}, "2027-06-21", "west is negative"),
    ],
)
def test_check_describes_resolved_hours(set_time_zone, location, date, expected_text):
    set_time_zone("Europe/Oslo")
    messages = describe_sun_hours(create_schedule("sunset-sunrise", location), parse_timestamp(date))
    assert expected_text in messages[-1]
