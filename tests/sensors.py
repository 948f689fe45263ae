"""Runs a real session with the shipped models against a simulated sensor, in process and on a simulated clock."""

from dataclasses import replace

import numpy as np

from camtuner.cameras.base import SettingRefusedError, UnusableFrameError
from camtuner.core.controls.device import Control, Device, ShutterControl, ShutterMode
from camtuner.core.controls.ids import ALL_CONTROLS, IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import resize_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.tools.sensor_controls import SENSOR_CONTROLS, to_control_values, to_sensor_exposure
from tests.support import Simulation, load_shipped_estimator
from virtual_camera.camera import DEFAULT_RESPONSE
from virtual_camera.imaging.auto_exposure import AutoExposure, NoFrameError
from virtual_camera.imaging.pedestrians import create_pedestrians
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.sprites import draw_sprites
from virtual_camera.imaging.weather import WEATHERS

NIGHT = WEATHERS["night"]
BACKLIGHT = replace(WEATHERS["backlight"], backlight_stops=5, has_doorway=True, glare=0)


def list_controls_except(*names):
    """Returns the names in `ALL_CONTROLS` other than `names`, for use as the `locked` option."""
    return [name for name in ALL_CONTROLS if name not in names]


def create_night_weather(needs_s, **overrides):
    """Returns the night weather with `required_exposure_s` set to `needs_s`. A larger value is a darker night."""
    return replace(NIGHT, required_exposure_s=needs_s, **overrides)


class SensorCamera:
    """An in-process camera with image and exposure controls, a simulated sensor and auto-exposure."""

    serial = "S1"

    def __init__(self, scene, clock, weather=NIGHT, sensor=None, mains_hz=None, subject_speed=None, **initial_exposure):
        """`scene` is a BGR image, and `initial_exposure` sets fields of `Exposure`.

        If `subject_speed` is set, three pedestrians cross the scene at that speed, in subject heights per second.
        """
        self.scene = resize_image(scene, 480, 204)
        self.clock = clock
        self.weather = weather
        self.mains_hz = mains_hz
        self.auto_exposure = AutoExposure(sensor or Sensor(), Exposure(**initial_exposure))
        self.settings = NEUTRAL_ADJUSTMENT
        self.baseline_values = self.read_settings()
        """The baseline: the values of all controls before any write."""
        self.rng = np.random.default_rng(0)
        self.writes = []
        """The values of each accepted write, oldest first."""
        self.attempted_writes = []
        """The values of each write request, including rejected ones."""
        self.rejected_controls = set()
        """The names of the controls for which a write raises `SettingRefusedError`."""
        self.has_motion = False
        """Whether each frame has a bright rectangle at a random position, which simulates constant motion."""
        self.transform_write = lambda values: values
        """Maps the values of a write to the values that the camera stores."""
        self.set_subject_speed(subject_speed)

    def set_subject_speed(self, heights_per_s):
        """Replaces the pedestrians with ones that move at `heights_per_s`. None removes them."""
        height_px, width_px = self.scene.shape[:2]
        self.sprites = [] if heights_per_s is None else create_pedestrians(width_px, height_px, heights_per_s)

    @property
    def exposure(self):
        """The `Exposure` settings that the camera currently stores."""
        return self.auto_exposure.stored_exposure

    def identify_device(self):
        """Returns a "Sensor" `Device` with the image controls, the exposure controls and the mains frequency."""
        controls = dict.fromkeys(IMAGE_CONTROLS, Control.from_range(0, 100)) | SENSOR_CONTROLS
        return Device("Sensor", self.serial, "1", controls, self.mains_hz)

    def read_settings(self):
        """Returns the current values of the image controls and the exposure controls, by name."""
        return self.settings._asdict() | to_control_values(self.exposure)

    def get_signature(self):
        """Returns an empty string, because this fake camera has no untuned image fields to digest."""
        return ""

    def write_settings(self, values):
        """Records the write and applies `values` through `transform_write`. If they include one of `rejected_controls`,
        it records only the attempt and raises `SettingRefusedError`.
        """
        self.attempted_writes.append(values)
        if self.rejected_controls & values.keys():
            raise SettingRefusedError("The camera refused a setting.")
        self.writes.append(values)
        self.set(**self.transform_write(values))

    def set(self, **values):
        """Applies control values without recording a write, as a manual change does."""
        new_settings = self.read_settings() | values
        self.settings = ImageAdjustment(*(new_settings[name] for name in IMAGE_CONTROLS))
        self.auto_exposure.set_exposure(to_sensor_exposure(new_settings), self.clock.now())

    def capture_frame(self):
        """Returns a BGR frame of the scene and its moving subjects, after the simulated sensor, the image settings and
        JPEG compression. Raises `UnusableFrameError` while the sensor delivers no frame.
        """
        scene = self.scene.copy()
        if self.has_motion:
            left = self.rng.integers(440)
            scene[70:150, left : left + 30] = 230
        try:
            exposure, metering = self.auto_exposure.get_exposure_state(self.clock.now(), scene, self.weather)
        except NoFrameError:
            raise UnusableFrameError("No frame.") from None
        blur_time_s = self.auto_exposure.sensor.get_blur_time_s(exposure, metering)
        scene = draw_sprites(scene, self.sprites, self.clock.monotonic(), blur_time_s)
        sensor_image = self.auto_exposure.sensor.capture(scene, self.weather, exposure, metering, self.rng)
        return decode_jpeg(encode_jpeg(DEFAULT_RESPONSE.render(sensor_image, self.settings)))


class AutoModeShutter(ShutterControl):
    """A shutter control on which the sensor's default time represents an automatic mode."""

    def get_mode(self, value):
        """Returns `UNLIMITED` for the default time, and otherwise `TIME_LIMIT`."""
        return ShutterMode.UNLIMITED if value == "1/6 s" else ShutterMode.TIME_LIMIT


class AutoModeCamera(SensorCamera):
    """A camera that starts in an automatic shutter mode, on which its gain limit may depend."""

    gain_requires_shutter_limit = True

    def identify_device(self):
        """Returns a `Device` with an `AutoModeShutter`, and with the gain's dependency on it."""
        device = super().identify_device()
        gain = replace(device.controls["gain"], requires_shutter_limit=self.gain_requires_shutter_limit)
        shutter = AutoModeShutter.from_span(1 / 10_000, 1)
        return replace(device, controls=device.controls | {"gain": gain, "shutter": shutter})


def start_tuning(camera, store, **options):
    """Returns a `Simulation` of `camera` with the shipped models. `options` are fields of the `CameraConfig`."""
    estimators = {"estimate": load_shipped_estimator(), "estimate_exposure": load_shipped_estimator("exposure")}
    config_options = {"analytics": ["person"]} | options
    return Simulation(camera, store, camera.clock, **estimators, **config_options)
