"""A `ToyCamera` with time-dependent lighting, write latency, and auto-exposure that counteracts brightness changes."""

import numpy as np

from tests.endurance.toy import LIGHTING_LEVELS, ToyCamera, compute_added_clipping, render_frame

TICK_S = 0.5
NEUTRAL_VALUES = {"brightness": 50, "contrast": 50, "colour": 50, "sharpness": 50}


class TimedCamera(ToyCamera):
    """Simulates the image every `TICK_S` seconds, including the time between captures, and logs its clipping."""

    def __init__(
        self,
        clock,
        get_lighting,
        values=NEUTRAL_VALUES,
        lag_s=0.0,
        ramp_s=0.0,
        metering_s=None,
        levels_per_brightness_unit=4.0,
    ):
        """Creates a toy camera with the given lighting function, write latency and auto-exposure, whose elapsed time
        starts at the current time of `clock`.
        """
        super().__init__(values=values)
        self.clock = clock
        self.start_time_s = clock.now_s
        self.get_lighting = get_lighting
        """A function from the elapsed seconds to a key of `LIGHTING_LEVELS` or a (mean, standard deviation) pair."""
        self.baseline_values = dict(values)
        """The baseline values."""
        self.lag_s = lag_s
        """The delay before a write starts to affect the image."""
        self.ramp_s = ramp_s
        """The duration of the linear transition to the written values, which starts after `lag_s`."""
        self.metering_s = metering_s
        """The time constant of the auto-exposure. None disables it."""
        self.levels_per_brightness_unit = levels_per_brightness_unit
        """The change in grey level per unit of the brightness control."""
        self.history = [(-np.inf, dict(values))]
        """The (elapsed seconds, values) pair of the initial state and of each write."""
        self.gain = 1.0
        """The current auto-exposure gain."""
        self.clipping_log = []
        """For each tick, the fraction of pixels that are clipped in excess of the clipping at the baseline values."""

    def write_settings(self, values):
        """Writes `values` as `ToyCamera` does, and appends the elapsed time and the resulting settings to `history`."""
        super().write_settings(values)
        self.history.append((self._get_elapsed_s(), dict(self.values)))

    def get_clipped_duration_s(self, fraction):
        """Returns the total time so far during which the added clipping exceeded `fraction` of the pixels."""
        self._start_call()
        return TICK_S * sum(added_clipping > fraction for added_clipping in self.clipping_log)

    def _get_elapsed_s(self):
        """Returns the simulated seconds since this camera was created."""
        return self.clock.now_s - self.start_time_s

    def _render_next_image(self):
        """Returns the image at the current simulated time, with the effective settings and auto-exposure gain."""
        return self._render_current_image(self._get_elapsed_s())

    def _render_current_image(self, elapsed_s):
        """Returns the image at `elapsed_s`, with the settings in effect at that time and the current gain."""
        return self._render_image(elapsed_s, self._get_effective_values(elapsed_s), self.gain)

    def _render_image(self, elapsed_s, values, gain):
        """Returns a BGR image of the scene in the lighting at `elapsed_s`, with the control `values` and the
        auto-exposure `gain`.
        """
        lighting = self.get_lighting(elapsed_s)
        mean, std = LIGHTING_LEVELS.get(lighting, lighting)
        scene = gain * (mean + std * self.get_tinted_scene())
        return render_frame(scene, values, self.frames, self.levels_per_brightness_unit)

    def _get_effective_values(self, elapsed_s):
        """Returns the values that affect the image at `elapsed_s`, given each write's `lag_s` and `ramp_s`."""
        _, effective_values = self.history[0]
        for write_time_s, written_values in self.history[1:]:
            progress = np.clip((elapsed_s - write_time_s - self.lag_s) / max(self.ramp_s, 1e-9), 0, 1)
            effective_values = {
                name: value + progress * (written_values[name] - value) for name, value in effective_values.items()
            }
        return effective_values

    def _start_call(self):
        """Runs the `before_call` hook, raises `CameraError` if the camera is offline, and then simulates every tick up
        to the current time.
        """
        super()._start_call()
        while TICK_S * len(self.clipping_log) <= self._get_elapsed_s():
            self._simulate_tick(TICK_S * len(self.clipping_log))

    def _simulate_tick(self, elapsed_s):
        """Logs the added clipping at `elapsed_s`, and moves the gain towards the baseline image's mean level."""
        levels = self._render_current_image(elapsed_s)[..., 1]
        baseline_levels = self._render_image(elapsed_s, self.baseline_values, gain=1)[..., 1]
        self.clipping_log.append(compute_added_clipping(levels, baseline_levels))
        if self.metering_s:
            level_ratio = baseline_levels.mean() / max(levels.mean(), 5)
            self.gain *= level_ratio ** (TICK_S / self.metering_s)
            self.gain = float(np.clip(self.gain, 0.2, 3))
