"""Tests the tuning of the exposure controls end to end, from frames to writes."""

from collections import Counter
from dataclasses import replace

import pytest

from camtuner.agent.policy_file import Policy
from camtuner.agent.policy_store import PolicyStore
from camtuner.cameras.base import UnusableFrameError
from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import EXPOSURE_CONTROLS, IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.core.events import EventKind, ReasonCode
from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.response import ResponseModel
from camtuner.core.times import DAY_S
from camtuner.scene.previews import Frame
from camtuner.scene.texture import measure_banding
from tests.sensors import (
    BACKLIGHT,
    AutoModeCamera,
    SensorCamera,
    create_night_weather,
    list_controls_except,
    start_tuning,
)
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

pytestmark = pytest.mark.usefixtures("fast_subjects")


@pytest.mark.parametrize(("analytic", "max_shutter_s"), [("person", 1 / 20), ("car", 1 / 30)])
def test_night_shutter_suits_analytic_and_is_restored_on_stop(start_sensor, analytic, max_shutter_s):
    """The scene is empty, but the limit must be short enough to keep the analytic's subject sharp."""
    camera, simulation = start_sensor({"analytics": [analytic]}, weather=create_night_weather(0.5))
    simulation.run(12)
    assert camera.exposure.shutter_s <= max_shutter_s
    assert len(camera.writes) <= 10
    simulation.stop()
    assert camera.read_settings() == camera.baseline_values


def test_shutter_limit_is_set_before_dusk(start_sensor):
    """The limit is set in daylight, with the reason `READY_FOR_DUSK` and no image adjustment.

    Auto-exposure keeps the image level constant, so the frames would not show the start of dusk.
    """
    camera, simulation = start_sensor(weather=WEATHERS["clear"])
    simulation.run(12)
    assert camera.exposure.shutter_s < 1 / 15
    assert ReasonCode.READY_FOR_DUSK in [entry.event.code for entry in simulation.entries]
    assert camera.settings == NEUTRAL_ADJUSTMENT


def test_high_min_gain_disables_anticipatory_limit(start_sensor):
    """A limit that is set in daylight has no measurable gain, so it cannot reach a raised `least_gain_points`."""
    camera, simulation = start_sensor({"least_gain_points": 3}, weather=WEATHERS["clear"])
    simulation.run(12)
    assert camera.read_settings() == camera.baseline_values


@pytest.mark.parametrize("required_exposure_s", [0.5, 30])
def test_short_baseline_shutter_is_never_lengthened(start_sensor, required_exposure_s):
    """A licence plate camera depends on its 1/250 s."""
    camera, simulation = start_sensor(weather=create_night_weather(required_exposure_s), shutter_s=1 / 250)
    simulation.run(12)
    assert not any("shutter" in values for values in camera.attempted_writes)


def test_denoising_sensor_keeps_longer_shutter_than_low_noise_sensor(street_image, clock, store):
    def tune_shutter_s(name, sensor):
        """Tunes a new camera with `sensor` at night, and returns its resulting shutter limit in seconds."""
        camera = SensorCamera(street_image, clock, create_night_weather(4), sensor)
        camera.serial = name
        start_tuning(camera, store, name=name, url=f"http://{name}.invalid").run(12)
        return camera.exposure.shutter_s

    low_noise_sensor = Sensor(60_000, 1, 9)
    denoising_sensor = Sensor(2000, 4, 9, smoothing=1.2)
    assert tune_shutter_s("clean", low_noise_sensor) <= 1 / 30
    assert tune_shutter_s("smoothing", denoising_sensor) > 1 / 30


@pytest.mark.parametrize("locked_controls", [(), IMAGE_CONTROLS], ids=["brightening allowed", "brightening locked"])
def test_night_shutter_satisfies_darkness_cap(start_sensor, locked_controls):
    """On a dark night, the image stays bright enough, and the shutter is shortened only if brightening is allowed."""
    camera, simulation = start_sensor(
        {"locked": locked_controls, "caps": {"video_size_ratio": 20}}, weather=create_night_weather(10)
    )
    baseline_level = to_grey(camera.capture_frame()).mean()
    simulation.run(30)
    assert to_grey(camera.capture_frame()).mean() > 0.8 * 0.85 * min(baseline_level, 100)
    has_short_shutter = camera.exposure.shutter_s < 1 / 15
    assert has_short_shutter == (not locked_controls)


