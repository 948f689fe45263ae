"""Compares the frame filter with its baselines, on sequences outside its training set, both original and degraded.

Usage: python -m benchmarks.filter DATA [MODEL...] [--no-baselines]. DATA contains the directories `wallflower` and
`cdnet-pedestrians`, each with a labels.csv. Each MODEL, such as that of an earlier release, is added to the comparison.
"""

import argparse
import csv
import itertools
import math
import multiprocessing
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from camtuner.cli.common import print_table
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage, resize_image, to_grey
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel
from estimators.companions.filter import runtime
from estimators.companions.filter.gate import ChangeGate, create_thumbnail
from estimators.companions.networks.files import OnnxModel
from virtual_camera.imaging.weather import Weather

FRAME_STRIDE = 4
"""Only every fourth frame of a sequence is used."""
ENTRY_WINDOW_FRAMES = 5
"""A subject's entry into the view counts as detected if one of its first five frames is kept."""
THRESHOLD_RATIO = 1.12
"""The ratio between consecutive thresholds in a sweep."""
TARGET_RECALLS = (0.8, 0.9, 1)
FRAME_WIDTH_PX = 256
FRAME_HEIGHT_PX = 192
GATED_LABEL = "The filter"
UNGATED_LABEL = "The filter without its gate"
VARIANTS = ("as filmed", "small figures", "noise", "rain", "changing light", "camtuner's writes")


@dataclass(frozen=True)
class LabelledSequence:
    """The frames of one video, with a label for each that says whether a subject is in view."""

    frames: list[BgrImage]
    has_subject: np.ndarray

    @property
    def entry_indices(self) -> np.ndarray:
        """The indices of the frames that show a subject, and follow a frame that shows none."""
        return np.flatnonzero(np.diff(self.has_subject.astype(int)) > 0) + 1


@dataclass(frozen=True)
class FilterMethod:
    """A change detector to compare: a frame descriptor, a distance between descriptors, and the thresholds to try."""

    compute_descriptor: Callable[[BgrImage], np.ndarray]
    compute_distance: Callable[[np.ndarray, np.ndarray], float]
    thresholds: list[float]
    has_gate: bool = False
    """Whether only the frames that pass a `ChangeGate` are compared."""


def read_presence_labels(directory: Path, column: str, video_name: str | None = None) -> np.ndarray:
    """Returns the boolean `column` of labels.csv for each sampled frame, of the video `video_name` if that is given."""
    rows = csv.DictReader((directory / "labels.csv").read_text().splitlines())
    labels = [row[column] == "1" for row in rows if not video_name or Path(row["video"]).stem == video_name]
    return np.array(labels)[::FRAME_STRIDE]


def read_sampled_frames(path: Path) -> list[BgrImage]:
    """Reads one frame in every `FRAME_STRIDE` from the footage at `path`, and resizes it to the benchmark's size."""
    lazy_frames = itertools.islice(Footage(path).iter_lazy_frames(), 0, None, FRAME_STRIDE)
    return [resize_image(lazy_frame.read(), FRAME_WIDTH_PX, FRAME_HEIGHT_PX) for lazy_frame in lazy_frames]


def load_sequences(data_directory: Path) -> list[LabelledSequence]:
    """Loads the Wallflower videos and CDnet's `pedestrians` sequence, with their labels."""
    sequences = []
    for video_path in sorted((data_directory / "wallflower").glob("*.mp4")):
        frames = read_sampled_frames(video_path)
        labels = read_presence_labels(data_directory / "wallflower", "person_present", video_path.stem)
        sequences.append(LabelledSequence(frames, labels))
    frames = read_sampled_frames(data_directory / "cdnet-pedestrians/input")
    labels = read_presence_labels(data_directory / "cdnet-pedestrians", "foreground_present")
    sequences.append(LabelledSequence(frames, labels))
    return sequences


