"""Tests how the stored results of a lighting condition are used when it recurs, and in other conditions."""

from dataclasses import replace

import pytest

from camtuner.agent.policy_file import encode_policy
from camtuner.agent.policy_store import load_initial_policy
from camtuner.config.tuning import TUNING
from camtuner.control.memory import ADJUSTMENT_ACTION
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.core.events import EventKind, ReasonCode
from camtuner.core.imaging.images import resize_image
from camtuner.core.times import DAY_S
from camtuner.store.commands import Command
from tests.sensors import BACKLIGHT, create_night_weather, list_controls_except, start_tuning
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

HOUR_S = 3600

pytestmark = pytest.mark.usefixtures("fast_subjects")


def run_lighting_phase(simulation, weather):
    """Sets the camera's `weather`, runs 20 decisions over two simulated hours, and returns the number of new writes.

    Two hours are longer than `caps.recent_light_s`.
    """
    camera = simulation.camera
    camera.weather = weather
    write_count = len(camera.writes)
    for _ in range(2):
        simulation.run(10)
        simulation.clock.sleep(HOUR_S)
    return len(camera.writes) - write_count


def run_until_event(simulation, kind):
    """Polls until `simulation` has emitted an event of `kind`, even in mid-decision. It fails after 100 polls."""
    for _ in range(100):
        simulation.clock.sleep(simulation.session.run_poll(5))
        if kind in simulation.list_event_kinds():
            return
    pytest.fail(f"No event of kind {kind} was emitted within 100 polls.")


def reset_policy(simulation):
    """Replaces the agent's learnt policy with the initial one.

    An agent that has learnt from failed trials would not propose them again, even if the memory allowed it.
    """
    policy_data = encode_policy(load_initial_policy(simulation.config))
    simulation.session.execute_command(Command("gate", "import", policy_data))


def test_second_night_takes_one_write_per_lighting_condition(start_sensor):
    camera, simulation = start_sensor()
    weathers = [
        WEATHERS["clear"],
        create_night_weather(2),
        create_night_weather(10),
        replace(WEATHERS["infrared"], required_exposure_s=1),
    ]
    start_time_s = simulation.clock.now_s
    first_day_settings = []
    for weather in weathers:
        run_lighting_phase(simulation, weather)
        first_day_settings.append(camera.read_settings())
    assert any(settings["brightness"] != NEUTRAL_ADJUSTMENT.brightness for settings in first_day_settings)

    simulation.clock.now_s = start_time_s + DAY_S
    run_lighting_phase(simulation, weathers[0])
    for weather, expected_settings in zip(weathers[1:], first_day_settings[1:], strict=True):
        assert run_lighting_phase(simulation, weather) <= 1
        assert camera.read_settings() == expected_settings


@pytest.mark.parametrize(
    ("required_exposure_s", "is_limit_expected"), [(0.5, True), (20, False)], ids=["dim night", "very dark night"]
)
def test_daytime_limit_requires_safe_night(start_sensor, required_exposure_s, is_limit_expected):
    """The shutter limit is set again in daylight after a dim night, but not after a very dark one."""
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS})
    run_lighting_phase(simulation, WEATHERS["clear"])
    assert camera.exposure.shutter_s < 1 / 6
    run_lighting_phase(simulation, create_night_weather(required_exposure_s))
    simulation.restart()
    run_lighting_phase(simulation, WEATHERS["clear"])
    has_limit = camera.exposure.shutter_s < 1 / 6
    assert has_limit == is_limit_expected


def test_inactive_shutter_limit_persists_through_daylight_change(start_sensor):
    """A new daylight condition causes no write. The shutter limit stays, but is excluded from the reported gain."""
    camera, simulation = start_sensor()
    run_lighting_phase(simulation, WEATHERS["clear"])
    tinted_daylight = replace(WEATHERS["clear"], colour_cast=(0.45, 1, 1.5))
    assert run_lighting_phase(simulation, tinted_daylight) == 0
    assert len(simulation.session.learning.memory.records) == 2
    assert simulation.store.load_status("gate").assessment.uncounted == ("shutter",)
    assert camera.exposure.shutter_s < 1 / 6


