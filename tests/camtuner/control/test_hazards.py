"""Tests that tuning never degrades the recording, under any lighting changes and camera behaviour."""

from dataclasses import replace

import numpy as np
import pytest

from camtuner.cameras.base import LoginRefusedError, UnusableFrameError
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.events import EventKind
from camtuner.core.imaging.images import scale_saturation, to_grey
from camtuner.core.imaging.response import ResponseModel
from tests.endurance.timed import NEUTRAL_VALUES, TimedCamera
from tests.endurance.toy import LIGHTING_LEVELS, SHAPE, ToyCamera, estimate_toy_quality, render_frame
from tests.support import Simulation, load_shipped_estimator, run_decision
from virtual_camera.imaging.weather import WEATHERS

SEVERE_CLIPPING_FRACTION = 0.33
EXCESSIVE_CLIPPING_FRACTION = 0.08
TWO_POLLS_S = 10
METERED_FOG = (125, 14)
"""The mean grey level and the spread of fog after auto-exposure."""


@pytest.fixture
def start_simulation(store, clock):
    """Returns a function that creates a simulation for a camera, with a relaxed cap on the frame size."""

    def create_simulation(camera, estimate=estimate_toy_quality, **options):
        """Returns a `Simulation` of `camera` with the estimator `estimate` and a relaxed cap on the frame size."""
        return Simulation(camera, store, clock, estimate, caps={"clear_bits_per_pixel": 8}, **options)

    return create_simulation


def create_lighting_schedule(initial_lighting, get_later_lighting, switch_time_s=120):
    """Returns a function from the elapsed time to the lighting, which is `initial_lighting` until `switch_time_s`.

    After that, the lighting is the result of `get_later_lighting` for the seconds since the switch.
    """

    def get_lighting(time_s):
        """Returns `initial_lighting` before `switch_time_s`, and the result of `get_later_lighting` after it."""
        if time_s < switch_time_s:
            return initial_lighting
        return get_later_lighting(time_s - switch_time_s)

    return get_lighting


def measure_clipped_fraction(image):
    """Returns the fraction of the pixels in `image` that are black or white."""
    levels = to_grey(image)
    return np.mean((levels <= 3) | (levels >= 252))


def measure_mode_fraction(image):
    """Returns the fraction of the pixels in `image` that have its most frequent grey level."""
    levels = to_grey(image)
    return np.bincount(levels.ravel()).max() / levels.size


@pytest.mark.parametrize("period_s", [4, 10, 20, 90])
def test_violation_check_runs_under_alternating_lighting(start_simulation, clock, period_s):
    """When day and night alternate, night settings clip the image for at most 15 s, and there are at most 10 writes."""

    def get_alternating_lighting(time_s):
        """Returns "day" in the first half of each `period_s`, and "night" in the second half."""
        return "day" if time_s % period_s < period_s / 2 else "night"

    camera = TimedCamera(clock, create_lighting_schedule("night", get_alternating_lighting))
    simulation = start_simulation(camera)
    simulation.run_for(110)
    assert camera.values != NEUTRAL_VALUES
    simulation.run_for(600)
    assert camera.get_clipped_duration_s(EXCESSIVE_CLIPPING_FRACTION) <= TWO_POLLS_S + 5
    assert len(camera.writes) <= 10


@pytest.mark.parametrize(
    "latency_options",
    [{"lag_s": 3}, {"lag_s": 8}, {"lag_s": 20}, {"lag_s": 1, "ramp_s": 8}, {"metering_s": 5}, {"metering_s": 20}],
    ids=str,
)
def test_slow_camera_is_tuned_without_severe_clipping(start_simulation, clock, latency_options):
    camera = TimedCamera(clock, lambda _: METERED_FOG, **latency_options)
    start_simulation(camera).run_for(400)
    assert camera.get_clipped_duration_s(SEVERE_CLIPPING_FRACTION) == 0
    assert camera.get_clipped_duration_s(EXCESSIVE_CLIPPING_FRACTION) <= 15
    assert camera.values["contrast"] >= 70


@pytest.mark.parametrize("lighting", ["night", "fog"])
def test_tuned_settings_satisfy_daylight_clipping_cap(start_simulation, clock, lighting):
    """If the host fails, the settings stay on the camera, and may clip at most 25% more of a daylight image."""
    camera = TimedCamera(clock, lambda _: lighting)
    start_simulation(camera).run_for(300)
    assert camera.values != NEUTRAL_VALUES
    daylight_scene = np.random.default_rng(0).normal(115, 55, SHAPE)
    tuned_fraction = measure_clipped_fraction(
        render_frame(daylight_scene, camera.values, 0, camera.levels_per_brightness_unit)
    )
    baseline_fraction = measure_clipped_fraction(render_frame(daylight_scene, NEUTRAL_VALUES, 0))
    assert tuned_fraction - baseline_fraction <= 0.25