def add_rain(image: BgrImage, rng: np.random.Generator) -> BgrImage:
    """Returns `image` with simulated heavy rain: bright streaks, at new random positions on each call."""
    height, width = image.shape[:2]
    streak_opacity = np.zeros((height, width), np.uint8)
    slant = rng.normal(0.15, 0.03)
    streak_count = streak_opacity.size // 250
    for x, y, length in rng.random((streak_count, 3)) * (width, height, 14):
        start_point = (int(x), int(y))
        end_point = (int(x + slant * (length + 4)), int(y + length + 4))
        cv2.line(streak_opacity, start_point, end_point, int(rng.integers(25, 110)), 1, cv2.LINE_AA)
    alpha = (streak_opacity / np.float32(255))[..., None]
    return np.asarray(image + alpha * (230 - image.astype(np.float32)), np.uint8)


def iter_degraded_frames(frames: list[BgrImage], variant: str, rng: np.random.Generator) -> Iterator[BgrImage]:
    """Yields each of `frames` after the degradation `variant`, which is one of `VARIANTS`, and JPEG compression."""
    settings = NEUTRAL_ADJUSTMENT
    background = np.median(frames[::20], 0).astype(np.uint8)
    for index, frame in enumerate(frames):
        if variant == "small figures":
            # The frame is scaled to a third of its size, and surrounded by static copies of its background.
            mosaic = np.tile(background, (3, 3, 1))
            mosaic[FRAME_HEIGHT_PX : 2 * FRAME_HEIGHT_PX, FRAME_WIDTH_PX : 2 * FRAME_WIDTH_PX] = frame
            frame = Weather(noise_levels=1.5).apply(resize_image(mosaic, FRAME_WIDTH_PX, FRAME_HEIGHT_PX), rng)
        elif variant == "noise":
            frame = Weather(exposure_stops=-2, noise_levels=7, grain_px=0.6).apply(frame, rng)
        elif variant == "rain":
            frame = add_rain(frame, rng)
        elif variant == "changing light":
            # The exposure simulates passing clouds, and the backlight simulates intermittent sun on one side.
            exposure_stops = np.sin(index / 7) - 0.5
            backlight_stops = max(np.sin(index / 11), 0)
            weather = Weather(exposure_stops=exposure_stops, backlight_stops=backlight_stops, noise_levels=1)
            frame = weather.apply(frame, rng)
        elif variant == "camtuner's writes":
            if index % 25 == 0:
                settings = ImageAdjustment(*rng.integers((30, 40, 30, 20), (71, 96, 91, 81)).tolist())
            frame = ResponseModel().render(frame, settings)
        yield decode_jpeg(encode_jpeg(frame))


def create_distance_function(method: FilterMethod, frames: list[BgrImage]) -> Callable[[int, int], float]:
    """Returns a function that gives the distance, by `method`, between the `frames` at two indices."""
    descriptors = [method.compute_descriptor(frame) for frame in frames]

    @cache
    def compute_frame_distance(first_index: int, second_index: int) -> float:
        """Returns the method's distance between the descriptors of the frames at two indices, and caches it."""
        return method.compute_distance(descriptors[first_index], descriptors[second_index])

    return compute_frame_distance


def evaluate_thresholds(
    method: FilterMethod,
    sequence: LabelledSequence,
    frames: list[BgrImage],
    compute_frame_distance: Callable[[int, int], float],
) -> np.ndarray:
    """Filters `frames` at each threshold of `method`, and scores the kept frames against the labels of `sequence`.

    Returns a row of four counts for each threshold: kept frames, kept frames without a subject, detected entries and
    compared frames.
    """
    thumbnails = [create_thumbnail(frame) for frame in frames] if method.has_gate else []
    rows = []
    for threshold in method.thresholds:
        gate = ChangeGate(threshold)
        indices = [index for index in range(len(frames)) if not method.has_gate or gate.should_pass(thumbnails[index])]
        is_kept = np.zeros(len(frames), bool)
        reference_index = 0
        for index in indices[1:]:
            if compute_frame_distance(index, reference_index) > threshold:
                is_kept[index] = True
                reference_index = index
        detected_count = sum(is_kept[start : start + ENTRY_WINDOW_FRAMES].any() for start in sequence.entry_indices)
        rows.append((is_kept.sum(), is_kept[~sequence.has_subject].sum(), detected_count, len(indices)))
    return np.array(rows)


