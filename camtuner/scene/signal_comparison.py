"""Compares the signal and the noise of sets of frames, in the regions that are static in all of them."""

import math
from collections.abc import Sequence

import numpy as np

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.images import DISPLAY_GAMMA, Mask
from camtuner.scene.previews import Frame
from estimators.quality.signal import Tiles, TileSignal, measure_moving_fraction, resize_to_tiles, select_static_tiles
from estimators.quality.signal_features import (
    AMPLITUDE_FEATURES,
    LEVEL_FEATURE_INDEX,
    LEVEL_FEATURE_OFFSET,
    MIN_POSITION_WEIGHT,
    NOISE_FEATURES,
    PLAIN_TILE_FEATURES,
    POWER_FLOOR,
    summarize_entropy,
    summarize_quality,
)
from estimators.quality.signal_models import predict_bits_per_pixel

MIN_UNMASKED_FRACTION = 0.98
"""The fraction of a tile that must be unmasked for it to be measured.

Overlay text stays sharp under any noise filter, and would distort the result.
"""


def measure_signal(frames: Sequence[Frame], adjustment: ImageAdjustment | None = None) -> TileSignal:
    """Returns the signal and noise in each tile of `frames`, or of their previews under `adjustment` if it is given."""
    return TileSignal.measure([frame.render_preview(adjustment or frame.adjustment) for frame in frames])


def measure_pair_signals(frames: Sequence[Frame]) -> list[TileSignal]:
    """Returns the signal and noise in each tile, for each consecutive pair of distinct `frames`."""
    return TileSignal.measure_pairs([frame.image for frame in frames])


def measure_quality_features(
    signals: Sequence[TileSignal], mask: Mask | None, position_weights: np.ndarray | None
) -> list[tuple[float, ...]]:
    """Returns the input features of the detection model for each of `signals`, from the tiles that are static in all.

    `mask` is false on overlays and in ignored regions. `position_weights` favours the tiles where subjects pass.
    """
    signals = _normalize_repeated_frames(signals)
    shape = signals[0].shape
    excluded_tiles = None if mask is None else resize_to_tiles(mask, shape) < MIN_UNMASKED_FRACTION
    static_tiles = select_static_tiles(signals, excluded_tiles)
    weights = create_tile_weights(position_weights, shape)
    return [tuple(summarize_quality(signal, static_tiles, weights).tolist()) for signal in signals]


def create_tile_weights(position_weights: np.ndarray | None, shape: tuple[int, ...]) -> Tiles:
    """Returns the weight of each tile in a grid with `shape`, from the grid of where subjects pass, if it is known."""
    if position_weights is None or not position_weights.any():
        return np.ones(shape, np.float32)
    return resize_to_tiles(position_weights / position_weights.max(), shape) + np.float32(MIN_POSITION_WEIGHT)


def get_scene_level(features: Sequence[float]) -> float:
    """Returns the geometric mean of the grey levels, on 0..255, from the result of `measure_quality_features`."""
    return math.exp(features[LEVEL_FEATURE_INDEX]) - LEVEL_FEATURE_OFFSET


def scale_noise_features(features: Sequence[float], factor: float) -> np.ndarray:
    """Returns the result of `measure_quality_features` with the amplitude of the noise multiplied by `factor`."""
    scaled_features = np.array(features)
    added_powers = (factor**2 - 1) * (np.exp(2 * scaled_features[NOISE_FEATURES]) - POWER_FLOOR).clip(0)
    for feature_slice in (NOISE_FEATURES, PLAIN_TILE_FEATURES):
        powers = np.exp(2 * scaled_features[feature_slice])
        scaled_features[feature_slice] = np.log(powers + added_powers[: len(powers)]) / 2
    return scaled_features


def amplify_features(features: Sequence[float], gain_stops: float) -> tuple[float, ...]:
    """Returns the result of `measure_quality_features` for `gain_stops` more gain, which scales noise and signal."""
    amplified_features = np.array(features)
    amplified_features[AMPLITUDE_FEATURES] += gain_stops * math.log(2) / DISPLAY_GAMMA
    return tuple(amplified_features.tolist())


def measure_consistent_changes(
    old_signals: Sequence[TileSignal],
    new_signals: Sequence[TileSignal],
    mask: Mask | None,
    position_weights: np.ndarray | None,
) -> np.ndarray:
    """Returns the change of each quality feature that holds between every old and every new signal, or else 0.

    Wind and a codec's key frames vary the temporal noise by a quarter between pairs of frames, which is as much as a
    small change of gain does.
    """
    features = np.array(measure_quality_features([*old_signals, *new_signals], mask, position_weights))
    old_features, new_features = np.split(features, [len(old_signals)])
    rises = new_features.min(axis=0) - old_features.max(axis=0)
    falls = old_features.min(axis=0) - new_features.max(axis=0)
    return np.asarray(rises.clip(0) - falls.clip(0))


def predict_size_ratio(old_signal: TileSignal, new_signal: TileSignal) -> float:
    """Returns the predicted ratio of the H.264 size under the new settings to that under the old ones.

    It assumes that the same subjects pass under both.
    """
    old_signal, new_signal = _normalize_repeated_frames([old_signal, new_signal])
    static_tiles = select_static_tiles([old_signal, new_signal])
    moving_fraction = measure_moving_fraction([old_signal, new_signal])
    old_size = predict_bits_per_pixel(summarize_entropy(old_signal, static_tiles, moving_fraction))
    new_size = predict_bits_per_pixel(summarize_entropy(new_signal, static_tiles, moving_fraction))
    return new_size / old_size


def _normalize_repeated_frames(signals: Sequence[TileSignal]) -> Sequence[TileSignal]:
    """Returns `signals` unchanged if all have temporal noise, and otherwise copies with the noise of each added to its
    signal and set to 0, so that they are comparable.

    A source that repeats one frame has no temporal noise, because its noise is measured as signal.
    """
    if all(signal.noise.any() for signal in signals):
        return signals
    return [signal._replace(signal=signal.signal + signal.noise, noise=0 * signal.noise) for signal in signals]