def test_fog_settings_satisfy_dark_clipping_cap(start_simulation, clock):
    """Fog settings clip at most 50% of the darkest lighting that the camera has shown, even if that was before a
    restart.
    """
    darkest_lighting = (50, 25)
    camera = TimedCamera(
        clock, create_lighting_schedule(darkest_lighting, lambda _: METERED_FOG), levels_per_brightness_unit=2
    )
    simulation = start_simulation(camera)
    simulation.run_for(200)
    simulation.restart()
    simulation.run_for(2000)
    assert camera.values["contrast"] > 50
    camera.get_lighting = lambda _: darkest_lighting
    assert measure_clipped_fraction(camera.capture_frame()) <= 0.5


@pytest.mark.parametrize(("old_lighting", "new_lighting"), [("fog", "night"), ("night", "day"), ("fog", "day")])
@pytest.mark.parametrize("is_paused", [False, True])
def test_lighting_change_restores_baseline_within_two_polls(start_simulation, old_lighting, new_lighting, is_paused):
    camera = ToyCamera(light=old_lighting, values=NEUTRAL_VALUES)
    simulation = start_simulation(camera)
    simulation.run_for(120)
    assert camera.values != NEUTRAL_VALUES
    if is_paused:
        simulation.send_command("pause")
    camera.light = new_lighting
    frame_count_at_change = camera.frames
    frame_counts_at_writes = []
    camera.after_write = lambda: frame_counts_at_writes.append(camera.frames)
    simulation.run(2)
    assert camera.values == NEUTRAL_VALUES
    assert frame_counts_at_writes[0] - frame_count_at_change == 2


class CoarseCamera(ToyCamera):
    """A toy camera whose controls each have nine values, from 0 to 8."""

    def identify_device(self):
        """Returns a `Device` whose image controls each range from 0 to 8."""
        return Device("Coarse", self.serial, "1", dict.fromkeys(IMAGE_CONTROLS, Control.from_range(0, 8)))

    def _render_next_image(self):
        """Renders the current frame, with each control's value converted to a percentage."""
        mean, spread = LIGHTING_LEVELS.get(self.light, self.light)
        percents = {control: 12.5 * value for control, value in self.values.items()}
        return render_frame(mean + spread * self.get_tinted_scene(), percents, self.frames)


def test_lighting_change_restores_coarse_control(start_simulation):
    """A brightness control with nine values is raised by one step in the dark, and restored in bright light."""

    def estimate_by_mean_level(batch):
        """Returns one estimate per image, scored in proportion to its mean level, so that brighter is always better."""
        return [
            estimate._replace(score=float(views.mean()) / 4)
            for estimate, views in zip(estimate_toy_quality(batch), batch, strict=True)
        ]

    baseline_values = dict.fromkeys(IMAGE_CONTROLS, 4)
    camera = CoarseCamera(light=(20, 6), values=baseline_values)
    simulation = start_simulation(
        camera, estimate_by_mean_level, ranges={"brightness": [50, 70]}, locked=IMAGE_CONTROLS[1:]
    )
    simulation.run_for(120)
    assert camera.values == baseline_values | {"brightness": 5}
    camera.light = (90, 40)
    simulation.run(3)
    assert camera.writes[1] == {"brightness": 4}


def test_forbidden_snapshots_restore_baseline(start_simulation):
    def raise_login_error():
        """Raises `LoginRefusedError`, as a capture without the permission for snapshots would."""
        raise LoginRefusedError("The account has no permission for snapshots.")

    camera = ToyCamera(values=NEUTRAL_VALUES)
    simulation = start_simulation(camera)
    simulation.run_for(60)
    assert camera.values != NEUTRAL_VALUES
    camera.capture_frame = raise_login_error
    simulation.run_for(125)
    assert camera.values == NEUTRAL_VALUES