def test_excessive_brightening_is_reduced(start_sensor, monkeypatch):
    """If the camera brightens more than predicted, later writes lower the brightness, but keep it above neutral."""
    monkeypatch.setattr("tests.sensors.DEFAULT_RESPONSE", ResponseModel(offset_after_contrast=0.7))
    options = {"locked": list_controls_except("shutter", "brightness"), "caps": {"video_size_ratio": 20}}
    camera, simulation = start_sensor(options, weather=create_night_weather(10))
    simulation.run(30)
    first_brightness, *_, last_brightness = (write["brightness"] for write in camera.writes if "brightness" in write)
    assert NEUTRAL_ADJUSTMENT.brightness < last_brightness < first_brightness
    assert to_grey(camera.capture_frame()).mean() > 0.8 * simulation.config.caps.darkest_level


def test_darker_night_reverts_shutter_limit(start_sensor):
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(0.5))
    simulation.run(12)
    camera.weather = create_night_weather(12)
    simulation.run(2)
    assert camera.exposure.shutter_s > 1 / 15


def test_second_night_recalls_exposure_after_restart(start_sensor):
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS})
    simulation.run(12)
    first_night_exposure = camera.exposure
    simulation.stop()
    camera.writes.clear()
    camera.clock.sleep(DAY_S)
    simulation.restart()
    simulation.run(12)
    assert camera.exposure == first_night_exposure
    assert len(camera.writes) == 1


@pytest.mark.parametrize("reported_mains_hz", [None, 50, 60])
def test_shutter_limit_avoids_flicker_banding(start_sensor, reported_mains_hz):
    camera, simulation = start_sensor(
        weather=create_night_weather(0.3, flicker=0.9, mains_hz=50), mains_hz=reported_mains_hz
    )
    simulation.run(20)
    band_profiles = [Frame(camera.capture_frame(), NEUTRAL_ADJUSTMENT, ResponseModel()).band_profile for _ in range(4)]
    assert max(map(measure_banding, band_profiles, band_profiles[1:])) < 0.004
    assert camera.exposure.shutter_s < 1 / 15
    # Lamps on 50 Hz mains pulse at 100 Hz, and the shutter time must be a whole number of those periods.
    assert round(100 * camera.exposure.shutter_s, 3) % 1 == 0


def test_wdr_waits_for_still_view_and_tolerates_dropped_frames(start_sensor):
    camera, simulation = start_sensor(
        {"locked": list_controls_except("wdr")}, weather=BACKLIGHT, sensor=Sensor(wdr_gap_s=5)
    )
    camera.has_motion = True
    simulation.run(TUNING.motion_timeout_polls - 2)
    assert not camera.writes
    camera.has_motion = False
    simulation.run(6)
    assert camera.writes == [{"wdr": "on"}]
    assert EventKind.FAILING not in simulation.list_event_kinds()


def test_daily_wdr_limit_persists_through_restarts_and_lighting_changes(start_sensor):
    """WDR is switched on once and off once in six hours of alternating lighting with hourly restarts."""
    camera, simulation = start_sensor({"locked": list_controls_except("wdr")})
    for weather in [BACKLIGHT, create_night_weather(2)] * 3:
        camera.weather = weather
        simulation.run(8)
        simulation.restart()
        camera.clock.sleep(3600)
    assert camera.writes == [{"wdr": "on"}, {"wdr": "off"}]


def test_refused_shutter_is_tried_again_in_same_lighting_on_next_day(start_sensor):
    """A completed search is otherwise not repeated for a week."""
    camera, simulation = start_sensor({"locked": list_controls_except("shutter")}, weather=create_night_weather(0.5))
    camera.rejected_controls = {"shutter"}
    simulation.run(8)
    simulation.stop()
    camera.rejected_controls = set()
    camera.clock.sleep(DAY_S)
    simulation.restart()
    simulation.run(8)
    assert camera.exposure.shutter_s <= 1 / 20


def test_refused_control_is_retried_rarely_without_blocking_tuning_or_restore(start_sensor):
    camera, simulation = start_sensor(weather=replace(WEATHERS["fog"], required_exposure_s=0.3))
    camera.rejected_controls = set(EXPOSURE_CONTROLS)
    for _ in range(2):
        simulation.run(12)
        assert camera.settings != NEUTRAL_ADJUSTMENT
        simulation.stop()
        assert camera.read_settings() == camera.baseline_values
        camera.clock.sleep(DAY_S)
        simulation.restart()
    attempted_controls = [
        control for values in camera.attempted_writes for control in values if control in EXPOSURE_CONTROLS
    ]
    assert Counter(attempted_controls) == {"defog": 2, "exposure": 2, "shutter": 2}
    assert EventKind.FAILING not in simulation.list_event_kinds()


