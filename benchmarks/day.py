"""Cross-validates relighting: renders frames to the time of a held-out frame, and prints each measurement's error."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from camtuner.cli.common import print_table, show_progress_bar
from camtuner.core.imaging.footage import Footage, read_image
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.measurements import Measurements, measure_image
from camtuner.core.times import DAY_S, parse_file_name_time
from virtual_camera.day.profile import SLOT_S, LightingProfile
from virtual_camera.day.relighting import fit_factors, lookup_factors
from virtual_camera.day.tables import from_stops, measure_regions, measure_transformation_changes

METHOD_NAMES = ("unchanged frame", "published look-up", "camtuner", "the time table itself")
SOURCES_PER_TARGET = 3
"""The number of source frames that are rendered to the time of each held-out frame."""
MIN_SOURCE_GAP_S = 2 * 3600
"""Minimum difference in time of day between a source frame and the held-out frame."""


def predict_measurements(source_image: BgrImage, profile: LightingProfile, time_s: float) -> np.ndarray:
    """Returns the image measurements that each of `METHOD_NAMES` predicts for `source_image`, relit to `time_s`."""
    images = [
        source_image,
        lookup_factors(source_image, profile, time_s).apply(source_image),
        fit_factors(source_image, profile, time_s).apply(source_image),
    ]
    profile_measurements = from_stops(profile.get_lighting(time_s)[-1])
    return np.array([*map(measure_image, images), profile_measurements])


def compute_relighting_errors(directory: Path) -> np.ndarray:
    """Holds each frame in `directory` out of the lighting profile in turn, and relights other frames to its time.

    Returns the errors relative to the held-out frame's measurements, with the shape case x method x measurement.
    """
    paths = Footage(directory).files
    rng = np.random.default_rng(0)
    times_s = np.array([parse_file_name_time(path) for path in paths], float)
    with ThreadPoolExecutor(2) as executor, show_progress_bar(str(directory)) as report_progress:
        region_measurements = np.array([measure_regions(read_image(path)) for path in paths])
        changes = np.array(list(executor.map(lambda path: measure_transformation_changes(read_image(path)), paths)))
        errors = []
        for target_index, time_s in enumerate(times_s):
            profile_indices = np.delete(np.arange(len(paths)), target_index)
            _, first_in_slot = np.unique(times_s[profile_indices] // SLOT_S, return_index=True)
            profile = LightingProfile.from_measurements(
                times_s[profile_indices], region_measurements[profile_indices], changes[profile_indices[first_in_slot]]
            )
            true_measurements = np.array(measure_image(read_image(paths[target_index])))
            gaps_s = np.abs((times_s - time_s + DAY_S / 2) % DAY_S - DAY_S / 2)
            candidate_indices = np.flatnonzero(gaps_s >= MIN_SOURCE_GAP_S)
            for source_index in rng.choice(candidate_indices, SOURCES_PER_TARGET, replace=False):
                predictions = predict_measurements(read_image(paths[source_index]), profile, time_s)
                errors.append(np.abs(predictions - true_measurements) / true_measurements)
            report_progress(target_index + 1, len(paths))
    return np.array(errors)


def main(
    directories: Annotated[
        list[Path], typer.Argument(metavar="folders", help="Directories of timestamped images, one for each camera.")
    ],
) -> None:
    """Prints each relighting method's mean and median error on held-out frames, for each camera."""
    errors_by_camera = {str(directory): compute_relighting_errors(directory) for directory in directories}
    for parent in {directory.parent for directory in directories}:
        sibling_errors = [errors_by_camera[str(directory)] for directory in directories if directory.parent == parent]
        if len(sibling_errors) > 1:
            errors_by_camera[f"all in {parent}"] = np.concatenate(sibling_errors)

    rows = []
    for camera_name, errors in errors_by_camera.items():
        for method_name, method_errors in zip(METHOD_NAMES, errors.swapaxes(0, 1), strict=True):
            means = method_errors.mean(0)
            medians = np.median(method_errors, 0)
            cells = [f"{mean:.1%} ({median:.1%})" for mean, median in zip(means, medians, strict=True)]
            rows.append((camera_name, method_name, *cells))
    print_table(("Camera", "Mean (median) error of", *Measurements._fields), rows)


if __name__ == "__main__":
    typer.run(main)