def test_changed_objective_reopens_finished_search(start_sensor, store):
    """Unlocking the shutter and gain causes a new exposure trial in a lighting condition that was already tuned."""
    camera, simulation = start_sensor({"locked": ["shutter", "gain"]}, weather=create_night_weather(0.5))
    simulation.run(8)
    simulation.stop()
    simulation = start_tuning(camera, store)
    simulation.run(8)
    assert ReasonCode.EXPOSURE_TRIAL in [entry.event.code for entry in simulation.entries]
    assert camera.exposure.shutter_s < 1 / 6


def test_pause_before_brightening_restores_without_rejecting_shutter(start_sensor):
    """A pause between a shutter change and its brightness compensation restores the baseline and records no failure.

    After `resume`, both changes are applied.
    """
    camera, simulation = start_sensor({"caps": {"video_size_ratio": 10}}, weather=create_night_weather(10))
    run_until_event(simulation, EventKind.KEPT)
    simulation.send_command("pause")
    simulation.run(2)
    assert camera.read_settings() == camera.baseline_values
    (record,) = simulation.session.learning.memory.records
    assert record.list_failures() == []
    simulation.send_command("resume")
    simulation.run(8)
    assert camera.exposure.shutter_s < 1 / 15
    assert camera.settings.brightness > NEUTRAL_ADJUSTMENT.brightness


def test_unlocked_shutter_is_tried_under_earlier_adjustment(start_sensor, store):
    """A shutter that is unlocked later is shortened, although an image adjustment was already kept."""
    camera, simulation = start_sensor({"locked": ["shutter"]}, weather=create_night_weather(20))
    simulation.run(8)
    assert simulation.session.learning.memory.records[0].kept_results[-1].action == ADJUSTMENT_ACTION
    simulation.stop()
    start_tuning(camera, store).run(10)
    assert camera.exposure.shutter_s < 1 / 6


def test_unlocked_brightness_clears_darkness_failures(start_sensor, store):
    """A shutter limit that failed while the image controls were locked is applied once they are unlocked."""
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(20))
    run_lighting_phase(simulation, create_night_weather(20))
    assert camera.exposure.shutter_s == 1 / 6
    reset_policy(simulation)
    simulation.stop()
    run_lighting_phase(start_tuning(camera, store), create_night_weather(20))
    assert camera.exposure.shutter_s < 1 / 6


def test_failed_exposure_trial_expires(start_sensor):
    """No failed shutter limit is tried again until `result_lifetime_s` has passed."""
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(20))
    assert run_lighting_phase(simulation, create_night_weather(20)) > 0
    simulation.clock.sleep(DAY_S)  # The first day's write limit may have left some shutter limits untried.
    reset_policy(simulation)
    run_lighting_phase(simulation, create_night_weather(20))
    tried_limits = [
        write["shutter"] for write in camera.writes if write["shutter"] != camera.baseline_values["shutter"]
    ]
    assert len(tried_limits) == len(set(tried_limits))
    reset_policy(simulation)
    simulation.clock.sleep(DAY_S)
    assert run_lighting_phase(simulation, create_night_weather(20)) == 0
    simulation.clock.sleep(TUNING.result_lifetime_s)
    assert run_lighting_phase(simulation, create_night_weather(20)) > 0
    assert camera.read_settings() == camera.baseline_values


def test_lighting_change_during_shutter_trial_is_not_attributed_to_shutter(start_sensor):
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(20))
    run_until_event(simulation, EventKind.WRITE)
    camera.weather = create_night_weather(0.5)
    simulation.run(1)
    result_event = next(
        entry.event for entry in simulation.entries if entry.event.kind in (EventKind.KEPT, EventKind.UNDO)
    )
    assert result_event.code == ReasonCode.SCENE_CHANGED


