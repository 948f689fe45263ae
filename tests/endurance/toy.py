"""A fake camera and an estimator with negligible CPU cost, and a store with injectable disk faults."""

from contextlib import contextmanager

import numpy as np

from camtuner.cameras.base import CameraError
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.store import Store
from estimators.quality.blend import BlendedEstimate

BASELINE_VALUES = {"brightness": 47, "contrast": 52, "colour": 0, "sharpness": 63}
LIGHTING_LEVELS = {"day": (118, 50), "fog": (160, 14), "dusk": (70, 28), "night": (30, 12)}
"""The mean and standard deviation of the image's grey levels at neutral settings."""
SHAPE = (72, 96, 1)
NOISE = np.random.default_rng(0).normal(0, 1.5, (13, *SHAPE)).astype(np.float32)
TINT = np.array([-0.2, 0, 0.2], np.float32)


def create_scene(seed):
    """Returns a random pattern of 6x6-pixel blocks, with zero mean and unit variance."""
    blocks = np.random.default_rng(seed).uniform(-1.73, 1.73, (SHAPE[0] // 6, SHAPE[1] // 6, 1))
    return blocks.repeat(6, 0).repeat(6, 1).astype(np.float32)


def render_frame(scene, values, frame_index, levels_per_brightness_unit=2.0):
    """Applies noise and the brightness and contrast in `values` to the levels `scene`. Returns an 8-bit BGR image."""
    noise = NOISE[frame_index % len(NOISE)]
    brightness_offset = levels_per_brightness_unit * (values["brightness"] - 50)
    contrast_gain = 2 ** ((values.get("contrast", 50) - 50) / 35)
    levels = 128 + (scene + noise + brightness_offset - 128) * contrast_gain
    return np.broadcast_to(levels, (*SHAPE[:2], 3)).clip(0, 255).astype(np.uint8)


def compute_added_clipping(levels, baseline_levels):
    """Returns the increase over `baseline_levels` in the fraction of black pixels, plus that of white pixels."""
    added_black_fraction = np.mean(levels <= 3) - np.mean(baseline_levels <= 3)
    added_white_fraction = np.mean(levels >= 252) - np.mean(baseline_levels >= 252)
    return max(added_black_fraction, 0) + max(added_white_fraction, 0)


def estimate_toy_quality(batch):
    """Returns a `BlendedEstimate` for each item of `batch`, scored from its subsampled green levels. The optimum is a
    mean of 115 and a standard deviation of 55.
    """
    estimates = []
    for views in batch:
        levels = views[0, ::4, ::4, 1]
        penalty = abs(levels.mean() - 115) / 10 + abs(levels.std() - 55) / 4
        estimates.append(BlendedEstimate(-float(penalty), 100))
    return estimates


class SimulatedCrash(BaseException):
    """Simulates the termination of the process. It is not an `Exception`, so camtuner's handlers do not catch it."""


class ToyCamera:
    """An in-process camera that renders a small synthetic scene, and simulates the faults named in `conditions`."""

    def __init__(self, serial="A1", light="fog", values=BASELINE_VALUES):
        """Creates a fake camera with the given serial number, lighting and control values, and no faults."""
        self.serial = serial
        self.light = light
        """The lighting condition, a key of `LIGHTING_LEVELS`."""
        self.values = dict(values)
        """The current value of each control. Assigning to it simulates a manual change."""
        self.scene = create_scene(0)
        self.writes = []
        """The values of each write request, oldest first."""
        self.frames = 0
        """The number of frames captured so far."""
        self.conditions = set()
        """The names of the active faults. `tests.endurance.axis` implements further ones at the HTTP level.

        - "offline": every call raises `CameraError`.
        - "ignores writes": a write succeeds but changes nothing.
        - "resets omitted": a write resets the controls that it omits to 50.
        - "frozen": every capture repeats the previous frame.
        - "overlaid": frames have a text bar with a moving marker, and a privacy mask.
        - "infrared": frames have no colour.
        - "covered": frames are dark and uniform.
        - "dazzled": frames are overexposed.
        - "late picture": a write affects the image six frames late.
        """
        self.pending_values = {}
        """The values of a write that the "late write" fault has delayed. The test applies them."""
        self.before_call = lambda: None
        """A hook that runs at the start of each identification, read, write and capture."""
        self.after_write = lambda: None
        """A hook that runs after each write is applied."""
        self._latest_image = None
        self._recent_values = []

    def identify_device(self):
        """Returns a "Toy" `Device` whose image controls range from 0 to 100. Raises `CameraError` if the camera is
        offline.
        """
        self._start_call()
        controls = {name: Control.from_range(0, 100) for name in IMAGE_CONTROLS if name in self.values}
        return Device("Toy", self.serial, "1", controls)

    def read_settings(self):
        """Returns a copy of the control values, by name. Raises `CameraError` if the camera is offline."""
        self._start_call()
        return dict(self.values)

    def get_signature(self):
        """Returns an empty string, because this fake camera has no untuned image fields to digest."""
        return ""

    def write_settings(self, values):
        """Records `values` in `writes`, applies them subject to the "resets omitted" and "ignores writes" faults, and
        calls `after_write`. Raises `CameraError` if the camera is offline.
        """
        self._start_call()
        self.writes.append(values)
        if "resets omitted" in self.conditions:
            self.values = dict.fromkeys(self.values, 50) | values
        elif "ignores writes" not in self.conditions:
            self.values |= values
        self.after_write()

    def capture_frame(self):
        """Counts and returns a synthetic BGR frame, which repeats under the "frozen" fault and has overlays under
        "overlaid". Raises `CameraError` if the camera is offline.
        """
        self._start_call()
        self.frames += 1
        if self._latest_image is None or "frozen" not in self.conditions:
            self._latest_image = self._render_next_image()
        image = self._latest_image.copy()
        if "overlaid" in self.conditions:
            image[:6] = 150
            image[30:, :30] = 150
            marker_left = 4 * (self.frames % 20)
            image[1:5, marker_left : marker_left + 3] = 255
        return image

    def get_tinted_scene(self):
        """Returns `scene` with a different gain for each colour channel, or unchanged in the "infrared" condition."""
        return self.scene * (1 if "infrared" in self.conditions else 1 + TINT)

    def measure_added_clipping(self, baseline_values):
        """Returns the fraction of pixels that the current values clip in excess of `baseline_values`."""
        mean, std = LIGHTING_LEVELS[self.light]
        scene = mean + std * self.get_tinted_scene()
        levels = render_frame(scene, self.values, 0)[..., 1]
        baseline_levels = render_frame(scene, baseline_values, 0)[..., 1]
        return compute_added_clipping(levels, baseline_levels)

    def _render_next_image(self):
        """Renders the next image for the current lighting and values, without overlays. Subclasses override it."""
        mean, std = LIGHTING_LEVELS[self.light]
        if "covered" in self.conditions:
            mean = 20
            std = 0
        if "dazzled" in self.conditions:
            mean = 240
            std /= 3
        pipeline_length = 7 if "late picture" in self.conditions else 1
        self._recent_values = [*self._recent_values, dict(self.values)][-pipeline_length:]
        return render_frame(mean + std * self.get_tinted_scene(), self._recent_values[0], self.frames)

    def _start_call(self):
        """Runs the `before_call` hook, and raises `CameraError` if the camera is offline."""
        self.before_call()
        if "offline" in self.conditions:
            raise CameraError("No answer.")


class FaultyStore(Store):
    """A `Store` that calls `has_disk_space` before each file write and transaction. Writes fail if it returns false."""

    def __init__(self, path, has_disk_space):
        """Opens the store at `path`, and wraps its file writes and transactions to call `has_disk_space`."""
        super().__init__(path, lambda _: None)
        original_write_file = self.directory.write_file
        original_open_transaction = self.database.open_transaction

        def write_file(name, data):
            """Writes `data` to the state file `name`, or raises a "No space left on device" error if `has_disk_space`
            returns false.
            """
            if not has_disk_space():
                raise self.directory.create_access_error("No space left on device")
            original_write_file(name, data)

        @contextmanager
        def open_transaction():
            """Yields a database connection in a transaction. It is read-only if `has_disk_space` returns false, so that
            writes fail.
            """
            with original_open_transaction() as connection:
                is_disk_full = not has_disk_space()
                connection.execute(f"PRAGMA query_only = {int(is_disk_full)}")
                yield connection

        self.directory.write_file = write_file
        self.database.open_transaction = open_transaction
