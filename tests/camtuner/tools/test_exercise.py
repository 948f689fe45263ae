"""Tests that the exercise credits a control only with an image change that it caused, and accounts for each control."""

from dataclasses import replace

import numpy as np
import pytest

from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.config.camera import CameraConfig
from camtuner.core.controls.ids import ALL_CONTROLS, IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.guard.budget import MAX_BURST_WRITE_COUNT, MAX_DAILY_WDR_SWITCH_COUNT, WriteBudget
from camtuner.guard.commands import Guard
from camtuner.tools.check.exercise import exercise_controls
from tests.sensors import BACKLIGHT, AutoModeCamera, SensorCamera, list_controls_except
from tests.support import WRITE_REASON, create_camera_config
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import Weather

FOLLOWED = "the picture followed"


class InertCamera(SensorCamera):
    """A camera that stores its image controls without applying them. `transform_image` alters each frame."""

    def capture_frame(self):
        stored_settings = self.settings
        self.settings = NEUTRAL_ADJUSTMENT
        image = super().capture_frame()
        self.settings = stored_settings
        return self.transform_image(image)


def run_exercise(camera, store, results=None, **options):
    """Exercises `camera`, and returns its guard and each control's result text."""
    results = {} if results is None else results
    guard = Guard(CameraConfig(name="gate", url="http://gate.invalid", **options), camera, store, camera.clock)
    exercise_controls(guard, camera, camera.clock, 1.5, lambda result: results.update({result.control: result.result}))
    return guard, results


@pytest.mark.parametrize(
    ("weather", "controls"),
    # The shadows of strong backlight have too little colour to confirm that control.
    [(Weather(), list(IMAGE_CONTROLS)), (BACKLIGHT, ["brightness", "contrast", "sharpness", "wdr"])],
)
def test_working_controls_are_confirmed_among_walkers(street_image, clock, store, weather, controls):
    camera = SensorCamera(street_image, clock, weather, subject_speed=0.8)
    _, results = run_exercise(camera, store, locked=list_controls_except(*controls))
    assert [name for name, result in results.items() if result == FOLLOWED] == controls
    assert camera.read_settings() == camera.baseline_values


def test_subject_present_only_during_write_is_not_response(street_image, clock, store):
    def draw_subject(image):
        if camera.settings != NEUTRAL_ADJUSTMENT:
            image[20:200, 100:220] = 240
        return image

    camera = InertCamera(street_image, clock, Weather())
    camera.transform_image = draw_subject
    _, results = run_exercise(camera, store, locked=list_controls_except("brightness"))
    assert results["brightness"].startswith("stored")


@pytest.mark.parametrize("later_gain", [1.3, 1.6])
def test_image_that_does_not_return_is_not_response(street_image, clock, store, later_gain):
    def change_light(image):
        gain = [1, 1.3, later_gain][len(camera.writes)]
        return (image * gain).clip(0, 255).astype(np.uint8)

    camera = InertCamera(street_image, clock, Weather())
    camera.transform_image = change_light
    _, results = run_exercise(camera, store, locked=list_controls_except("brightness"))
    assert results["brightness"].startswith("stored, but the picture did not change and return")


def test_slow_and_failing_captures_are_tolerated(street_image, clock, store):
    class SlowCamera(SensorCamera):
        capture_count = 0

        def capture_frame(self):
            self.clock.sleep(10)
            self.capture_count += 1
            if self.capture_count % 7 == 0:
                raise CameraError("The camera did not answer.")
            return super().capture_frame()

    _, results = run_exercise(
        SlowCamera(street_image, clock, Weather()), store, locked=list_controls_except("contrast")
    )
    assert results["contrast"] == FOLLOWED


def test_exercise_leaves_budget_and_wdr_switches(street_image, clock, store):
    camera = SensorCamera(street_image, clock, BACKLIGHT)
    guard, _ = run_exercise(camera, store, locked=list_controls_except("wdr"))
    writer = guard.get_writer()
    remaining_write_count = WriteBudget(100).get_remaining_writes(writer.record.budget, writer.saver.time_s)
    assert len(camera.writes) == 2
    assert remaining_write_count == MAX_BURST_WRITE_COUNT
    assert writer.remaining_wdr_switch_count == MAX_DAILY_WDR_SWITCH_COUNT


def test_exhausted_budget_does_not_block_exercise(street_image, clock, store):
    camera = SensorCamera(street_image, clock, Weather())
    writer = Guard(create_camera_config(), camera, store, clock).get_writer()
    for index in range(MAX_BURST_WRITE_COUNT):
        writer.apply_change({"brightness": 60 + index}, *WRITE_REASON)
    assert writer.find_pause()
    _, results = run_exercise(camera, store, locked=list_controls_except("contrast"))
    assert results["contrast"] == FOLLOWED


def test_frame_gap_after_write_is_not_missing_response(street_image, clock, store):
    camera = SensorCamera(street_image, clock, BACKLIGHT, Sensor(wdr_gap_s=20))
    _, results = run_exercise(camera, store, locked=list_controls_except("wdr"))
    assert results["wdr"] == FOLLOWED


def test_exercise_skips_ignored_gain(street_image, clock, store):
    camera = AutoModeCamera(street_image, clock)
    _, results = run_exercise(camera, store, locked=list_controls_except("gain"))
    assert results["gain"].startswith("not tried: the camera applies it only together with a shutter limit")


def test_skipped_controls_have_reasons(street_image, clock, store):
    class ManualCamera(SensorCamera):
        def identify_device(self):
            device = super().identify_device()
            controls = {name: control for name, control in device.controls.items() if name not in ("gain", "defog")}
            return replace(device, controls=controls, untunable_reasons={"gain": "The exposure mode is Manual."})

    camera = ManualCamera(street_image, clock, shutter_s=1 / 120)
    locked = list_controls_except("gain", "defog", "shutter", "contrast")
    _, results = run_exercise(camera, store, locked=locked, ranges={"contrast": [50, 50]})
    assert list(results) == list(ALL_CONTROLS)
    assert results["gain"] == "not tried: The exposure mode is Manual"
    assert results["defog"] == "not tried: the camera does not offer it"
    assert results["brightness"] == "not tried: it is in `locked`"
    assert "`ranges`" in results["contrast"]
    assert "shorter than yours" in results["shutter"]


def test_error_reports_remaining_controls_and_restores(street_image, clock, store):
    class RefusingCamera(SensorCamera):
        def capture_frame(self):
            if self.writes:
                raise LoginRefusedError("The account may not view images.")
            return super().capture_frame()

    camera = RefusingCamera(street_image, clock)
    results = {}
    with pytest.raises(LoginRefusedError):
        run_exercise(camera, store, results)
    assert results == dict.fromkeys(ALL_CONTROLS, "not tested: the exercise ended early")
    assert camera.read_settings() == camera.baseline_values