def test_flash_during_recall_keeps_record(start_sensor):
    """A brief lighting change while stored settings are reapplied does not discard them: they return without a new
    trial.
    """
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(3))
    run_lighting_phase(simulation, create_night_weather(3))
    best_settings = camera.read_settings()
    simulation.stop()
    simulation.restart()
    simulation.entries.clear()
    run_until_event(simulation, EventKind.WRITE)
    camera.weather = WEATHERS["fog"]
    simulation.run(1)
    run_lighting_phase(simulation, create_night_weather(3))
    assert camera.read_settings() == best_settings
    assert ReasonCode.EXPOSURE_TRIAL not in [entry.event.code for entry in simulation.entries]


def test_night_gain_is_not_reported_in_daylight(start_sensor, store):
    _, simulation = start_sensor({"locked": IMAGE_CONTROLS})
    run_lighting_phase(simulation, create_night_weather(0.6))
    assert store.load_status("gate").assessment.gain_points > 5
    run_lighting_phase(simulation, create_night_weather(0.001))
    assert store.load_status("gate").assessment.gain_points == 0


def test_frame_size_change_before_write_triggers_replanning(start_sensor):
    """A change is still kept if the resolution changes while a tracked subject delays the write."""
    camera, simulation = start_sensor({"locked": IMAGE_CONTROLS}, weather=create_night_weather(2))
    simulation.is_subject_active = True
    simulation.run(5)
    camera.scene = resize_image(camera.scene, 432, 184)
    simulation.is_subject_active = False
    simulation.run(8)
    assert EventKind.KEPT in simulation.list_event_kinds()


def test_undetectable_night_gets_shutter_limit_on_schedule(start_sensor):
    """A night that looks like daylight gets its shutter limit in one write, at the previous night's time of day."""
    options = {"locked": list_controls_except("shutter"), "caps": {"clear_bits_per_pixel": 8}}
    camera, simulation = start_sensor(options, sensor=Sensor(full_well_e=1200, smoothing=0))
    start_time_s = simulation.clock.now_s
    daylight = create_night_weather(0.001)
    undetectable_night = create_night_weather(1 / 6)  # At the baseline's shutter time, the sensor still needs no gain.
    for weather in (daylight, undetectable_night, create_night_weather(20), daylight):
        run_lighting_phase(simulation, weather)
    assert camera.exposure.shutter_s == 1 / 6
    assert run_lighting_phase(simulation, undetectable_night) == 0
    simulation.clock.now_s = start_time_s + DAY_S + 2.5 * HOUR_S
    assert run_lighting_phase(simulation, undetectable_night) == 1
    assert camera.exposure.shutter_s < 1 / 6


def test_undetectable_night_replaces_wdr_on_schedule(start_sensor):
    """At the previous night's time of day, one write disables WDR and sets the night shutter, although the scene is
    unchanged.
    """
    camera, simulation = start_sensor(
        {"locked": list_controls_except("shutter", "wdr")}, weather=create_night_weather(2)
    )
    start_time_s = simulation.clock.now_s
    run_lighting_phase(simulation, create_night_weather(2))
    night_settings = camera.read_settings()
    # A very dark night disables the daytime shutter limit, which would make the next night detectable.
    run_lighting_phase(simulation, create_night_weather(20))
    run_lighting_phase(simulation, BACKLIGHT)
    assert camera.read_settings() == camera.baseline_values | {"wdr": "on"}
    simulation.clock.now_s = start_time_s + DAY_S
    camera.writes.clear()
    simulation.run(10)
    assert camera.writes[0] == {"shutter": night_settings["shutter"], "wdr": "off"}


def test_scheduled_lighting_is_recalled_without_restore(start_sensor):
    """At the previous night's time of day, one write replaces the fog settings with the stored night settings."""
    camera, simulation = start_sensor(
        {"locked": list_controls_except("shutter", "defog")}, weather=create_night_weather(2)
    )
    start_time_s = simulation.clock.now_s
    run_lighting_phase(simulation, create_night_weather(2))
    night_settings = camera.read_settings()
    run_lighting_phase(simulation, WEATHERS["fog"])
    assert camera.exposure.defog
    simulation.clock.now_s = start_time_s + DAY_S  # The memory has no sample of the night with defog on.
    assert run_lighting_phase(simulation, create_night_weather(2)) == 1
    assert camera.read_settings() == night_settings
