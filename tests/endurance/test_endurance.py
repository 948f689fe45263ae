"""Short runs of the fault soak and the kill test, and one simulated day with the shipped models."""

from dataclasses import replace

import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.events import EventKind
from camtuner.core.imaging.images import to_grey
from tests.endurance.kills import kill_repeatedly
from tests.endurance.soak import run_fault_soak
from tests.support import Simulation, load_shipped_estimator
from virtual_camera.imaging.weather import WEATHERS


def test_fault_soak_preserves_invariants():
    """Three simulated days of random faults violate no invariant, and include at least five faults, kept changes and
    restores each.
    """
    counts = run_fault_soak(seed=0, day_count=3)
    assert counts["faults"] >= 5
    assert counts["kept"] >= 5
    assert counts["restore"] >= 5


def test_killed_daemon_preserves_state(tmp_path):
    """Six kills of a running daemon lose no state, and at least one of them leaves a restore pending."""
    pending_restore_count, _ = kill_repeatedly(6, tmp_path)
    assert pending_restore_count


def measure_added_clipping(virtual_camera):
    """Returns the fraction of pixels that the camera's settings clip in excess of the unadjusted sensor image."""
    sensor_image = virtual_camera.capture_sensor_image()
    tuned_image = virtual_camera.response.render(sensor_image, virtual_camera.settings)
    tuned_fraction = np.isin(to_grey(tuned_image), (0, 255)).mean()
    baseline_fraction = np.isin(to_grey(sensor_image), (0, 255)).mean()
    return tuned_fraction - baseline_fraction


def test_shipped_defaults_tune_fog_and_limit_clipping_for_24_hours(camera, store, clock):
    """With the shipped estimator, policy and caps, and weather that changes every three hours, contrast rises in fog
    and the settings are neutral in clear weather and after the stop.

    Added clipping stays under 10%, with at most 24 writes and no failure.
    """
    virtual_camera = camera.virtual
    simulation = Simulation(camera, store, clock, load_shipped_estimator(), analytics=["person"])
    clipping_fractions = []
    original_write_settings = camera.write_settings

    def write_and_measure_clipping(values):
        """Writes `values` to the camera, and appends the resulting added clipping to `clipping_fractions`."""
        original_write_settings(values)
        clipping_fractions.append(measure_added_clipping(virtual_camera))

    camera.write_settings = write_and_measure_clipping
    weather_names = np.repeat(["fog", "clear", "glare", "clear", "backlight", "night", "infrared", "night"], 3)
    settings_by_hour = {}
    for hour, weather_name in enumerate(weather_names):
        weather = WEATHERS[weather_name]
        virtual_camera.weather = replace(weather, noise_levels=max(weather.noise_levels, 1))
        simulation.run(1)
        clipping_fractions.append(measure_added_clipping(virtual_camera))
        simulation.run(5)
        settings_by_hour[hour] = virtual_camera.settings
        clock.sleep(3500)
    simulation.stop()

    assert settings_by_hour[2].contrast >= 70
    assert settings_by_hour[5] == NEUTRAL_ADJUSTMENT
    assert settings_by_hour[11] == NEUTRAL_ADJUSTMENT
    assert virtual_camera.settings == NEUTRAL_ADJUSTMENT
    assert max(clipping_fractions) < 0.1
    assert len(camera.writes) <= 24
    assert EventKind.FAILING not in simulation.list_event_kinds()