def test_frame_timeout_is_independent_of_poll_interval(start_simulation, clock):
    """The baseline is restored after 120 s without a frame, even if the poll interval is 300 s."""

    def raise_frame_error():
        """Raises `UnusableFrameError`, as the capture of a truncated frame would."""
        raise UnusableFrameError("The frame is truncated.")

    camera = ToyCamera(values=NEUTRAL_VALUES)
    simulation = start_simulation(camera)
    simulation.run_for(60)
    camera.capture_frame = raise_frame_error
    start_time_s = clock.now_s
    while camera.values != NEUTRAL_VALUES:
        last_poll_time_s = clock.now_s
        clock.sleep(run_decision(simulation.session, clock, 300))
    assert 120 <= last_poll_time_s - start_time_s <= 140


def test_colour_revealed_by_write_is_not_infrared_switch(start_simulation, camera):
    """A contrast increase that turns monochrome frames into colour frames is kept, and is not undone."""
    capture_original_frame = camera.capture_frame

    def capture_compressed_frame():
        """Returns a monochrome frame unless the contrast is above 50, since compression removes faint colour."""
        image = capture_original_frame()
        if camera.virtual.settings.contrast > 50:
            return scale_saturation(image, 3)
        return to_grey(image)[..., None].repeat(3, 2)

    camera.capture_frame = capture_compressed_frame
    camera.virtual.weather = WEATHERS["fog"]
    simulation = start_simulation(camera)
    simulation.run_for(60)
    assert camera.virtual.settings.contrast > 50
    assert EventKind.UNDO not in simulation.list_event_kinds()


def test_recovery_corrects_preset_with_uniform_grey_image(start_simulation, camera):
    camera.virtual.response = ResponseModel(0, 0, 0, 0.6, 2.5, pivot=0.9, pivot_follows_mean=0, clips_after_contrast=1)
    camera.virtual.weather = replace(WEATHERS["clear"], exposure_stops=-1, noise_levels=1)
    camera.virtual.settings = ImageAdjustment(90, 100)
    assert to_grey(camera.capture_frame()).std() < 5
    start_simulation(camera).run_for(60)
    assert to_grey(camera.capture_frame()).std() > 25


def test_recovery_corrects_preset_with_mostly_uniform_image(start_simulation, camera):
    """The preset leaves some detail visible, and its image is brighter than the neutral one."""
    camera.virtual.response = ResponseModel(0, 0, 0, 0.45, 1.5, pivot_follows_mean=0, clips_after_contrast=1)
    camera.virtual.weather = replace(WEATHERS["clear"], exposure_stops=-2.5, noise_levels=1)
    camera.virtual.settings = ImageAdjustment(95, 95)
    assert measure_mode_fraction(camera.capture_frame()) > 0.5
    start_simulation(camera, load_shipped_estimator()).run_for(60)
    assert measure_mode_fraction(camera.capture_frame()) < 0.1


def test_failed_trial_is_not_repeated_on_later_nights(start_simulation, camera):
    camera.virtual.response = ResponseModel(0, -1, 0, 0, contrast_stops=-1)
    simulation = start_simulation(camera)
    for _ in range(4):
        for weather_name in ("night", "clear"):
            camera.virtual.weather = WEATHERS[weather_name]
            simulation.run(6)
            simulation.clock.sleep(4 * 3600)
            simulation.run(6)
        simulation.restart()
    undone_settings = [entry.event.old for entry in simulation.entries if entry.event.kind == EventKind.UNDO]
    assert undone_settings
    assert all(undone_settings.count(settings) == 1 for settings in undone_settings)


def test_clipping_cap_applies_to_ignored_region(start_simulation, camera):
    write_original_settings = camera.write_settings
    clipped_fractions = []

    def capture_top_lit_frame():
        """Returns a dark frame whose top 60 rows, which are in the ignored region, are bright."""
        sensor_image = camera.virtual.capture_sensor_image() // 3
        sensor_image[:60] += 150
        return camera.virtual.response.render(sensor_image, camera.virtual.settings)

    def write_and_measure_clipping(values):
        """Writes `values` to the camera, and appends the next frame's clipped fraction to `clipped_fractions`."""
        write_original_settings(values)
        clipped_fractions.append(measure_clipped_fraction(capture_top_lit_frame()))

    camera.capture_frame = capture_top_lit_frame
    camera.write_settings = write_and_measure_clipping
    camera.virtual.weather = replace(WEATHERS["clear"], noise_levels=2)
    simulation = start_simulation(camera, ignore=[{"left": 0, "top": 0, "right": 100, "bottom": 40}])
    simulation.run_for(200)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    assert max(clipped_fractions) < 0.15
    assert measure_clipped_fraction(capture_top_lit_frame()) < 0.06
