"""Turns labelled scenes into the rows that the signal models are fitted to."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.archives import Arrays
from estimators.quality.signal import TileSignal, measure_moving_fraction, select_static_tiles
from estimators.quality.signal_features import (
    MIN_POSITION_WEIGHT,
    create_detection_inputs,
    create_shutter_inputs,
    summarize_entropy,
    summarize_quality,
)

MAX_STATIC_TILE_COVERAGE = 0.25
"""Maximum fraction of a static tile that subjects may cover. With more, it would show motion on a real camera."""


class DetectionRows(NamedTuple):
    """Training data for the detection model, with a row for each subject in each variant."""

    inputs: np.ndarray
    blurs_heights: np.ndarray
    precisions: np.ndarray
    """The precision at which the subject is found in the variant, with a column for each detector."""
    clear_precisions: np.ndarray
    """The corresponding precisions in the undegraded image."""
    weights: np.ndarray
    """The loss weight of each row. It is lower in a crowd, since one scene's subjects have the same noise."""


class TargetRows(NamedTuple):
    """Training data with one target value for each row of inputs."""

    inputs: np.ndarray
    targets: np.ndarray


def stack_signals(signals: list[TileSignal]) -> dict[str, np.ndarray]:
    """Returns each field of `signals` stacked along a new first axis, by field name, for storage."""
    return {name: np.stack(arrays) for name, *arrays in zip(TileSignal._fields, *signals, strict=True)}


def list_signals(scene: Arrays) -> list[TileSignal]:
    """Returns the tile signal of each variant in a stored `scene`. It is the inverse of `stack_signals`."""
    return [TileSignal(*arrays) for arrays in zip(*(scene[name] for name in TileSignal._fields), strict=True)]


def list_quality_features(scene: Arrays) -> list[np.ndarray]:
    """Returns the quality features of each variant of `scene`, weighted towards the tiles around its subjects."""
    signals = list_signals(scene)
    subject_tiles = scene["subject_tiles"]
    static_tiles = select_static_tiles(signals, subject_tiles > MAX_STATIC_TILE_COVERAGE)
    nearby_coverage = np.asarray(cv2.GaussianBlur(subject_tiles, (0, 0), 2), np.float32)
    weights = nearby_coverage / (nearby_coverage.max() + 1e-6) + np.float32(MIN_POSITION_WEIGHT)
    return [summarize_quality(signal, static_tiles, weights) for signal in signals]


def create_detection_rows(scene: Arrays, detectors: slice) -> DetectionRows:
    """Returns the detection model's training rows for one labelled `scene`, for the detectors in that slice."""
    heights_px = scene["heights_px"]
    is_car = scene["subject"] == "car"
    inputs = [
        create_detection_inputs(features, heights_px, int(scene["long_side_px"]), is_car=bool(is_car))
        for features in list_quality_features(scene)
    ]
    precisions = np.hstack(list(scene["precisions"][:, detectors])).T
    clear_precisions = np.tile(scene["clear_precisions"][detectors], len(inputs)).T
    weights = np.full(len(precisions), len(heights_px) ** -0.5)
    return DetectionRows(np.vstack(inputs), scene["blurs_heights"].ravel(), precisions, clear_precisions, weights)


def create_shutter_rows(scene: Arrays) -> TargetRows:
    """Returns the shutter model's training rows for one labelled `scene`, with a row for each pair of variants.

    The target is the change in the actual shutter time as a fraction of the change in its limit, in stops.
    """
    features = list_quality_features(scene)
    limits_s = scene["limits_s"]
    times_s = scene["shutter_times_s"]
    inputs = []
    fractions = []
    for long_index, short_index in combinations(range(len(features)), 2):
        long_limit_s = limits_s[long_index]
        short_limit_s = limits_s[short_index]
        inputs.append(create_shutter_inputs(features[long_index], features[short_index], long_limit_s, short_limit_s))
        fractions.append(np.log(times_s[long_index] / times_s[short_index]) / np.log(long_limit_s / short_limit_s))
    return TargetRows(np.array(inputs), np.clip(fractions, 0, 1))


def create_video_rows(scene: Arrays) -> TargetRows:
    """Returns the video size model's training rows for the two clips of `scene`. The target is log bits per pixel.

    Both rows use the same static tiles, as the two sides of a trial do.
    """
    signals = list_signals(scene)
    static_tiles = select_static_tiles(signals)
    moving_fraction = measure_moving_fraction(signals)
    inputs = [summarize_entropy(signal, static_tiles, moving_fraction) for signal in signals]
    return TargetRows(np.array(inputs), np.log(scene["bits_per_pixel"]))


def concatenate_columns(tables: Sequence[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """Concatenates the rows of `tables`, and returns one array for each field."""
    return [np.concatenate(arrays) for arrays in zip(*tables, strict=True)]
