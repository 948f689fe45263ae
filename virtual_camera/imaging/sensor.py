"""Simulates an image sensor and its auto-exposure: the processing of light before the image controls apply."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.images import DISPLAY_GAMMA, LUMA_WEIGHTS, BgrImage
from virtual_camera.imaging.weather import TO_LINEAR, Weather

METERING_STRIDE_PX = 8
"""The spacing of the rows and columns that auto-exposure measures."""
MAX_COMPENSATION_STOPS = 1.5
"""The change of auto-exposure's target level when the `exposure` control goes from 50% to either end."""
READOUT_S = 0.03
"""The rolling shutter's delay from the top row to the bottom one, which makes flicker appear as bands."""
MID_GREY = 0.18
MIN_SMOOTHING_PX = 0.25
MAX_SMOOTHING_PX = 5.0
EDGE_NOISE_MULTIPLE = 2.5
"""The multiple of the noise level above which the noise filter treats detail as an edge."""
TRAIL_S_PER_FRAME = 0.004
"""The blur time that each temporally averaged frame adds.

It is far less than a frame's duration, because the filter is weaker where it detects motion.
"""
NOISE_OFFSET_COUNT = 1 << 21
"""The number of possible start offsets in the precomputed noise."""
LUMA = LUMA_WEIGHTS.astype(np.float32)


class Exposure(NamedTuple):
    """The values of the exposure controls. `gain`, `exposure` and `denoise` are percentages."""

    shutter_s: float = 1 / 6
    """The maximum shutter time that auto-exposure may use."""
    gain: int = 100
    """The maximum gain that auto-exposure may use."""
    exposure: int = 50
    """The target brightness of auto-exposure."""
    wdr: bool = False
    defog: bool = False
    denoise: int = 50


class Metering(NamedTuple):
    """The shutter time, linear gain and iris opening that auto-exposure has chosen. No real camera reports these."""

    shutter_s: float
    gain: float
    iris: float = 1.0
    """The fraction of the light that the iris transmits."""

    def compute_exposure_stops(self, weather: Weather) -> float:
        """Returns the base-2 logarithm of the factor from radiance in `weather` to the sensor's linear output."""
        return math.log2(self.shutter_s * self.gain * self.iris / weather.required_exposure_s)


