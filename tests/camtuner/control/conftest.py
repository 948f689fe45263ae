import pytest

from tests.sensors import SensorCamera, start_tuning


@pytest.fixture
def start_sensor(street_image, clock, store):
    """Returns a function that creates a `SensorCamera` and a simulation that tunes it with the shipped models."""

    def create_camera_and_simulation(config_options=None, **camera_options):
        """Returns the camera, built from `camera_options`, and its simulation, configured with `config_options`."""
        camera = SensorCamera(street_image, clock, **camera_options)
        return camera, start_tuning(camera, store, **(config_options or {}))

    return create_camera_and_simulation