@pytest.mark.parametrize(
    ("requires_shutter_limit", "shutter_s", "expects_trial"),
    [(True, 1 / 6, False), (True, 1 / 30, True), (False, 1 / 6, True)],
)
def test_gain_trial_respects_shutter_dependency(
    street_image, clock, store, requires_shutter_limit, shutter_s, expects_trial
):
    camera = AutoModeCamera(street_image, clock, create_night_weather(240 * shutter_s), shutter_s=shutter_s, gain=0)
    camera.gain_requires_shutter_limit = requires_shutter_limit
    start_tuning(camera, store, locked=list_controls_except("gain")).run(3)
    assert bool(camera.writes) == expects_trial


def test_dependent_gain_is_raised_with_shutter_limit(street_image, clock, store):
    camera = AutoModeCamera(street_image, clock, create_night_weather(0.5), gain=50)
    start_tuning(camera, store, locked=list_controls_except("shutter", "gain")).run(3)
    assert camera.writes[0].keys() == {"shutter", "gain"}


def test_ineffective_shutter_control_is_disabled(start_sensor):
    """The camera stores each shutter limit, but its sensor ignores it. Writes stop after six, at the baseline."""
    camera, simulation = start_sensor(
        {"locked": list_controls_except("shutter")}, sensor=Sensor(ignored_controls=("shutter_s",))
    )
    PolicyStore(simulation.store, simulation.config).save_policy(Policy.create_empty("person", "dyna"))
    write_counts = []
    for required_exposure_s in (400, 200, 100, 50, 25, 0.5, 12):
        camera.weather = create_night_weather(required_exposure_s)
        simulation.run(10)
        camera.clock.sleep(DAY_S)
        write_counts.append(len(camera.writes))
    assert write_counts[-3:] == [6, 6, 6]
    assert camera.read_settings() == camera.baseline_values


def test_rounded_shutter_never_becomes_baseline(start_sensor):
    camera, simulation = start_sensor({"locked": list_controls_except("shutter")})

    def round_shutter(values):
        """Returns `values` if their shutter time is the baseline's 1/6 s, and a shutter time of 1/25 s otherwise."""
        return values if values["shutter"] == "1/6 s" else {"shutter": "1/25 s"}

    camera.transform_write = round_shutter
    simulation.run(20)
    assert camera.exposure.shutter_s == 1 / 25
    assert len(camera.writes) <= 5
    simulation.stop()
    assert camera.read_settings() == camera.baseline_values


def test_restore_preserves_manual_shutter_change(start_sensor):
    camera, simulation = start_sensor(gain=80)
    simulation.run(12)
    camera.set(shutter="1/500 s")
    simulation.run_for(2400)
    simulation.stop()
    assert camera.read_settings() == camera.baseline_values | {"shutter": "1/500 s"}


def test_locks_and_ranges_apply_to_exposure_controls(start_sensor):
    camera, simulation = start_sensor({"locked": ["Gain"], "ranges": {"shutter": ["1/10", "1/20 s"]}}, gain=80)
    simulation.run(12)
    assert camera.exposure.shutter_s == 1 / 20
    assert camera.exposure.gain == 80


def test_observe_mode_reports_shutter_advice_without_writing(start_sensor):
    camera, simulation = start_sensor({"mode": "observe"})
    event = simulation.run(6)
    assert event.kind == EventKind.WOULD_WRITE
    assert camera.attempted_writes == []
    assert "may reach 1/6 s, which smears a walker at night. Would try shutter 1/" in event.reason


def test_switching_floodlight_does_not_exhaust_write_budget(start_sensor):
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS})
    for required_exposure_s in (9, 0.3) * 20:
        camera.weather = create_night_weather(required_exposure_s)
        simulation.run(6)
        camera.clock.sleep(900)
    assert 0 < len(camera.writes) <= 20