@dataclass(frozen=True)
class Sensor:
    """The parameters of a simulated sensor, its auto-exposure, its noise filters and its latency."""

    full_well_e: float = 20_000.0
    """Electrons in a white pixel of the frame, with no gain."""
    read_noise_e: float = 2.5
    max_gain_stops: float = 6.0
    target_level_ratio: float = 1.0
    """The target level of auto-exposure, as a multiple of the mean radiance of the original footage."""
    handover_s: float = math.inf
    """The shutter time beyond which auto-exposure adds `handover_stops` of gain before lengthening it further."""
    handover_stops: float = 0.0
    has_fixed_shutter: bool = False
    """Whether the shutter time always equals its setting, and an iris blocks the excess light."""
    smoothing: float = 0.1
    """The strength of the spatial noise filter. At 1, it blurs until no noise is visible."""
    gain_smoothing_px: float = 0.0
    """The radius of a further blur, which grows with the gain in stops and reaches this at the highest gain."""
    edge_preservation: float = 0.0
    """The fraction of the strong edges that the noise filter leaves sharp."""
    temporal_frame_count: float = 1.0
    """The number of frames that the temporal noise filter averages at the highest gain. Moving subjects get a trail."""
    colour_noise: float = 0.6
    """The fraction of the noise's variance that is independent between the colour channels."""
    wdr_strength: float = 0.55
    defog_strength: float = 0.8
    ignored_controls: tuple[str, ...] = ()
    """The names of the `Exposure` fields that the camera stores, but that have no effect."""
    delay_s: float = 0.3
    """The time from a write until it takes effect."""
    settle_s: float = 1.0
    """The time that auto-exposure takes to converge after `delay_s`."""
    wdr_gap_s: float = 0.0
    """The time for which no frames are delivered after WDR is switched."""

    @classmethod
    def create_random(cls, rng: np.random.Generator) -> "Sensor":
        """Returns a sensor whose parameters are drawn from `rng`, over the plausible range of real cameras."""
        sensor = cls(
            full_well_e=2 ** rng.uniform(12, 15.5),
            read_noise_e=2 ** rng.uniform(0.3, 2.5),
            max_gain_stops=rng.uniform(3.5, 7.5),
            target_level_ratio=2 ** rng.uniform(-0.6, 0.3),
            handover_s=float(rng.choice([1 / 60, 1 / 30, math.inf, math.inf])),
            handover_stops=rng.uniform(1, 4),
            has_fixed_shutter=bool(rng.random() < 0.1),
            smoothing=rng.uniform(0.4, 1.2) if rng.random() < 0.4 else rng.uniform(0, 0.25),
            colour_noise=rng.uniform(0.1, 1),
            wdr_strength=rng.uniform(0.3, 0.8),
            defog_strength=rng.uniform(0.4, 0.95),
            ignored_controls=tuple(name for name in Exposure._fields if rng.random() < 0.05),
            delay_s=rng.uniform(0.1, 2.5),
            settle_s=rng.uniform(0.3, 3),
            wdr_gap_s=float(rng.choice([0, 2, 5])),
        )
        # The filters' parameters come from a separate generator, so that they do not shift later draws from `rng`.
        filter_rng = np.random.default_rng(int(sensor.full_well_e * 1000))
        return replace(
            sensor,
            gain_smoothing_px=_sample_uniform_or_zero(0.5, 3, probability=0.3, rng=filter_rng),
            edge_preservation=_sample_uniform_or_zero(0.2, 0.9, probability=0.5, rng=filter_rng),
            temporal_frame_count=2 ** _sample_uniform_or_zero(0.5, 2.5, probability=0.3, rng=filter_rng),
        )

    def get_effective_exposure(self, exposure: Exposure, factory_exposure: Exposure) -> Exposure:
        """Returns `exposure` with each control that this sensor ignores reset to its value in `factory_exposure`."""
        return exposure._replace(**{name: getattr(factory_exposure, name) for name in self.ignored_controls})

    def compute_metering(self, scene: BgrImage, weather: Weather, exposure: Exposure) -> Metering:
        """Returns the shutter time, gain and iris that auto-exposure settles on, within the limits in `exposure`."""
        sample = np.ascontiguousarray(scene[::METERING_STRIDE_PX, ::METERING_STRIDE_PX])
        luminance = weather.compute_radiance(sample) @ LUMA
        compensation_stops = MAX_COMPENSATION_STOPS * (exposure.exposure / 50 - 1)
        original_level = float((TO_LINEAR[sample] @ LUMA).mean())
        target_level = min(original_level * self.target_level_ratio * 2**compensation_stops, 0.7)
        exposure_factor = 1.0
        for _ in range(4):  # Clipped pixels count as white, so the factor is found iteratively.
            clipped_level = float(np.minimum(exposure_factor * luminance, 1).mean())
            exposure_factor *= (target_level + 1e-4) / (clipped_level + 1e-4)
        required_s = exposure_factor * weather.required_exposure_s
        max_gain = 2 ** (self.max_gain_stops * exposure.gain / 100)
        handover_gain = min(max(required_s / self.handover_s, 1), 2**self.handover_stops, max_gain)
        shutter_s = (
            exposure.shutter_s if self.has_fixed_shutter else min(required_s / handover_gain, exposure.shutter_s)
        )
        gain = min(max(required_s / shutter_s, 1), max_gain)
        iris = min(required_s / shutter_s, 1)
        return Metering(shutter_s, gain, iris)

    def capture(
        self, scene: BgrImage, weather: Weather, exposure: Exposure, metering: Metering, rng: np.random.Generator
    ) -> BgrImage:
        """Returns `scene` as the sensor outputs it: exposed, with flicker, noise, WDR, defog and denoising.

        `metering` sets the exposure. `scene` must already contain its motion blur.
        """
        radiance = weather.compute_radiance(scene, metering.compute_exposure_stops(weather))
        return self.capture_radiance(radiance, weather, exposure, metering, rng)

    def capture_radiance(
        self, radiance: np.ndarray, weather: Weather, exposure: Exposure, metering: Metering, rng: np.random.Generator
    ) -> BgrImage:
        """Returns the sensor's output for linear float32 BGR `radiance`, which it overwrites.

        `radiance` is already scaled by `metering.compute_exposure_stops`, so it clips at 1 and may be far above that.
        """
        shutter_s, gain, _ = metering
        if weather.flicker:
            radiance *= _sample_flicker_gains(len(radiance), weather, shutter_s, rng)
        # WDR divides the frame's time between a long and a short exposure, and so collects less light.
        white_e = self.full_well_e / gain / (2 if exposure.wdr else 1)
        temporal_fraction = 1 / self._count_averaged_frames(exposure, metering)
        deviation = cv2.sqrt((radiance * (1 / white_e) + (self.read_noise_e / white_e) ** 2) * temporal_fraction)
        colour_noise = 0 if weather.is_infrared else self.colour_noise
        radiance += deviation * _sample_noise(radiance.shape, colour_noise, rng)
        if exposure.wdr:
            radiance *= self._compute_wdr_gains(radiance)
        if exposure.defog:
            sample = radiance[::8, ::8]
            veil = self.defog_strength * max(float(np.quantile(sample, 0.01)), 0)
            radiance = (radiance - veil) * min(float(sample.mean() / (sample.mean() - veil + 1e-6)), 6)
        levels = cv2.pow(radiance.clip(0, 1), 1 / DISPLAY_GAMMA)
        # Blurring with a deviation of one pixel divides white noise by about 3.5; the filter leaves 1.5 levels.
        noise = math.sqrt(temporal_fraction * (MID_GREY * white_e + self.read_noise_e**2)) / (MID_GREY * white_e)
        noise_levels = 255 * MID_GREY ** (1 / DISPLAY_GAMMA) * noise / DISPLAY_GAMMA
        noise_blur_px = self.smoothing * exposure.denoise / 50 * noise_levels / (3.5 * 1.5)
        gain_blur_px = self.gain_smoothing_px * self._get_filter_strength(exposure, metering)
        blur_px = min(math.hypot(noise_blur_px, gain_blur_px), MAX_SMOOTHING_PX)
        if blur_px > MIN_SMOOTHING_PX:
            levels = self._smooth(levels, blur_px, noise_levels)
        return np.asarray(cv2.convertScaleAbs(levels, alpha=255), np.uint8)

    def get_blur_time_s(self, exposure: Exposure, metering: Metering) -> float:
        """Returns the duration of the motion blur: the shutter time plus the temporal noise filter's trail."""
        return metering.shutter_s + TRAIL_S_PER_FRAME * (self._count_averaged_frames(exposure, metering) - 1)

    def _get_filter_strength(self, exposure: Exposure, metering: Metering) -> float:
        """Returns the noise filters' strength: 0 without gain, and 1 at the highest gain with `denoise` at 50."""
        return exposure.denoise / 50 * max(math.log2(metering.gain), 0) / self.max_gain_stops

    def _count_averaged_frames(self, exposure: Exposure, metering: Metering) -> float:
        """Returns the effective number of frames that the temporal noise filter averages at the gain in `metering`."""
        return 1 + (self.temporal_frame_count - 1) * self._get_filter_strength(exposure, metering)

    def _smooth(self, levels: np.ndarray, blur_px: float, noise_levels: float) -> np.ndarray:
        """Applies the spatial noise filter: a Gaussian blur of `blur_px`, with strong edges partly preserved."""
        smoothed = np.asarray(cv2.GaussianBlur(levels, (0, 0), blur_px))
        if not self.edge_preservation:
            return smoothed
        # Detail that stands well above the noise is added back.
        detail = cv2.subtract(levels, smoothed)
        threshold = float(EDGE_NOISE_MULTIPLE * noise_levels / 255)  # A NumPy float64 would change the type of `edges`.
        edges = detail - detail.clip(-threshold, threshold)
        return np.asarray(cv2.scaleAdd(edges, self.edge_preservation, smoothed))

    def _compute_wdr_gains(self, radiance: np.ndarray) -> np.ndarray:
        """Returns WDR's local tone mapping: per-pixel gains that move each neighbourhood towards the image mean."""
        local_luminance = cv2.resize(radiance, (32, 24), interpolation=cv2.INTER_AREA) @ LUMA
        local_luminance = np.asarray(cv2.GaussianBlur(local_luminance.clip(1e-4), (0, 0), 1.5))
        gains = ((local_luminance.clip(max=1).mean() / local_luminance) ** self.wdr_strength).clip(1 / 8, 8)
        return np.asarray(cv2.resize(gains, radiance.shape[1::-1]))[..., None]