def list_thresholds(minimum: float, maximum: float) -> list[float]:
    """Returns a geometric series of thresholds that descends from `maximum` towards `minimum`."""
    step_count = np.log(maximum / minimum) / np.log(THRESHOLD_RATIO)
    return list(maximum / THRESHOLD_RATIO ** np.arange(step_count))


def create_untuned_extractor() -> Callable[[BgrImage], np.ndarray]:
    """Returns a function that computes an image's feature map with a pre-trained MobileNet, without fine-tuning."""
    import torch

    from estimators.companions.networks.exporting import serialize_network
    from estimators.companions.networks.mobilenet import StandardisedMobileNet

    example_input = torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    network = StandardisedMobileNet(pretrained=True)
    model_data = serialize_network(network, example_input, runtime.MODEL_KIND, {}, (1, 2))
    model = OnnxModel(Path(), runtime.MODEL_KIND, model_data)
    return lambda image: model.run(runtime.resize_to_cell_grid(image)[None])[0][0]


def normalize_features(features: np.ndarray) -> np.ndarray:
    """Scales each feature vector, along the first axis of `features`, to unit length."""
    return np.asarray(features / np.linalg.norm(features, axis=0).clip(1e-9))


def compute_max_cell_mean(differences: np.ndarray) -> float:
    """Averages the per-pixel `differences` within each cell of an 8 x 6 grid, and returns the maximum."""
    return float(cv2.resize(differences.astype(np.float32), (8, 6), interpolation=cv2.INTER_AREA).max())


def compute_mse(first_image: np.ndarray, second_image: np.ndarray) -> float:
    """Returns the mean squared error between two grey images."""
    return cv2.norm(first_image, second_image, cv2.NORM_L2SQR) / first_image.size


def compute_max_cell_mse(first_image: np.ndarray, second_image: np.ndarray) -> float:
    """Returns the mean squared error between two grey images, in the grid cell where it is largest."""
    return compute_max_cell_mean(cv2.absdiff(first_image, second_image) ** np.float32(2))


def compute_max_cell_ssim_loss(first_image: np.ndarray, second_image: np.ndarray) -> float:
    """Returns 1 minus the structural similarity (SSIM) of two grey images, in the grid cell where they differ most."""

    def compute_local_mean(plane: np.ndarray) -> np.ndarray:
        """Returns the mean of the 7 x 7 window around each pixel of `plane`."""
        return cv2.blur(plane, (7, 7))

    x = first_image.astype(np.float32)
    y = second_image.astype(np.float32)
    mean_x = compute_local_mean(x)
    mean_y = compute_local_mean(y)
    variance_sum = compute_local_mean(x * x + y * y) - mean_x * mean_x - mean_y * mean_y
    covariance = compute_local_mean(x * y) - mean_x * mean_y
    numerator = (2 * mean_x * mean_y + 6.5) * (2 * covariance + 58.5)
    denominator = (mean_x * mean_x + mean_y * mean_y + 6.5) * (variance_sum + 58.5)
    return compute_max_cell_mean(1 - numerator / denominator)


def to_grey_thumbnail(image: BgrImage) -> np.ndarray:
    """Returns a grey copy of the BGR `image`, resized to 128 x 96 pixels."""
    return cv2.resize(to_grey(image), (128, 96), interpolation=cv2.INTER_AREA)


def create_siamese_method(model: runtime.SiameseModel) -> FilterMethod:
    """Wraps a trained filter `model` as a method to compare. Its first threshold is the model's own."""
    thresholds = [model.threshold, *list_thresholds(0.05, 1)]
    return FilterMethod(model.embed_image, runtime.compute_distance, thresholds, has_gate=True)


def create_filter_methods(model_paths: list[Path]) -> dict[str, FilterMethod]:
    """Returns the shipped filter with and without its gate, and the models at `model_paths`, by row label."""
    shipped_method = create_siamese_method(runtime.SiameseModel())
    return {
        GATED_LABEL: shipped_method,
        UNGATED_LABEL: replace(shipped_method, has_gate=False),
        **{path.name: create_siamese_method(runtime.SiameseModel(path)) for path in model_paths},
    }