def test_tuned_shutter_becomes_baseline_when_user_sets_same_value_later(start_sensor):
    camera, simulation = start_sensor({"locked": list_controls_except("shutter")})
    simulation.run(12)
    tuned_shutter = camera.read_settings()["shutter"]
    for shutter in ("1/250 s", tuned_shutter):
        camera.set(shutter=shutter)
        simulation.run(2)
        camera.clock.sleep(3 * DAY_S)
        simulation.run(2)
    simulation.stop()
    assert camera.read_settings()["shutter"] == tuned_shutter
    assert tuned_shutter != camera.baseline_values["shutter"]


def test_violation_recovery_respects_shutter_range(start_sensor, store):
    """If a night gets too dark, the shutter returns to the baseline instead of a stored limit outside the configured
    range.
    """
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(0.5))
    for required_exposure_s in (0.5, 6, 0.5):
        camera.weather = create_night_weather(required_exposure_s)
        simulation.run(12)
    simulation.stop()
    simulation = start_tuning(camera, store, locked=IMAGE_CONTROLS, ranges={"shutter": ["1/120", "1/30"]})
    for required_exposure_s in (0.5, 6):
        camera.weather = create_night_weather(required_exposure_s)
        simulation.run(12)
    assert camera.read_settings()["shutter"] == camera.baseline_values["shutter"]


def test_unverifiable_trial_has_limited_retries(start_sensor):
    """If frame capture fails after every shutter change, the camera gets at most eight writes in eight hours."""
    camera, simulation = start_sensor({"locked": list_controls_except("shutter")})
    capture_original_frame = camera.capture_frame

    def capture_only_under_baseline():
        """Returns a frame while the camera has its baseline settings, and raises `UnusableFrameError` otherwise."""
        if camera.read_settings() != camera.baseline_values:
            raise UnusableFrameError("No frame.")
        return capture_original_frame()

    camera.capture_frame = capture_only_under_baseline
    simulation.restart()
    for _ in range(8):
        simulation.run(20)
        camera.clock.sleep(3600)
    assert 0 < len(camera.writes) <= 8


def test_wdr_limit_blocks_third_switch_but_not_restore(start_sensor):
    camera, simulation = start_sensor({"locked": list_controls_except("wdr")}, weather=BACKLIGHT)
    simulation.run(8)
    camera.clock.sleep(2 * DAY_S)
    camera.writes.clear()
    for weather in [WEATHERS["clear"], BACKLIGHT] * 2:
        camera.weather = weather
        simulation.run(8)
    assert camera.writes == [{"wdr": "off"}, {"wdr": "on"}, {"wdr": "off"}]


def test_resume_clears_failed_trials_while_daemon_is_stopped(start_sensor):
    _, simulation = start_sensor(
        {"locked": list_controls_except("shutter")}, weather=create_night_weather(0.3, flicker=0.9, mains_hz=50)
    )
    simulation.run(20)
    simulation.stop()

    def restart_and_list_failures():
        """Restarts the session, and returns the reason codes of the failed trials in the memory that it loads."""
        simulation.restart()
        simulation.run(2)
        records = simulation.session.learning.memory.records
        return [result.failure for record in records for result in record.list_failures()]

    assert restart_and_list_failures() == [ReasonCode.FLICKER]
    simulation.session.guard.resume_tuning()
    assert restart_and_list_failures() == []


def test_hidden_shutter_limit_is_restored_when_control_reappears(start_sensor):
    """A camera in manual exposure mode does not report its exposure controls."""
    camera, simulation = start_sensor({"locked": list_controls_except("shutter")})
    simulation.run(12)
    identify_full_device = camera.identify_device
    read_all_settings = camera.read_settings

    def identify_device_without_exposure():
        """Returns the camera's `Device` with only its image controls."""
        device = identify_full_device()
        return replace(device, controls={control: device.controls[control] for control in IMAGE_CONTROLS})

    def read_image_settings():
        """Returns the camera's current settings without the exposure controls."""
        settings = read_all_settings()
        return {control: settings[control] for control in IMAGE_CONTROLS}

    camera.identify_device = identify_device_without_exposure
    camera.read_settings = read_image_settings
    simulation.restart()
    simulation.run(2)
    message = simulation.session.guard.restore_baseline(ReasonCode.RESTORE_REQUESTED, "Requested.")
    assert "no longer shows shutter" in message
    camera.identify_device = identify_full_device
    camera.read_settings = read_all_settings
    simulation.restart()
    simulation.session.guard.restore_baseline(ReasonCode.RESTORE_REQUESTED, "Requested.")
    assert camera.read_settings() == camera.baseline_values