def _sample_uniform_or_zero(low: float, high: float, probability: float, rng: np.random.Generator) -> float:
    """Returns a uniform sample from `low` to `high` with `probability`, and otherwise 0. It always draws twice."""
    value = rng.uniform(low, high)
    return value if rng.random() < probability else 0.0


def _sample_flicker_gains(row_count: int, weather: Weather, shutter_s: float, rng: np.random.Generator) -> np.ndarray:
    """Returns the gain that flickering light gives each row, at a random phase.

    Each row integrates the light over its own time interval, so a shutter time of whole flicker periods has no bands.
    """
    flicker_hz = 2 * weather.mains_hz
    phases = 2 * np.pi * (flicker_hz * np.linspace(0, READOUT_S, row_count) + rng.random())
    row_gains = 1 + weather.flicker * np.sinc(flicker_hz * shutter_s) * np.cos(phases)
    return np.asarray(row_gains, np.float32)[:, None, None]


def _sample_noise(shape: tuple[int, ...], colour_fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Returns Gaussian noise of unit variance, of which `colour_fraction` is independent between the colour channels.

    It is sliced from a precomputed array, since generating it would take longer than the rest of the capture.
    """
    size = math.prod(shape)
    noise_bank = _get_noise_bank(NOISE_OFFSET_COUNT * (1 + size // NOISE_OFFSET_COUNT) + NOISE_OFFSET_COUNT)
    colour_values, grey_values = (noise_bank[start:][:size] for start in rng.integers(NOISE_OFFSET_COUNT, size=2))
    grey_noise = cv2.merge([grey_values[: size // 3].reshape(shape[:2])] * 3)
    colour_noise = colour_values.reshape(shape)
    return np.asarray(cv2.addWeighted(colour_noise, colour_fraction**0.5, grey_noise, (1 - colour_fraction) ** 0.5, 0))


@cache
def _get_noise_bank(size: int) -> np.ndarray:
    """Returns a cached array of `size` standard normal values, from a fixed seed."""
    return np.random.default_rng(0).standard_normal(size, np.float32)