def create_baseline_methods() -> dict[str, FilterMethod]:
    """Returns the baselines, by row label."""
    extract_features = create_untuned_extractor()
    return {
        "Untuned MobileNet, pooled": FilterMethod(
            lambda image: normalize_features(extract_features(image).mean((1, 2), keepdims=True)),
            runtime.compute_distance,
            list_thresholds(0.01, 1),
        ),
        "Untuned MobileNet, by squares": FilterMethod(
            lambda image: normalize_features(extract_features(image)), runtime.compute_distance, list_thresholds(0.1, 1)
        ),
        "MSE": FilterMethod(to_grey_thumbnail, compute_mse, list_thresholds(3, 4000)),
        "MSE, by squares": FilterMethod(to_grey_thumbnail, compute_max_cell_mse, list_thresholds(20, 40_000)),
        "SSIM, by squares": FilterMethod(to_grey_thumbnail, compute_max_cell_ssim_loss, list_thresholds(0.15, 1.5)),
    }


def evaluate_variant(arguments: argparse.Namespace, variant: str) -> dict[str, np.ndarray]:
    """Returns each method's counts from `evaluate_thresholds`, summed over all sequences degraded by `variant`."""
    cv2.setNumThreads(1)
    counts_by_method = defaultdict[str, Any](int)
    methods = create_filter_methods(arguments.models)
    if not arguments.no_baselines:
        methods |= create_baseline_methods()
    for sequence in load_sequences(arguments.data):
        frames = list(iter_degraded_frames(sequence.frames, variant, np.random.default_rng(0)))
        for name, method in methods.items():
            if name != UNGATED_LABEL:  # That row reuses the distances of the gated row before it.
                compute_frame_distance = create_distance_function(method, frames)
            counts_by_method[name] += evaluate_thresholds(method, sequence, frames, compute_frame_distance)
    return dict(counts_by_method)


def format_best_threshold(counts: np.ndarray, min_entry_count: int) -> str:
    """Formats the fewest kept frames, and the empty ones among them, that detect at least `min_entry_count` entries.

    `counts` has a row for each threshold, as from `evaluate_thresholds`. Returns "never" if no threshold qualifies.
    """
    qualifying_rows = [row for row in counts.tolist() if row[2] >= min_entry_count]
    if not qualifying_rows:
        return "never"
    kept_count, empty_count, *_ = min(qualifying_rows)
    return f"{kept_count} ({empty_count})"


def main() -> None:
    """Prints how many frames the shipped filter keeps and how many subject entries it detects in each degradation
    variant, and then compares all methods at their best thresholds.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--no-baselines", action="store_true", help="Compare only the filter's models.")
    arguments = parser.parse_intermixed_args()
    sequences = load_sequences(arguments.data)
    frame_count = sum(len(sequence.frames) for sequence in sequences)
    entry_count = sum(len(sequence.entry_indices) for sequence in sequences)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as executor:
        variant_results = list(executor.map(partial(evaluate_variant, arguments), VARIANTS))

    print(f"Each variant has {frame_count} frames and {entry_count} entries. At the shipped threshold:")
    rows = [
        (f"{variant}: {label}", *result[label][0])
        for variant, result in zip(VARIANTS, variant_results, strict=True)
        for label in (GATED_LABEL, UNGATED_LABEL)
    ]
    print_table(("", "Kept", "Empty ones kept", "Entries caught", "Embedded"), rows)

    print("\nKept (and empty ones kept), with each method's one best threshold for all variants. The labels choose it.")
    min_entry_counts = [math.ceil(recall * entry_count * len(VARIANTS)) for recall in TARGET_RECALLS]
    rows = []
    for name in variant_results[0]:
        total_counts = np.asarray(sum(result[name] for result in variant_results))
        rows.append((name, *(format_best_threshold(total_counts, count) for count in min_entry_counts)))
    print_table(("", *(f"To catch {count} of {min_entry_counts[-1]}" for count in min_entry_counts)), rows)


if __name__ == "__main__":
    main()
