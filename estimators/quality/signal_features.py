"""Computes the input features of the signal models. The trained models depend on their order and scale."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from camtuner.core.imaging.images import Mask
from estimators.quality.signal import OCTAVE_COUNT, Tiles, TileSignal

Features = NDArray[np.float64]

POWER_FLOOR = 0.05
"""Minimum measurable power, in squared grey levels. Quantization to 8 bits hides a lower power."""
TEXTURE_OCTAVE = 3
"""The octave that identifies the tiles with detail. Smoothing leaves it nearly unchanged."""
TEXTURED_TILE_FRACTION = 0.5
"""Fraction of the static tiles, those with the most texture, on which fine detail is measured."""
DETAIL_RATIO_FLOOR = 0.005
PLAIN_TILE_QUANTILE = 0.2
"""The quantile of the tiles' power that represents a tile without texture."""
NOISE_OCTAVES = [0, 1, 2, OCTAVE_COUNT, OCTAVE_COUNT + 1]
"""The octaves in which noise is measured. In the coarser ones, residual motion outweighs the noise."""
NOISE_QUANTILE = 0.4
"""The quantile of the tiles' noise that is taken as typical. It is below the median, since motion only adds noise."""
MIN_POSITION_WEIGHT = 0.05
"""Minimum weight of a tile, relative to the busiest tile. A subject may still appear where none has been seen."""
MAX_CLIPPED_FRACTION = 0.5
"""Noise cannot be measured in a tile with a larger fraction of clipped pixels."""
QUANTIZER_POWERS = (4.0, 40.0)
"""Bounds of a video encoder's squared quantizer step, in squared levels. It spends bits only on power above that."""

# These index the result of `summarize_quality`.
NOISE_FEATURES = slice(8, 13)
"""The quality features that are logarithms of the temporal noise's amplitude, starting with the finest octave."""
PLAIN_TILE_FEATURES = slice(13, 15)
"""The same for the amplitude of noise and detail together, in the two finest octaves of a plain tile."""
AMPLITUDE_FEATURES = np.r_[0:5, 8:16]
"""The quality features that are logarithms of grey levels: those of the signal, the noise and the mean."""
LEVEL_FEATURE_INDEX = 15
LEVEL_FEATURE_OFFSET = 5
"""The quality feature at `LEVEL_FEATURE_INDEX` is the mean logarithm of each tile's grey level plus this."""


def summarize_quality(signal: TileSignal, static_tiles: Mask, position_weights: Tiles) -> Features:
    """Returns the features that determine how well a stationary subject is detected: detail, noise, level, clipping.

    Detail is measured on all `static_tiles`, since the ground that subjects cross often has none. Noise, level and
    clipping are weighted by `position_weights`.
    """
    powers = signal.signal[:, static_tiles].clip(0)
    noise_powers = signal.noise[:, static_tiles]
    clipping = signal.clipping[:, static_tiles]
    weights = position_weights[static_tiles]
    noise_weights = weights * np.where(clipping.sum(axis=0) < MAX_CLIPPED_FRACTION, 1, 0.01)

    texture_powers = powers[TEXTURE_OCTAVE]
    is_textured = texture_powers >= np.quantile(texture_powers, 1 - TEXTURED_TILE_FRACTION)
    # Each tile counts alike, so that one strong edge, which a subject may cover, does not decide the result.
    fine_powers = signal.signal[:TEXTURE_OCTAVE, static_tiles][:, is_textured]
    detail_ratios = (fine_powers / (texture_powers[is_textured] + 1)).mean(axis=1)
    single_frame_powers = (powers + noise_powers)[:2]
    typical_noise_powers = np.quantile(
        noise_powers[NOISE_OCTAVES], NOISE_QUANTILE, axis=1, weights=noise_weights, method="inverted_cdf"
    )
    log_level = np.average(np.log(signal.level[static_tiles] + LEVEL_FEATURE_OFFSET), weights=weights)
    return np.hstack(
        [
            np.log(np.sqrt(powers[2:] + POWER_FLOOR).mean(axis=1)),
            0.5 * np.log(detail_ratios.clip(0) + DETAIL_RATIO_FLOOR),
            _compute_log_amplitude(typical_noise_powers),
            _compute_log_amplitude(np.quantile(single_frame_powers, PLAIN_TILE_QUANTILE, axis=1)),
            log_level,
            np.sqrt(np.average(clipping, axis=1, weights=weights)),
        ],
        dtype=float,
    )


def summarize_entropy(signal: TileSignal, static_tiles: Mask, moving_fraction: float) -> Features:
    """Returns the features that determine the video size: the entropy of detail and of noise, and `moving_fraction`."""
    octaves = [0, 1, 2, 3, OCTAVE_COUNT, OCTAVE_COUNT + 1]
    noise_powers = signal.noise[NOISE_OCTAVES][:, static_tiles]
    signal_powers = signal.signal[octaves][:, static_tiles].clip(0)
    bit_counts = [
        np.log2(1 + powers / quantizer_power).mean(axis=1)
        for powers in (signal_powers, noise_powers)
        for quantizer_power in QUANTIZER_POWERS
    ]
    return np.hstack([np.log(np.hstack(bit_counts) + 0.01), np.sqrt(moving_fraction)], dtype=float)


def create_detection_inputs(features: Features, heights_px: np.ndarray, long_side_px: int, *, is_car: bool) -> Features:
    """Returns the detection model's input, with a row for each subject height in `heights_px`.

    Each row also has the image's `long_side_px`, since a detector downscales the whole image.
    """
    columns = np.broadcast_arrays(np.log(heights_px), np.log(long_side_px), float(is_car))
    return np.column_stack([np.tile(features, (len(heights_px), 1)), *columns])


def create_recognition_inputs(
    features: Features, heights_px: ArrayLike, level_stops: ArrayLike, lost_stops: ArrayLike
) -> Features:
    """Returns a recognition model's input: the broadcast shape of the three arrays, and a last axis of inputs."""
    # The last column separates a measurement from a forecast, whose uncertainty grows fastest in the first stop.
    columns = np.broadcast_arrays(np.log(heights_px), level_stops, lost_stops, np.tanh(np.abs(lost_stops)))
    repeated_features = np.broadcast_to(features, (*columns[0].shape, len(features)))
    return np.concatenate([repeated_features, np.stack(columns, axis=-1)], axis=-1)


def create_shutter_inputs(
    long_features: Features, short_features: Features, long_limit_s: float, short_limit_s: float
) -> Features:
    """Returns the shutter model's input row, from the features at a longer and at a shorter shutter limit."""
    # This compression distinguishes a change of a few percent, all that a low-noise sensor shows at dusk, from zero.
    changes = np.arcsinh(20 * (short_features - long_features))
    return np.hstack([long_features, changes, np.log(long_limit_s), np.log(short_limit_s)])


def _compute_log_amplitude(powers: np.ndarray) -> np.ndarray:
    """Returns the logarithm of the square root of `powers`, after adding `POWER_FLOOR`."""
    return np.asarray(0.5 * np.log(powers.clip(0) + POWER_FLOOR))
